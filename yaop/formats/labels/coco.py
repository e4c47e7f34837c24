"""Reading COCO's JSON. Polygons and run-length masks become outlines."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from yaop.arrays import Ints
from yaop.errors import InputError
from yaop.formats.json_rows import decode_loosely
from yaop.formats.labels.coco_annotations import CocoAnnotation, Id, from_annotations
from yaop.formats.labels.folder_layout import split_of_file, split_of_path
from yaop.formats.labels.image_facts import ImageFacts
from yaop.formats.labels.labelset import MAX_COORDINATE_PX, ConversionNotes, LabelSet, SourceImage, listed_entry
from yaop.formats.labels.pixel_outlines import Polygons
from yaop.formats.labels.tree import SourceTree
from yaop.formats.text import read_bytes, read_text
from yaop.records.boxes import Boxes
from yaop.records.class_names import class_name
from yaop.records.outline_column import Outlines
from yaop.records.rows import stable_id

Row = TypeVar("Row")
_Size = Annotated[float, Meta(ge=0, le=MAX_COORDINATE_PX)]
_CREATIVE_COMMONS = re.compile(r"https?://creativecommons\.org/licenses/([a-z-]+)/(\d\.\d)")
_SEGMENTATION = re.compile(rb'"segmentation"\s*+:\s*+(?!\[\s*+\]|null)')
"""Finds a segmentation that is not empty, so that a file of boxes is decoded only once."""


class CocoImage(Struct, gc=False):
    """An entry of `images`."""

    id: Id | str
    file_name: str | None = None
    width: _Size | None = None
    height: _Size | None = None


class _LabelledImage(CocoImage, gc=False):
    # Tools put all sorts of values under these keys, and none of them is a reason to refuse the labels.
    license: Any = None
    credit: Any = None
    synthetic: Any = None
    unmapped: Polygons | None = None
    unlabelled: Any = None


class CocoCategory(Struct, gc=False):
    """An entry of `categories`."""

    id: Id
    name: str | int | None = None
    supercategory: Any = None


class _LooseAnnotation(Struct, gc=False):
    image_id: Id | str
    category_id: Id
    bbox: list[float] | None = None
    segmentation: Any = None
    area: float | None = None
    iscrowd: bool | float | None = None
    score: float | None = None


class _Outlined(Struct, gc=False):
    segmentation: Any = None


class _Outlines(Struct):
    annotations: list[_Outlined] | None = None


class _Document(Struct, Generic[Row]):
    images: list[_LabelledImage]
    licenses: Any = None
    categories: list[CocoCategory] = []
    annotations: list[Row] | None = None


def numeric_id(given: int | str) -> int:
    """Return an image's id as an integer. COCO allows text, which is hashed unless it is a plain number."""
    if isinstance(given, int):
        return given
    return int(given) if given.isdecimal() and len(given) < 19 and str(int(given)) == given else stable_id(given)


def _segmentation_box(segmentation: Any, place: str) -> tuple[Sequence[float], float]:
    """Return the bbox and the area of a run-length mask, or the bbox of polygons with NaN for the area."""
    from yaop.formats.labels.coco_segmentations import SegmentationError, segmentation_box

    try:
        (x1, y1, x2, y2), area = segmentation_box(segmentation, place)
    except SegmentationError:
        raise InputError(
            f"{place} has no bbox, and no polygon or run-length mask to make one from. Give it a bbox, or remove it."
        ) from None
    return (x1, y1, x2 - x1, y2 - y1), area


def _completed(row: _LooseAnnotation, number: int, file: str, notes: ConversionNotes) -> CocoAnnotation:
    """Fill in the keys that an annotation lacks. A missing bbox is made from the segmentation."""
    bbox: Sequence[float] = row.bbox or ()
    area, place = math.nan, f"{file}, annotations, entry {number}"
    if not bbox or (row.segmentation and not any(bbox)):
        bbox, area = _segmentation_box(row.segmentation, place)
        notes.add("Labels with no bbox, which got the box around their outline", file)
    if len(bbox) != 4:
        raise InputError(f"{place}: the bbox {bbox} should have four values: x, y, width, height.")
    x, y, width, height = bbox
    area, score = area if row.area is None else row.area, 1 if row.score is None else row.score
    return CocoAnnotation(
        number, numeric_id(row.image_id), row.category_id, (x, y, width, height), area, bool(row.iscrowd), score
    )


