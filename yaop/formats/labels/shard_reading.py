"""Reading the Hub's layout: Parquet shards with embedded images, or an image folder with `metadata.jsonl`."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from msgspec import Struct

from yaop.errors import InputError, counted
from yaop.formats.bounded_parquet import require_bounded
from yaop.formats.json_rows import decode_loosely
from yaop.formats.labels.folder_layout import tidy
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, LabelSet, SourceImage
from yaop.formats.labels.pixel_outlines import Polygons, outline_of
from yaop.formats.labels.tree import SourceTree, with_suffix
from yaop.formats.split_names import split_named
from yaop.formats.text import read_text
from yaop.records.rows import Split

if TYPE_CHECKING:
    from yaop.geometry.tracing import RunLengths

CATEGORY_IDS_KEY = b"yaop.category_ids"
"""The key in a shard's metadata that holds the dataset's class ids. The `category` column counts from 0."""


class _Boxes(Struct):
    """An image's boxes, as parallel lists. Different sets call the classes `category`, `categories` or `label`."""

    bbox: list[tuple[float, float, float, float]]
    category: list[int | str] | None = None
    categories: list[int | str] | None = None
    label: list[int | str] | None = None
    area: list[float | None] | None = None
    segmentation: Any = None
    """For each box, COCO's polygons or run lengths. Other sets may have anything under this name."""


class _MultiPolygon(Struct):
    coordinates: Polygons


class _Row(Struct):
    objects: _Boxes | None = None
    ignored: _Boxes | None = None
    unmapped: str | None = None
    image_id: int | str | None = None
    file_name: str | None = None
    width: int | None = None
    height: int | None = None
    licence: str | None = None
    license: Any = None
    credit: str | None = None
    synthetic: bool | None = None


def hub_files(tree: SourceTree) -> list[str]:
    """Return the source's shards, or else its `metadata.jsonl` files."""
    shards = [path for path in with_suffix(tree.files, [".parquet"]) if "objects" in _schema(tree.files[path]).names]
    return shards or [path for path in tree.files if path.rpartition("/")[2] == "metadata.jsonl"]


def _schema(file: str) -> pa.Schema:
    try:
        return pq.read_schema(file)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file} is not a readable Parquet file: {error}. A clone made without Git LFS has only pointers; "
            "give the repository as hf://OWNER/NAME instead."
        ) from None


def _split_of(path: str) -> Split | None:
    # Shards are named as `data/train-00000-of-00002.parquet` or `default/train/0000.parquet`.
    return next(filter(None, map(split_named, reversed(re.split(r"[/._-]", path)))), None)


def _classes(file: str) -> tuple[list[str], list[int] | None]:
    """Return the class names in a shard's features, and the class ids if yaop wrote the shard."""
    metadata = _schema(file).metadata or {}
    try:
        feature = msgspec.json.decode(metadata.get(b"huggingface", b"{}"))
        for key in ("info", "features", "objects"):
            feature = feature.get(key, {})
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        feature = feature.get("category") or feature.get("label") or {}
        names = msgspec.convert(feature.get("feature", feature).get("names", []), list[str])
        ids = msgspec.json.decode(metadata.get(CATEGORY_IDS_KEY, b"null"), type=list[int] | None)
    except (msgspec.DecodeError, AttributeError, IndexError, RecursionError):
        raise InputError(f"{file}: the features in its metadata cannot be read. Export the file again.") from None
    return names, ids if ids and len(set(ids)) == len(names) else None


def _row(record: Any, place: str) -> _Row:
    for column in ("objects", "ignored") if isinstance(record, dict) else ():
        # `List(dict)` stores a list of boxes where `Sequence(dict)` stores parallel lists.
        if isinstance(boxes := record.get(column), list) and all(isinstance(box, dict) for box in boxes):
            record[column] = {key: [box.get(key) for box in boxes] for key in (boxes[0] if boxes else ["bbox"])}
    try:
        return msgspec.convert(record, _Row, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}.") from None


