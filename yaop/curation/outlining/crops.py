"""Choose the part of a picture that SAM sees for one box."""

from typing import NamedTuple

import cv2
import numpy as np

from yaop.arrays import Floats, Pixels
from yaop.curation.label_boxes import Corners

_LEAST_FRACTION = 0.25
"""A crop is halved until the box spans at least this fraction of it."""
_SMALLEST_PX = 64
_STEPS = 4
"""Crops of one size overlap, and start at this many places in each of their widths."""


class Crop(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    right: int
    bottom: int

    def scaled(self, pixels: Pixels, side_px: int) -> Pixels:
        """Return this part of a picture, stretched to a square."""
        part = pixels[self.top : self.bottom, self.left : self.right]
        method = cv2.INTER_AREA if min(part.shape[:2]) > side_px else cv2.INTER_CUBIC
        return np.asarray(cv2.resize(part, (side_px, side_px), interpolation=method), np.uint8)

    def fractions(self, points_px: Floats) -> Floats:
        """Convert N positions in the picture to fractions of this crop's width and height."""
        return (points_px - (self.left, self.top)) / (self.right - self.left, self.bottom - self.top)


def crop_around(box: Corners, width_px: int, height_px: int) -> Crop:
    """Return the whole picture for a large box, and a crop of two to four times its size for a small one.

    Crops lie on a fixed grid. A corrected box, or a neighbour of similar size, then often has the same crop, whose
    embedding is cached.
    """
    low, high, whole = np.array(box[:2]), np.array(box[2:]), np.array([width_px, height_px])
    side = float(whole.max())
    while (high - low).max() < _LEAST_FRACTION * side and side / 2 >= _SMALLEST_PX:
        side /= 2
    size, step = np.minimum(side, whole), side / _STEPS
    start = np.clip(np.round((low + high - size) / 2 / step) * step, 0, whole - size)
    return Crop(*np.round([*start, *(start + size)]).astype(int).tolist())
