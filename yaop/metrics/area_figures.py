"""IoU, precision, recall and F1 of the area that outlines cover, by which landslide maps are judged."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from yaop.arrays import Floats, Ints
from yaop.metrics.precision_recall import best_f1_threshold, fractions, ratio


def area_fractions(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> dict[str, tuple[Floats, Floats]]:
    """Return the numerator and denominator of each area figure, for areas of any shape and unit."""
    found, false, missed = np.array([tp, fp, fn], np.float64)
    others = fractions(found, false, missed)
    return {"iou": (found, found + false + missed), **{name: others[name] for name in ("precision", "recall", "f1")}}


def area_rates(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> dict[str, Floats]:
    """Return each area figure, for areas of any shape and unit."""
    return {name: ratio(*fraction) for name, fraction in area_fractions(tp, fp, fn).items()}


@dataclass(frozen=True)
class AreaFigures:
    """How well the union of the predicted outlines fits the union of the true ones."""

    iou: float
    precision: float
    recall: float
    f1: float

    @staticmethod
    def of(tp: float, fp: float, fn: float) -> "AreaFigures":
        """Return the figures for the areas that were found, falsely predicted and missed, in any one unit."""
        return AreaFigures(**{name: float(rate) for name, rate in area_rates(tp, fp, fn).items()})


class AreaCurve(NamedTuple):
    """The pixels that are found, falsely predicted and missed at each distinct confidence, in falling order."""

    score: Floats
    tp_px: Ints
    fp_px: Ints
    fn_px: Ints


@dataclass(frozen=True, eq=False)
class AreaGains:
    """What each prediction adds to the union of those before it, by falling score. Ignored pixels never count."""

    score: Floats
    image: Ints
    tp_px: Ints
    fp_px: Ints
    true_px: Ints
    """The area of the union of the true outlines in each image."""

    def by_image(self, min_score: float) -> Floats:
        """Return three rows with a column for each image: the pixels found, falsely predicted and missed."""
        kept = self.score >= min_score
        tp, fp = (np.bincount(self.image, gain * kept, len(self.true_px)) for gain in (self.tp_px, self.fp_px))
        return np.array([tp, fp, self.true_px - tp], np.float64)

    def figures(self, min_score: float) -> AreaFigures:
        """Return the area figures at a confidence threshold, pooled over the images."""
        return AreaFigures.of(*self.by_image(min_score).sum(axis=1))

    def curve(self) -> AreaCurve:
        """Return the pixel counts for every confidence threshold."""
        ends = np.flatnonzero(np.diff(self.score, append=-np.inf))
        tp_px, fp_px = self.tp_px.cumsum()[ends], self.fp_px.cumsum()[ends]
        return AreaCurve(self.score[ends], tp_px, fp_px, self.true_px.sum() - tp_px)

    def best_min_score(self) -> float | None:
        """Return the confidence threshold with the best area IoU, or None if no true pixel is ever found."""
        # IoU is F1 / (2 - F1), so both are highest at the same threshold.
        adds = self.tp_px + self.fp_px > 0
        return best_f1_threshold(self.score[adds], self.tp_px[adds], self.fp_px[adds], int(self.true_px.sum()))
