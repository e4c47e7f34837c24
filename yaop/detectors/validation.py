"""The validation images and their scores, by which the weights and the confidence threshold are chosen."""

from collections.abc import Collection, Mapping

import numpy as np

from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import Unverified
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.thresholds import validation_truths
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth

_LEAST_F1 = 0.1
"""A model whose best F1 is lower, by boxes and by area, has learnt nothing of use."""


def validation_truth(dataset: Dataset, views: Collection[str] | None, unverified: Unverified | None) -> Truth | None:
    """Return the val images of these kinds of view that overlap no test image, or None if they have no labels.

    A leaderboard chooses its threshold on the same images.
    """
    if not (dataset.images.has("split", ["val"]) & (dataset.images.has("view.kind", views) if views else True)).any():
        return None
    _, truth = validation_truths(dataset, views, unverified)
    return None if truth.boxes.crowd.all() else truth


def has_outlines(boxes: Boxes) -> bool:
    """Return whether any box has an outline, apart from ignored regions."""
    return bool((boxes.has_outline & ~boxes.crowd).any())


def validation_figures(truth: Truth, boxes: Boxes, min_score: float | None = None) -> dict[str, float]:
    """Return the boxes' AP, and their precision, recall and F1 at a confidence threshold.

    The default threshold has the best F1. If both the labels and the boxes have outlines, it has the best area IoU,
    which is returned too. If nothing was found at any threshold, the result has no `min_score`.
    """
    by_area = has_outlines(truth.boxes) and has_outlines(boxes)
    judged, outlines = Judgement(truth, boxes), Judgement(truth, boxes, "outlines") if by_area else None
    min_score = (outlines or judged).best_threshold if min_score is None else min_score
    counts = judged.counts(min_score or 0.0)
    figures = {
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.f1,
        "ap@0.5": judged.ap["0.5"],
        "ap_mean": judged.ap["mean"],
        "coco_ap50": judged.coco["ap50"],
        "coco_ap": judged.coco["ap"],
    }
    area = {"area_iou": outlines.area_gains.figures(min_score or 0.0).iou} if outlines else {}
    return ({} if min_score is None else {"min_score": min_score}) | figures | area


def merit(figures: Mapping[str, float]) -> float:
    """Return the figure by which weights are kept: COCO AP, which is steadiest on a small split, plus any area IoU."""
    return figures.get("coco_ap", 0.0) + figures.get("area_iou", 0.0)


def has_learnt(truth: Truth, figures: Mapping[str, float]) -> bool:
    """Return whether a model finds some landslides, or maps them better than by outlining every whole image."""
    pixels = (truth.images.column("width_px") * truth.images.column("height_px")).sum()
    everything = truth.boxes.area[~truth.boxes.crowd].sum() / pixels
    return figures["f1"] >= _LEAST_F1 or figures.get("area_iou", 0.0) >= max(1.25 * everything, _LEAST_F1)


def matching_threshold(truth: Truth, boxes: Boxes) -> float:
    """Return the threshold that keeps as many boxes as there are labels. It serves when no box is a true positive."""
    return float(np.sort(boxes.score)[-int((~truth.boxes.crowd).sum()) :].min(initial=1.0)) if len(boxes) else 0.0