def _shard_rows(
    path: str, file: str, pixels: Callable[[str, int, str, int], bytes]
) -> Iterator[tuple[str, _Row, Callable[[], bytes] | None]]:
    require_bounded(Path(file))
    with pq.ParquetFile(file) as shard:
        names, number = shard.schema_arrow.names, 0
        paths = {column.path for column in shard.schema}
        pictures = [name for name in ("image", "original_image") if name in names and f"{name}.bytes" in paths]
        wanted = [name for name in _Row.__struct_fields__ if name in names] + pictures
        for group in range(shard.num_row_groups):
            for index, record in enumerate(shard.read_row_group(group, wanted).to_pylist()):
                number += 1
                # Where unmapped ground is grey in `image`, the picture that was labelled is in `original_image`.
                column = "original_image" if record.get("original_image") and record.get("unmapped") else "image"
                row, image = _row(record, f"{file}, row {number}"), record.get(column) or {}
                stand_in = f"{Path(path).stem}-{number}" if row.image_id is None else row.image_id
                stored_as = tidy(str(image.get("path") or "")).rpartition("/")[2]
                row.file_name = row.file_name or stored_as or f"{stand_in}.jpg"
                embedded = partial(pixels, file, group, column, index) if image.get("bytes") else None
                yield f"{file}, row {number}", row, embedded


def _listed_rows(file: str, encoding: str | None) -> Iterator[tuple[str, _Row, None]]:
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(Path(file), encoding=encoding)), 1):
        if line.strip():
            place = f"{file}, line {number}"
            row = _row(decode_loosely(line.encode(), object, place), place)
            if not row.file_name:
                raise InputError(f'{place} has no "file_name". Add one to each line.')
            yield place, row, None


def _pixel_reader() -> Callable[[str, int, str, int], bytes]:
    """Return a thread-safe reader of embedded images. Rows are asked for nearly in order, so it caches few groups."""
    lock = Lock()

    @lru_cache(maxsize=4)
    def column(file: str, group: int, name: str) -> pa.ChunkedArray:
        with pq.ParquetFile(file) as shard:
            return shard.read_row_group(group, [f"{name}.bytes"]).flatten()[f"{name}.bytes"]

    def pixels(file: str, group: int, name: str, index: int) -> bytes:
        with lock:
            return bytes(column(file, group, name)[index].as_py())

    return pixels


def _outlines(boxes: _Boxes, row: _Row, place: str, notes: ConversionNotes) -> "list[bytes | RunLengths | None]":
    """Return the outline of each box. One that is in none of COCO's forms is noted and left out."""
    found: list[bytes | RunLengths | None] = [None] * len(boxes.bbox)
    if not boxes.segmentation:
        return found
    from yaop.formats.labels.coco_segmentations import SegmentationError, read_segmentation

    unread = "Segmentations that are neither polygons nor run lengths, so only their boxes were kept"
    if not isinstance(boxes.segmentation, list) or len(boxes.segmentation) != len(found):
        notes.add(unread, place, len(found))
        return found
    for index, segmentation in enumerate(boxes.segmentation):
        own_place = f"{place}, box {index + 1}"
        try:
            outline = read_segmentation(segmentation, own_place, notes)
        except SegmentationError:
            notes.add(unread, own_place)
            continue
        if isinstance(outline, dict) and row.width and outline["size"] != [row.height, row.width]:
            notes.add("Masks whose size is not their image's, so only their boxes were kept", own_place)
        else:
            found[index] = outline
    return found


def _add_boxes(
    collector: LabelCollector, boxes: _Boxes, row: _Row, names: list[str], place: str, *, crowd: bool
) -> None:
    classes = boxes.category or boxes.categories or boxes.label or []
    areas = boxes.area or [None] * len(boxes.bbox)
    if not len(boxes.bbox) == len(classes) == len(areas):
        raise InputError(
            f"{place} has {counted(len(boxes.bbox), 'box', 'boxes')}, but not as many classes or areas. "
            "Export the file again."
        )
    outlines = _outlines(boxes, row, place, collector.notes)
    for (x, y, width, height), named, area, outline in zip(boxes.bbox, classes, areas, outlines, strict=True):
        if isinstance(named, int) and names and not 0 <= named < len(names):
            raise InputError(
                f"{place} has the class number {named}, but the shard names only 0 to {len(names) - 1}. "
                "Export the file again."
            )
        name = names[named] if isinstance(named, int) and names else str(named)
        own_area = math.nan if area is None or math.isclose(area, width * height) else area
        collector.add_box(name, (x, y, x + width, y + height), place, crowd=crowd, area=own_area, outline=outline)