def _decode(data: bytes, file: str, notes: ConversionNotes) -> tuple[_Document[Any], list[CocoAnnotation]]:
    """Decode a file as standard COCO, which is fast. If it is not, decode it again with looser types."""
    try:
        standard = msgspec.json.decode(data, type=_Document[CocoAnnotation])
        # Some tools write a bbox of four zeros beside a segmentation.
        if all(any(row.bbox) for row in standard.annotations or ()):
            return standard, standard.annotations or []
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if data.lstrip()[:1] == b"[":
            raise InputError(
                f"{file} is a list, so it looks like predictions. Give the COCO file that has images and annotations."
            ) from None
    loose = decode_loosely(data, _Document[_LooseAnnotation], file)
    return loose, [_completed(row, number, file, notes) for number, row in enumerate(loose.annotations or (), 1)]


def _outlines(data: bytes, document: _Document[Any], image: Ints, file: str, notes: ConversionNotes) -> Outlines | None:
    """Return the annotations' outlines. `image` gives the position of each annotation's image."""
    rows = document.annotations or []
    if rows and isinstance(rows[0], CocoAnnotation):
        rows = decode_loosely(data, _Outlines, file).annotations or [] if _SEGMENTATION.search(data) else []
    if not any(row.segmentation for row in rows):
        return None
    from yaop.formats.labels.coco_segmentations import SegmentationError, read_segmentation

    stored = np.full(len(rows), None)
    for index, row in enumerate(rows):
        place, owner = f"{file}, annotations, entry {index + 1}", document.images[image[index]]
        try:
            outline = read_segmentation(row.segmentation, place, notes)
        except SegmentationError:
            notes.add("Segmentations that are neither polygons nor run lengths, so only their boxes were kept", place)
            continue
        if isinstance(outline, dict) and owner.width and outline["size"] != [owner.height, owner.width]:
            notes.add("Masks whose size is not their image's, so only their boxes were kept", place)
        else:
            stored[index] = outline
    return Outlines(stored)


def _positions(wanted: Ints, known: list[int], place: str, what: str, table: str) -> Ints:
    """Return the position in `known` of each id that the annotations use."""
    ids = np.array(known, np.int64)
    order = np.argsort(ids)
    ordered = ids[order]
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise InputError(f"{place}: two {table} have the id {repeated[0]}. Give each its own id.")
    found = np.searchsorted(ordered, wanted)
    if (unknown := (found == len(ids)) | (np.append(ordered, 0)[found] != wanted)).any():
        row = unknown.argmax()
        raise InputError(
            f"{place}, annotations, entry {row + 1}: the {what} {wanted[row]} is not among its {table}. "
            "Add it to that list, or remove the annotation."
        )
    return order[found]


def _unused_parent(categories: list[CocoCategory], used: Ints) -> int | None:
    """Return the position of Roboflow's class 0, which has no boxes and is the supercategory of the others."""
    for index, row in enumerate(categories):
        children = (other for other in categories if other is not row and other.supercategory == row.name)
        if row.id == 0 and index not in used and any(children):
            return index
    return None


def _class_positions(categories: list[CocoCategory], used: Ints, classes: dict[str, int | None]) -> Ints:
    """Add a file's categories to the source's `classes`, and return the position of each there."""
    names: dict[int, str] = {}
    counts, taken_names, taken_ids = np.bincount(used, minlength=len(categories)), set(), set(classes.values())
    # Roboflow lists an unused parent class, often with its child's name. The class in use keeps the name and the id.
    parent = _unused_parent(categories, used)
    for index in sorted(range(len(categories)), key=lambda index: (counts[index] == 0, index == parent)):
        category = categories[index]
        name = class_name("" if category.name is None else str(category.name)) or str(category.id)
        names[index] = f"{name} ({category.id})" if counts[index] and name in taken_names else name
        taken_names.add(names[index])
        classes.setdefault(names[index], None if category.id in taken_ids else category.id)
    positions = {name: position for position, name in enumerate(classes)}
    return np.array([positions[names[index]] for index in range(len(categories))], np.int64)


