"""Remembering which images were exported unlabelled, so that an untouched one does not come back as an empty one.

CVAT, Label Studio and Roboflow write the same thing for an image that nobody opened and for one that has no
landslide, and they drop any mark that the export carried. So the dataset itself has to remember.
"""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset

_NOTE = "exported unlabelled"
"""The manifest's note of this name lists the ids of those images. It is not part of the dataset's hash."""


def _listed(dataset: Dataset) -> set[int]:
    return msgspec.json.decode(dataset.manifest.notes.get(_NOTE, "[]"), type=set[int])


def awaiting_labels(dataset: Dataset) -> set[int]:
    """Return the ids of the unreviewed images that may have gone to another tool: those listed, and all views."""
    images = dataset.images.where(~dataset.images.column("reviewed"))
    return set(images.column("id")[images.has("id", _listed(dataset)) | ~images.has("source", ["imported"])].tolist())


def remember_sent(root: Path, image_ids: Iterable[int]) -> None:
    """Add images to the dataset's list."""
    with edit_dataset(root) as dataset:
        listed = msgspec.json.encode(sorted(_listed(dataset).union(image_ids))).decode()
        dataset.manifest = replace(dataset.manifest, notes=dataset.manifest.notes | {_NOTE: listed})
