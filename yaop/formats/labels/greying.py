"""Hiding ignored regions from formats that have no way to mark them."""

from math import ceil, floor
from pathlib import Path

import numpy as np

from yaop.formats.labels.outgoing import Page
from yaop.formats.pictures import encode, read_pixels

GREY = 114
"""What YOLO pads its images with, so a network has seen it mean nothing."""


def greyed_suffix(page: Page) -> str:
    """A JPEG stays one, and every other image becomes a PNG."""
    return page.suffix if page.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"


def greyed(path: Path, page: Page) -> bytes:
    """The upright image with its ignored regions grey, except where a true box lies over them."""
    pixels = read_pixels(path)
    hidden = np.zeros(pixels.shape[:2], bool)
    for box in sorted(page.boxes, key=lambda box: not box.crowd):
        x1, y1, x2, y2 = (max(value, 0) for value in box.corners)
        hidden[floor(y1) : ceil(y2), floor(x1) : ceil(x2)] = box.crowd
    pixels[hidden] = GREY
    return encode(pixels, greyed_suffix(page).lower())
