"""What is wrong with a frame from Google Earth, and whether two frames show the same thing."""

from math import radians, tan
from pathlib import Path

import cv2
import numpy as np

from yaop.arrays import Floats32, Pixels
from yaop.dataset.projection import IMAGERY_GAPS
from yaop.formats.frame_quality import BLANK, blackness, blankness, unloaded
from yaop.formats.pictures import read_pixels
from yaop.geometry.camera import focal_px
from yaop.records.rows import View

FLAGS = ("blank", "loading", IMAGERY_GAPS, "wrong-aspect")

_FLAWED_SHARE = 0.1
_ASPECT_TOLERANCE = 0.01
_HAZE_FROM_TILT = 75
_THUMBNAIL_PX = 64


def _ground_rows(pixels: Pixels, view: View) -> Pixels:
    """The frame without the rows at its top that may rightly be sky or haze."""
    above_middle = tan(radians(max(_HAZE_FROM_TILT - view.tilt, 0)))
    top = pixels.shape[0] / 2 - focal_px(view.fov_deg, pixels.shape[1]) * above_middle
    return pixels[max(int(top), 0) :]


def frame_flags(pixels: Pixels, view: View) -> tuple[str, ...]:
    """Those of `FLAGS` that a frame of this view earns. Earth shows a tile that has not loaded as flat or blurred."""
    ground = _ground_rows(pixels, view)
    blank = blankness(ground) >= BLANK
    loading, gaps = (not blank and measure(ground) >= _FLAWED_SHARE for measure in (unloaded, blackness))
    stretch = pixels.shape[1] / pixels.shape[0] / (view.width_px / view.height_px)
    earned = (blank, loading, gaps, abs(stretch - 1) > _ASPECT_TOLERANCE)
    return tuple(flag for flag, holds in zip(FLAGS, earned, strict=True) if holds)


def thumbnail(path: Path) -> Floats32:
    """A frame so small that sharper tiles and JPEG noise leave it the same."""
    return np.asarray(cv2.resize(read_pixels(path), (_THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA), np.float32)


def likeness(first: Floats32, second: Floats32) -> float | None:
    """The correlation of two thumbnails' patterns; None if either has no pattern."""
    a, b = (picture - picture.mean(axis=(0, 1)) for picture in (first, second))
    return float((a * b).mean() / (a.std() * b.std())) if min(a.std(), b.std()) > 0.5 else None


def same_picture(first: Floats32, second: Floats32) -> bool:
    """Whether two thumbnails are of one frame, perhaps drawn twice."""
    difference = np.abs(first - second).max()
    return bool(difference == 0 or (difference <= 24 and (likeness(first, second) or 0) > 0.98))
