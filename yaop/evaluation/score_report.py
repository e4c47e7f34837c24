"""Write a detector's scores as one self-contained HTML page."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from yaop.arrays import Floats, Ints
from yaop.atomic import write_text
from yaop.evaluation.gallery import worst_false_alarms, worst_misses
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.score_results import Scores
from yaop.evaluation.score_tables import breakdown_rows, coco_rows, headline_rows, outcome, remarks, title
from yaop.metrics.area_figures import area_rates
from yaop.metrics.precision_recall import Curve, curve
from yaop.metrics.verdicts import IOUS
from yaop.pages import thumbnails
from yaop.pages.charts import chart, inline_svg
from yaop.pages.html import render_page

_MOST_POINTS = 600
"""A curve is thinned to this many points, which keeps the page small."""


def _points_to_draw(score: Floats, recall: Floats) -> Ints:
    """Return the indices of enough points to show the curve, spread evenly over both recall and confidence."""
    travelled = recall - score / np.abs(score).max(initial=1)
    stops = np.linspace(travelled.min(initial=0), travelled.max(initial=0), _MOST_POINTS)
    every = np.arange(len(travelled))
    return every if len(every) <= _MOST_POINTS else np.unique(np.searchsorted(travelled, stops).clip(max=every[-1]))


def precision_against_recall(curves: list[Curve], recall: float, precision: float, min_score: float) -> Markup:
    """Return a chart of the precision-recall curves at IoU 0.5, 0.7 and 0.9, with a dot at the threshold."""
    with chart() as (figure, axes):
        for iou, points in zip(IOUS, curves, strict=True):
            drawn = _points_to_draw(points.score, points.recall)
            x, y = points.recall[drawn], points.precision[drawn]
            axes.step(np.r_[x[:1] * 0, x], np.r_[y[:1], y], where="pre", label=f"IoU {iou}")
        axes.plot(recall, precision, "ko", clip_on=False, label=f"at {min_score:.3g}")
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        return inline_svg(figure)


def _rates_against_confidence(
    score: Floats, main: tuple[str, Floats], precision: Floats, recall: Floats, min_score: float
) -> Markup:
    with chart() as (figure, axes):
        drawn = _points_to_draw(score, recall)
        thresholds = np.r_[score[drawn], score[-1:].clip(max=0)]
        for name, values, width in ((*main, 2), ("Precision", precision, 1), ("Recall", recall, 1)):
            axes.step(thresholds, np.r_[values[drawn], values[-1:]], where="post", label=name, linewidth=width)
        axes.axvline(min_score, color="black", linestyle=":", label=f"at {min_score:.3g}")
        limits = score.min(initial=0), score.max(initial=1)
        axes.set(xlabel="Confidence threshold", xlim=limits, ylim=(0, 1.02))
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        return inline_svg(figure)


def _area_against_confidence(judgement: Judgement, min_score: float) -> Markup:
    score, *pixels = judgement.area_gains.curve()
    area = area_rates(*pixels)
    return _rates_against_confidence(score, ("Area IoU", area["iou"]), area["precision"], area["recall"], min_score)


def write_report(path: Path, judgement: Judgement, scores: Scores) -> None:
    """Write the figures, curves, breakdowns and a gallery of the worst errors."""
    curves = [curve(judgement.verdicts, lane) for lane in range(len(IOUS))]
    mistakes, loose = judgement.mistakes(scores.min_score), curves[0]
    page = render_page(
        "yaop.evaluation",
        "report.html",
        scores=scores,
        heading=title(scores),
        outcome=outcome(scores),
        remarks=remarks(scores),
        headline=headline_rows(scores),
        coco=coco_rows(scores),
        breakdowns=[breakdown_rows(*division) for division in scores.breakdowns.items()],
        pr_chart=precision_against_recall(curves, scores.recall, scores.precision, scores.min_score),
        f1_chart=_rates_against_confidence(
            loose.score, ("F1", loose.f1), loose.precision, loose.recall, scores.min_score
        ),
        area_chart=_area_against_confidence(judgement, scores.min_score) if scores.area else None,
        misses=worst_misses(judgement, mistakes, scores.min_score),
        false_alarms=worst_false_alarms(judgement, mistakes, scores.min_score),
        colours=thumbnails,
    )
    write_text(path, page)
