"""How much of a picture is blank or blurred, measured square by square."""

import cv2
import numpy as np

from yaop.arrays import Floats32, Pixels

BLANK = 0.9
"""The `blankness` from which a picture shows nothing."""

_SQUARES = 12
_FLAT_LEVELS = 0.75
_BLURRED_RATIO = 0.125


def _square_means(values: Floats32) -> Floats32:
    return np.asarray(cv2.resize(values, (_SQUARES, _SQUARES), interpolation=cv2.INTER_AREA), np.float32)


def _grey(pixels: Pixels) -> Floats32:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.float32)


def _detail(grey: Floats32, shrink: int) -> Floats32:
    """Each square's mean contrast between a pixel and its neighbours, in the picture made so many times smaller."""
    size = (max(grey.shape[1] // shrink, 1), max(grey.shape[0] // shrink, 1))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return _square_means(np.abs(np.asarray(cv2.Laplacian(small, cv2.CV_32F), np.float32)))


def blankness(pixels: Pixels) -> float:
    """The share of the picture, from 0 to 1, that is one colour or a smooth gradient."""
    grey = _grey(pixels)
    return float(np.mean(np.maximum(_detail(grey, 1), _detail(grey, 4)) < _FLAT_LEVELS))


def blurriness(pixels: Pixels) -> float:
    """The share of the picture that has coarse detail but no fine detail, as imagery enlarged several times has."""
    grey = _grey(pixels)
    coarse = _detail(grey, 8)
    return float(np.mean((coarse >= _FLAT_LEVELS) & (_detail(grey, 2) < _BLURRED_RATIO * coarse)))
