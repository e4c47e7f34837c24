"""What our files of predictions say besides their boxes."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from yaop.arrays import Ints
from yaop.errors import InputError
from yaop.formats.predictions.listed import Listed


class Notes(Struct, frozen=True, omit_defaults=True):
    """Kept in a Parquet file's metadata, or beside a JSON file."""

    min_score: float | None = None
    model: str | None = None
    boxes: int | None = None
    """How many the file held, to tell when another tool has written over it."""
    images: dict[int, str] = {}
    categories: dict[int, str] = {}
    """Names, where the ids are not a dataset's."""


def _named(ids: Ints, names: dict[int, str], listed: Listed, what: str) -> tuple[list[str], Ints]:
    distinct, codes = np.unique(ids, return_inverse=True)
    for missing in set(distinct.tolist()) - names.keys():
        place = listed.place(int((ids == missing).argmax()))
        raise InputError(f"{place}: the {what} {missing} is not among those that the file itself lists.")
    return [names[one] for one in distinct.tolist()], codes


def with_notes(listed: Listed, notes: Notes) -> Listed:
    """The predictions with their threshold, and with names in place of ids where the notes have them."""
    listed = replace(listed, min_score=notes.min_score, model=notes.model)
    if notes.images and listed.image_names is None:
        listed.image_names, codes = _named(listed.boxes.image_id, notes.images, listed, "image")
        listed.boxes = replace(listed.boxes, image_id=codes)
    if notes.categories and listed.class_names is None:
        listed.class_names, codes = _named(listed.boxes.category_id, notes.categories, listed, "class")
        listed.boxes = replace(listed.boxes, category_id=codes)
    return listed
