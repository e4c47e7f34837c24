"""How much of a picture is blank, black or not loaded, measured square by square."""

import cv2
import numpy as np

from yaop.arrays import Floats32, Pixels

BLANK = 0.9
"""The `blankness` from which a picture shows nothing."""

_SQUARES = 12
_FLAT_LEVELS = 0.75
_ONE_COLOUR_LEVELS = 0.25
"""Less than even still water has."""
_BLACK_LEVELS = 8
_ROUNDING_LEVELS = 0.7
"""The fine detail that rounding to 8 bits and JPEG leave in a smooth picture."""
_COARSE_LEVELS = 1.5
_BLURRED_RATIO = 0.08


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


def blackness(pixels: Pixels) -> float:
    """The share of the picture that is black, as ground with no imagery is."""
    return float(np.mean(_square_means(_grey(pixels)) <= _BLACK_LEVELS))


def unloaded(pixels: Pixels) -> float:
    """The share of the picture that is one colour but black, or has coarse detail and no fine, as enlarged tiles do."""
    grey = _grey(pixels)
    coarsest = _detail(grey, 16)
    coarse, fine = np.maximum(_detail(grey, 8), coarsest / 2), _detail(grey, 2) - _ROUNDING_LEVELS
    blurred = (coarsest >= _COARSE_LEVELS) & (fine < _BLURRED_RATIO * coarse)
    return float(np.mean((blurred | (_detail(grey, 4) < _ONE_COLOUR_LEVELS)) & (_square_means(grey) > _BLACK_LEVELS)))
