"""What every writer is given: the folder of an export, and its images with their file names and labels."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from yaop.formats.labels.class_lists import CLASS_LIST
from yaop.formats.labels.folder_layout import NO_SPLIT, split_suffix, tidy
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.names import safe_name
from yaop.formats.pictures import IMAGE_SUFFIXES
from yaop.records.image_set import ImageSet
from yaop.records.rows import Image, Label
from yaop.records.truth import Truth

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

DECIMALS = 6
"""Imports and exports round pixel coordinates to this many decimals, which removes floating-point noise."""

_UNPORTABLE = re.compile(r'[<>:"|?*\x00-\x1f]|^[. ]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.IGNORECASE)
"""Matches the file names that Windows refuses, and those that Unix hides."""
_MAX_NAME_BYTES = 220
"""File systems allow 255 bytes in a name. This leaves room for an id and a suffix."""


class ExportImage(Struct, gc=False):
    """An image as an export writes it."""

    row: Image
    stem: str
    suffix: str
    labels: list[Label]
    """The ground-truth boxes and the ignored boxes."""
    unmapped: "BaseGeometry | None" = None
    """Ground that nobody mapped. It is not among the labels, since the box around it would hide false positives."""

    @property
    def id(self) -> int:
        """The image's id in its dataset."""
        return self.row.id

    @property
    def split(self) -> str:
        """The name of the image's split, or `NO_SPLIT`."""
        return self.row.split or NO_SPLIT

    @property
    def name(self) -> str:
        """The file name, which may include folders."""
        return self.stem + self.suffix


def corners(label: Label) -> tuple[float, float, float, float]:
    """Return a label's x1, y1, x2 and y2."""
    return label.x1, label.y1, label.x2, label.y2


def _portable(name: str) -> str:
    return safe_name(name) if not name or _UNPORTABLE.search(name) or len(name.encode()) > _MAX_NAME_BYTES else name


def file_names(images: ImageSet) -> dict[int, tuple[str, str]]:
    """Return the stem and the suffix of each image's file, under its id.

    An image keeps its name, unless some system refuses that name or another image has the same stem.
    """
    names, taken = {}, set()
    for row in sorted([*images.images, *images.left_out], key=lambda row: (row.name, row.id)):
        stem, suffix = split_suffix(tidy(row.name))
        if suffix.lower() not in IMAGE_SUFFIXES:
            stem, suffix = stem + suffix, Path(row.pixels or "none.jpg").suffix
        stem = "/".join(map(_portable, stem.split("/")))
        while stem.casefold() in taken:
            stem = f"{stem}-{row.id}"
        taken.add(stem.casefold())
        names[row.id] = stem, suffix
    return names


def export_images(truth: Truth) -> list[ExportImage]:
    """Return the images in order of name, each with its labels in order of id."""
    names = file_names(truth)
    images = {row.id: ExportImage(row, *names[row.id], []) for row in truth.images}
    regions = iter(truth.boxes[truth.boxes.unmapped].shapes)
    for label, unmapped in zip(truth.labels, truth.boxes.unmapped.tolist(), strict=True):
        if unmapped:
            images[label.image_id].unmapped = next(regions)
        else:
            images[label.image_id].labels.append(label)
    return sorted(images.values(), key=lambda image: image.stem)


@dataclass
class ExportFolder:
    """An export in progress. Its folder is hidden until it is complete, so files are written directly."""

    folder: Path
    truth: Truth
    images: list[ExportImage]
    notes: ConversionNotes
    _made: set[str] = field(default_factory=set)

    def path(self, relative: str) -> Path:
        """Return the path of a file of the export, after making its folder."""
        if (parent := relative.rpartition("/")[0]) not in self._made:
            (self.folder / parent).mkdir(parents=True, exist_ok=True)
            self._made.add(parent)
        return self.folder / relative

    def write(self, relative: str, data: bytes) -> None:
        """Write one file."""
        self.path(relative).write_bytes(data)

    def class_name(self, label: Label) -> str:
        """Return the name of a label's class."""
        return self.truth.categories.by_id[label.category_id].name

    def by_split(self) -> dict[str, list[ExportImage]]:
        """Return the images of each split that has any."""
        splits: dict[str, list[ExportImage]] = {name: [] for name in ("train", "val", "test", NO_SPLIT)}
        for image in self.images:
            splits[image.split].append(image)
        return {name: images for name, images in splits.items() if images}

    def write_class_list(self) -> None:
        """Write `classes.txt`, which keeps the order of the classes and those that have no boxes."""
        self.write(CLASS_LIST, "".join(f"{category.name}\n" for category in self.truth.categories).encode())


def image_path(image: ExportImage) -> str:
    """Return the path at which most formats keep an image."""
    return f"images/{image.split}/{image.name}"


def as_text(value: float, decimals: int = DECIMALS) -> str:
    """Format a number with no exponent and no trailing zeros."""
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")