def _require_xywh(found: LabelSet, source: Path) -> None:
    """Stop if `bbox` seems to hold corners. Some sets on the Hub do that, and their features do not say so."""
    xyxy = found.boxes.xyxy
    entries = [found.entries[index] for index in found.boxes.image_id.tolist()]
    outside = [0 < entry.width_px < x2 - 1 for entry, x2 in zip(entries, xyxy[:, 2].tolist(), strict=True)]
    if len(xyxy) >= 5 and sum(outside) > len(xyxy) / 5 and (xyxy[:, 2:] > 2 * xyxy[:, :2]).all():
        raise InputError(
            f"{source}: its boxes seem to be x1, y1, x2, y2, since {sum(outside):,} of them would leave their images "
            "otherwise. The Hub's layout has x, y, width, height; convert the `bbox` column."
        )


def _licence_names(licence: object) -> str | None:
    """Return a licence's name, or the names in a list of them. A number means nothing without its table."""
    names = licence if isinstance(licence, list) else [licence]
    return "; ".join(name for name in names if isinstance(name, str) and name != "unknown") or None


def _card_licence(tree: SourceTree, notes: ConversionNotes) -> str | None:
    """Return the licence in the header of the repository's card."""
    card = tree.files.get("README.md")
    if card is None or not (
        found := re.match(r"\s*---\s*\n(.*?)\n---", read_text(Path(card), encoding=tree.encoding), re.DOTALL)
    ):
        return None
    try:
        header = yaml.safe_load(found[1])
    except (yaml.YAMLError, ValueError, RecursionError):
        notes.add("Cards whose header cannot be read, so that no licence was taken from them", card)
        return None
    if not isinstance(header, dict):
        return None
    return _licence_names(header.get("license_name")) or _licence_names(header.get("license"))


def read_hub_layout(tree: SourceTree, paths: list[str], notes: ConversionNotes, *, outlines: bool = True) -> LabelSet:
    """Read shards or `metadata.jsonl` files. A row whose `objects` is null is not yet labelled."""
    classes = {path: _classes(tree.files[path]) for path in with_suffix(paths, [".parquet"])}
    collector = LabelCollector(notes, list(dict.fromkeys(name for names, _ in classes.values() for name in names)))
    pixels, card_licence = _pixel_reader(), _card_licence(tree, notes)
    for path in paths:
        file, folder = tree.files[path], "" if path in classes else path.removesuffix("metadata.jsonl")
        rows = _shard_rows(path, file, pixels) if path in classes else _listed_rows(file, tree.encoding)
        for place, row, embedded in rows:
            name = tidy(row.file_name or "")
            entry = SourceImage(place, folder + name, row.width or 0, row.height or 0, name, embedded=embedded)
            entry.id = row.image_id if isinstance(row.image_id, int) else None
            entry.split, entry.reviewed = _split_of(path), row.objects is not None
            entry.licence = row.licence or _licence_names(row.license) or card_licence
            entry.credit, entry.synthetic = row.credit, bool(row.synthetic)
            if row.unmapped:
                shape = decode_loosely(row.unmapped.encode(), _MultiPolygon, f'{place}, "unmapped"')
                entry.unmapped = outline_of(shape.coordinates, place)
            collector.entries.append(entry)
            for boxes, crowd in ((row.objects, False), (row.ignored, True)):
                if boxes:
                    boxes.segmentation = boxes.segmentation if outlines else None
                    _add_boxes(collector, boxes, row, classes[path][0] if path in classes else [], place, crowd=crowd)
    if "yaop/release.json" in tree.files:
        notes.add("Releases whose poses, sites and visits were not read (use `yaop dataset pull`)", tree.source)
    found = collector.finish(listed=True)
    _require_xywh(found, tree.source)
    ids = {name: one for names, ids in classes.values() if ids for name, one in zip(names, ids, strict=True)}
    unique = len(set(ids.values())) == len(ids)
    return replace(found, classes={name: ids.get(name) if unique else None for name in found.classes})
