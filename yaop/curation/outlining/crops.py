"""Choose the part of a picture that SAM sees for one prompt, and scale it to the network's input."""

from typing import NamedTuple

import cv2
import numpy as np

from yaop.arrays import Floats, Pixels
from yaop.curation.label_boxes import Corners

_CROP_RATIO = 1.5
"""A crop is this many times as wide and as high as its box."""
_SMALLEST_PX = 32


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
    """Return a box with some of its surroundings. At the picture's edge, the crop is moved inwards."""
    low, high, whole = np.array(box[:2]), np.array(box[2:]), np.array([width_px, height_px])
    size = np.minimum(np.maximum((high - low) * _CROP_RATIO, _SMALLEST_PX), whole)
    start = np.clip((low + high - size) / 2, 0, whole - size)
    return Crop(*np.round([*start, *(start + size)]).astype(int).tolist())