def _licence_names(licenses: Any) -> dict[str, str]:
    """Return the name of each entry of `licenses`, under its id as text."""
    names = {}
    for number, row in enumerate(licenses if isinstance(licenses, list) else [licenses], 1):
        fields = row if isinstance(row, dict) else {"name": row}
        name, url = (str(fields.get(key) or "").strip() for key in ("name", "url"))
        # COCO's own names, such as "Attribution License", leave out both "Creative Commons" and the version.
        if name.startswith("Attribution") and (match := _CREATIVE_COMMONS.match(url)):
            name = f"CC-{match[1].upper()}-{match[2]}"
        names[str(fields.get("id", number))] = name or url
    return names


def _licence(license: Any, names: dict[str, str]) -> str | None:
    """Return the licence that an image points to by its id, or that it names itself."""
    given = "" if license is None else str(license).strip()
    return names.get(given, "" if given.lstrip("-").isdecimal() else given) or None


def _entries(document: _Document[Any], path: str, place: str) -> list[SourceImage]:
    folder, _, file_name = path.rpartition("/")
    split = split_of_file(file_name)
    if split and not split_of_path(path):
        folder = f"{folder}/{split}".lstrip("/")
    entries, licences = [], _licence_names(document.licenses)
    # If the file lists licences and no image refers to one, they apply to all of its images.
    has_own_licences = any(image.license is not None for image in document.images)
    shared_licence = "" if has_own_licences else "; ".join(dict.fromkeys(filter(None, licences.values())))
    for image in document.images:
        name = image.file_name or str(image.id)
        entry = listed_entry(place, folder, name, int(image.width or 0), int(image.height or 0))
        entry.id, entry.split, entry.reviewed = numeric_id(image.id), split, document.annotations is not None
        ImageFacts(
            licence=shared_licence or _licence(image.license, licences),
            credit=image.credit if isinstance(image.credit, str) else None,
            synthetic=image.synthetic is True,
            unmapped=image.unmapped,
            unlabelled=image.unlabelled is True,
        ).add_to(entry, f'{place}, image "{name}"')
        entries.append(entry)
    return entries


def read_coco(tree: SourceTree, paths: list[str], notes: ConversionNotes, *, outlines: bool = True) -> LabelSet:
    """Read one or more COCO files. Images and boxes keep the order that they have in the files."""
    entries: list[SourceImage] = []
    classes: dict[str, int | None] = {}
    parts, has_parent = [], True
    for path in paths:
        place = tree.files[path]
        data = read_text(Path(place), encoding=tree.encoding).encode() if tree.encoding else read_bytes(Path(place))
        document, annotations = _decode(data, place, notes)
        new, boxes = _entries(document, path, place), from_annotations(annotations)
        image = _positions(boxes.image_id, [entry.id or 0 for entry in new], place, "image_id", "images")
        category_ids = [category.id for category in document.categories]
        category = _positions(boxes.category_id, category_ids, place, "category_id", "categories")
        in_range, in_order = np.abs(boxes.xyxy) < MAX_COORDINATE_PX, boxes.xyxy[:, 2:] >= boxes.xyxy[:, :2]
        if not (in_range.all() and in_order.all()):
            row = (in_range.all(axis=1) & in_order.all(axis=1)).argmin()
            raise InputError(
                f"{place}, annotations, entry {row + 1}: the bbox {list(annotations[row].bbox)} has a negative size "
                "or a value that is too large or not a number. It should be x, y, width, height."
            )
        notes.add(
            "Labels that have a score, so they may be a model's predictions", place, int((boxes.score != 1).sum())
        )
        has_parent &= _unused_parent(document.categories, category) is not None
        category = _class_positions(document.categories, category, classes)[category]
        outline = _outlines(data, document, image, place, notes) if outlines else None
        parts.append(replace(boxes, image_id=image + len(entries), category_id=category, outline=outline))
        entries += new
    boxes = Boxes.join(parts)
    parent = 0 if has_parent and 0 in classes.values() else None
    return LabelSet(entries, classes, boxes, np.zeros(len(boxes), bool), listed=True, parent_class=parent)
