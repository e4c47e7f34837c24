"""Compute a submission's scores and check them against pycocotools. They are stored for readers without the labels."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from yaop.errors import CheckError
from yaop.evaluation.crosscheck import pycocotools_figures
from yaop.evaluation.score import score_truth
from yaop.metrics.area_figures import AreaFigures
from yaop.metrics.precision_recall import headline
from yaop.records.boxes import Predictions
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth

_TOLERANCE = 1e-9
"""Two figures count as equal if they differ by no more than this, which allows only for rounding."""

# COCO gives -1 for a size of which there is no label.
Fraction = Annotated[float, Meta(ge=-1, le=1)]


class Figures(Struct, frozen=True):
    """The results of `score` that a board shows. The breakdowns are left out, since they would reveal held labels."""

    images: int
    tp: int
    fp: int
    fn: int
    min_score: Fraction
    precision: Fraction
    recall: Fraction
    f1: Fraction
    false_alarm: Fraction
    ap: dict[str, Fraction]
    coco: dict[str, Fraction]
    intervals: dict[str, tuple[Fraction, Fraction]]
    without_overlap: "Figures | None" = None

    def __post_init__(self) -> None:
        try:
            complete = self.headline.keys() <= self.intervals.keys()
        except KeyError:
            complete = False
        if not complete:
            raise ValueError("Some figures or intervals are missing")

    @property
    def headline(self) -> dict[str, float]:
        """The figures that have intervals, under the keys of `intervals`."""
        return headline(msgspec.structs.asdict(self), self.ap, self.coco)

    def points(self) -> dict[str, float]:
        """Return every figure except the intervals, whose last digits depend on the random number generator."""
        counts = {"images": self.images, "tp": self.tp, "fp": self.fp, "fn": self.fn, "min_score": self.min_score}
        unseen = self.without_overlap.points() if self.without_overlap else {}
        return (
            {**counts, **self.headline}
            | {f"coco_{name}": value for name, value in self.coco.items()}
            | {f"{name} without overlap": value for name, value in unseen.items()}
        )


class OutlineFigures(Figures, frozen=True, kw_only=True):
    """The results on a board of outlines. They also have the area figures."""

    area: AreaFigures
    without_overlap: "OutlineFigures | None" = None

    @property
    def headline(self) -> dict[str, float]:
        return headline(msgspec.structs.asdict(self), self.ap, self.coco, vars(self.area))


FIGURES_OF: dict[Shapes, type[Figures]] = {"boxes": Figures, "outlines": OutlineFigures}


def require_equal(first: dict[str, float], second: dict[str, float], message: str) -> None:
    """Stop at the first figure that differs. `message` is formatted with the figure's name and both values."""
    for name in first | second:
        one, other = first.get(name, math.nan), second.get(name, math.nan)
        if not abs(one - other) <= _TOLERANCE:
            raise CheckError(message.format(f"{name!s:.40}", f"{one:.10g}", f"{other:.10g}"))


def checked_figures(truth: Truth, predictions: Predictions, shapes: Shapes) -> Figures:
    """Score the predictions, and stop unless pycocotools gives the same twelve COCO figures."""
    figures = msgspec.convert(score_truth(truth, predictions, shapes=shapes), FIGURES_OF[shapes], from_attributes=True)
    require_equal(
        figures.coco,
        pycocotools_figures(truth, predictions.boxes, shapes),
        "COCO {} is {} by yaop and {} by pycocotools. This is a bug in one of them; please report it.",
    )
    return figures
