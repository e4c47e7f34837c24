"""When an image counts as reviewed, which is when it starts to train and score."""

import os
from collections.abc import Collection, Iterable

from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.records.rows import Image
from yaop.records.table import Table


def images_named(dataset: Dataset, names: str | Iterable[str]) -> Table[Image]:
    """The images with these names, all of which must exist."""
    wanted = {names} if isinstance(names, str) else set(names)
    images = dataset.images.where(dataset.images.has("name", wanted))
    if unknown := sorted(wanted - set(images.column("name"))):
        raise InputError(f'{dataset} has no image "{unknown[0]}". Give the whole name, with its suffix.')
    return images


def _set_reviewed(dataset: Dataset, image_ids: Collection[int], reviewed: bool) -> int:
    before = dataset.images.column("reviewed")
    changed = dataset.images.has("id", image_ids) & (before != reviewed)
    if changed.any():
        dataset.images = dataset.images.with_column("reviewed", before ^ changed)
    return int(changed.sum())


def review_settled(dataset: Dataset, worked_on: Iterable[int]) -> int:
    """Mark as reviewed those of these images that have an accepted box and no proposal left, and count them.

    An image with no box is never marked so, since only a person can say that it is empty.
    """
    labels = dataset.labels
    accepted, proposed = (set(labels.column("image_id")[labels.has("state", [s])]) for s in ("accepted", "proposed"))
    return _set_reviewed(dataset, set(worked_on) & accepted - proposed, True)


def mark_reviewed(folder: str | os.PathLike[str], images: str | Iterable[str], *, reviewed: bool = True) -> int:
    """Say that the images with these names have all their boxes, even if that is none. Returns how many changed."""
    with edit_dataset(folder) as dataset:
        return _set_reviewed(dataset, images_named(dataset, images).column("id"), reviewed)
