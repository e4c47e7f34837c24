"""Turning a `LabelSet` into a dataset's tables, which gives its images their names, ids and splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from yaop.arrays import Bools, Ints
from yaop.formats.labels.folder_layout import image_name, split_of_path, split_suffix
from yaop.formats.labels.labelset import ConversionNotes, LabelSet, SourceImage
from yaop.formats.labels.rescaling import upright_size
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Objects, Outlines
from yaop.records.rows import Category, Image, Label, Split, stable_id
from yaop.records.table import Table

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry


def entry_split(entry: SourceImage, fallback: Split | None) -> Split | None:
    """Return the split that the labels give, else the one that the path shows, else the fallback."""
    return entry.split or (split_of_path(entry.path) if "/" in entry.path else None) or fallback


def entry_names(entries: Sequence[SourceImage], notes: ConversionNotes) -> list[str]:
    """Return a unique name for each image. Images that would share a name keep more of their path."""
    names = [entry.name or image_name(entry.path) for entry in entries]
    if len(set(names)) == len(names):
        return names
    counts, taken = Counter(names), set(names)
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for index, entry in enumerate(entries):
        if counts[names[index]] > 1:
            notes.add("Images that share a name, so their folder was added to it", names[index])
            stem, suffix = split_suffix(image_name(entry.path, keep_split=True))
            numbered = (f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in numbers[stem + suffix])
            names[index] = next(name for name in numbered if name not in taken)
            taken.add(names[index])
    return names


def entry_ids(
    entries: Sequence[SourceImage], names: Sequence[str], notes: ConversionNotes, keep: Bools | None = None
) -> Ints:
    """Return the source's own image ids, or else ids made from the names.

    Ids that repeat, as when each split's file counts from 1, are not used. The entries that `keep` marks still keep
    theirs if those are unique among them.
    """
    ids = [entry.id for entry in entries]
    if len(set(stated := [given for given in ids if given is not None])) < len(stated):
        kept = (
            [] if keep is None else [one for one, wanted in zip(ids, keep, strict=True) if wanted and one is not None]
        )
        if keep is not None and len(set(kept)) == len(kept):
            ids = [given if wanted else None for given, wanted in zip(ids, keep, strict=True)]
        else:
            notes.add("Images given ids made from their names, since the label files' ids overlap", names[0], len(ids))
            ids = [None] * len(ids)
    return np.array([stable_id(name) if given is None else given for given, name in zip(ids, names, strict=True)], int)


def category_ids(classes: dict[str, int | None]) -> Ints:
    """Return the source's class ids. Classes that have none are numbered after the highest, or from 1."""
    fresh = count(max((given for given in classes.values() if given is not None), default=0) + 1)
    return np.array([next(fresh) if given is None else given for given in classes.values()], np.int64)


def category_table(found: LabelSet) -> Table[Category]:
    """Return the source's classes as a table."""
    return Table.from_columns(Category, id=category_ids(found.classes), name=list(found.classes))


def image_table(
    entries: Sequence[SourceImage], ids: Ints, names: Sequence[str], splits: Sequence[Split | None], **columns: object
) -> Table[Image]:
    """Return the source's images as a table. `columns` gives further fields of `Image`."""
    sizes = np.array(list(map(upright_size, entries)), np.int64).reshape(-1, 2)
    return Table.from_columns(
        Image,
        id=ids,
        name=names,
        width_px=sizes[:, 0],
        height_px=sizes[:, 1],
        split=splits,
        reviewed=[entry.reviewed for entry in entries],
        synthetic=[entry.synthetic for entry in entries],
        licence=[entry.licence for entry in entries],
        credit=[entry.credit for entry in entries],
        **columns,
    )


def _as_wkb(outlines: Outlines) -> Objects:
    stored, is_mask = outlines.stored.copy(), np.array([isinstance(one, dict) for one in outlines.stored], bool)
    if is_mask.any():
        stored[is_mask] = Outlines.of_shapes(outlines[is_mask].shapes).stored
    return stored


def label_table(ids: Ints, boxes: Boxes, difficult: Bools | None = None) -> Table[Label]:
    """Return boxes as labels. They must have their final image and class ids. An area of NaN is stored as null."""
    x1, y1, x2, y2 = np.ascontiguousarray(boxes.xyxy.T)
    return Table.from_columns(
        Label,
        id=ids,
        image_id=boxes.image_id,
        category_id=boxes.category_id,
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        crowd=boxes.crowd,
        outline=pa.nulls(len(ids), pa.binary()) if boxes.outline is None else _as_wkb(boxes.outline),
        area=pa.array(boxes.area, mask=np.isnan(boxes.area)),
        difficult=pa.nulls(len(ids), pa.bool_()) if difficult is None else pa.array(difficult, mask=~difficult),
    )


def unmapped_outlines(entries: Sequence[SourceImage], ids: Ints) -> dict[int, "BaseGeometry"]:
    """Return the unmapped ground of the images that have any, under their ids."""
    return {
        image_id: entry.unmapped
        for entry, image_id in zip(entries, ids.tolist(), strict=True)
        if entry.unmapped is not None
    }


def unmapped_labels(outlines: dict[int, "BaseGeometry"], categories: Table[Category]) -> list[Label]:
    """Return the labels that mark unmapped ground."""
    if not outlines:
        return []
    from yaop.records.unmapped import unmapped_region

    return [unmapped_region(image_id, categories.rows[0].id, outline) for image_id, outline in outlines.items()]


def identified_boxes(found: LabelSet, image_ids: Ints) -> Boxes:
    """Return the source's boxes, with image and class ids in place of positions."""
    boxes = found.boxes
    return replace(
        boxes, image_id=image_ids[boxes.image_id], category_id=category_ids(found.classes)[boxes.category_id]
    )
