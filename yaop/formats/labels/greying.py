"""Painting ignored regions grey, for formats that have no way to mark them."""

from collections.abc import Iterator
from math import ceil, floor
from pathlib import Path

import numpy as np

from yaop.formats.labels.mask_writer import IGNORED_VALUE, class_mask
from yaop.formats.labels.outgoing import ExportImage, corners
from yaop.formats.pictures import encode, read_pixels
from yaop.geometry.tracing import filled

GREY = 114
"""YOLO pads its images with this value, so its networks have learnt that it shows nothing."""


def greyed_suffix(image: ExportImage) -> str:
    """Return the suffix of the greyed file. A JPEG stays a JPEG, and every other image becomes a PNG."""
    return image.suffix if image.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"


def regions_to_grey(image: ExportImage, *, crowds: bool) -> int:
    """Count the regions that `greyed` would paint."""
    return (image.unmapped is not None) + crowds * sum(label.crowd for label in image.labels)


def greyed(path: Path, image: ExportImage, *, crowds: bool, outlines: bool = False) -> bytes:
    """Return the upright image file with its unmapped ground grey, and with `crowds` its ignored boxes too.

    Ground-truth boxes keep their pixels, even where they overlap such a region. With `outlines`, the grey is exactly
    what the image's mask ignores.
    """
    pixels = read_pixels(path)
    height_px, width_px = pixels.shape[:2]
    hidden = np.zeros((height_px, width_px), bool)
    if outlines:
        hidden = class_mask(image, None) == IGNORED_VALUE
    elif image.unmapped is not None:
        hidden = filled(image.unmapped, height_px, width_px)
    for label in () if outlines else sorted(image.labels, key=lambda label: not label.crowd):
        if crowds or not label.crowd:
            x1, y1, x2, y2 = (max(value, 0) for value in corners(label))
            hidden[floor(y1) : ceil(y2), floor(x1) : ceil(x2)] = label.crowd
    pixels[hidden] = GREY
    return encode(pixels, greyed_suffix(image).lower())


def greyed_copies(path: Path, image: ExportImage) -> Iterator[bytes]:
    """Yield each greyed file that an export could make of this image. There is none if nothing in it is ignored."""
    yield from (greyed(path, image, crowds=crowds) for crowds in (True, False) if regions_to_grey(image, crowds=crowds))
    if regions_to_grey(image, crowds=True) or any(label.outline is None for label in image.labels):
        yield greyed(path, image, crowds=True, outlines=True)
