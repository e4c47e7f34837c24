"""Remove images from a dataset, such as one of two duplicates."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from yaop.curation.labelling.reviewing import images_named
from yaop.curation.undoing import undoable_edit


@dataclass(frozen=True)
class ImagesRemoved:
    """The numbers of images and labels that were removed."""

    images: int
    labels: int


def remove_images(folder: str | os.PathLike[str], images: str | Iterable[str]) -> ImagesRemoved:
    """Remove the named images and their labels. Earlier versions keep them, and `undo_last_action` brings them back."""
    with undoable_edit(folder, "Remove images") as dataset:
        removed = images_named(dataset, images).column("id")
        their_labels = dataset.labels.has("image_id", removed)
        dataset.images, dataset.labels = dataset.images.without(removed), dataset.labels.where(~their_labels)
    return ImagesRemoved(len(removed), int(their_labels.sum()))
