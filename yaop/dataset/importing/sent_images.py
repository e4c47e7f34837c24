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


def sent_images(dataset: Dataset) -> set[int]:
    """Return the ids of the images that may be at another tool: those listed, and all unreviewed views.

    An image stays listed after it is reviewed, since the tool's older, untouched copy may still come back.
    """
    images = dataset.images
    waiting_views = ~images.has("source", ["imported"]) & ~images.column("reviewed")
    return _listed(dataset).union(images.column("id")[waiting_views].tolist())


def remember_sent(root: Path, image_ids: Iterable[int]) -> None:
    """Add images to the dataset's list."""
    with edit_dataset(root) as dataset:
        listed = msgspec.json.encode(sorted(_listed(dataset).union(image_ids))).decode()
        dataset.manifest = replace(dataset.manifest, notes=dataset.manifest.notes | {_NOTE: listed})
