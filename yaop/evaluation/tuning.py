"""Choose a fusion's thresholds by F1. Use validation images, since a choice made on test images inflates the score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from yaop.arrays import Floats
from yaop.evaluation.judgement import Judgement
from yaop.fusion.methods import Method, cut, fuse_boxes
from yaop.records.boxes import Predictions
from yaop.records.truth import Truth

GRID = tuple(step / 10 for step in range(10))
"""The values that the sweep tries for each threshold: 0, 0.1 and so on up to 0.9."""
FUSION_IOUS = GRID[1:]


@dataclass(frozen=True)
class Tuned:
    """The thresholds of a fusion with the best F1. `min_score` applies to the fused boxes."""

    iou: float
    min_score: float
    f1: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """F1 with a row for each fusion IoU and a column for each confidence threshold."""

    ious: tuple[float, ...]
    min_scores: tuple[float, ...]
    f1: Floats


def _only_boxes(members: Sequence[Predictions]) -> list[Predictions]:
    """Return the members without their outlines, which are slow to fuse and do not change a score of boxes."""
    return [replace(member, boxes=replace(member.boxes, outline=None)) for member in members]


def sweep_f1(
    truth: Truth,
    members: Sequence[Predictions],
    *,
    method: Method = "wbf",
    weights: Sequence[float] | None = None,
    cut_before: bool = False,
) -> Sweep:
    """Return F1 for each pair of thresholds in the grid.

    The confidence threshold applies to the fused boxes or, with `cut_before` as in the paper, to the members' boxes.
    """
    members, f1 = _only_boxes(members), np.zeros((len(GRID), len(GRID)))
    for row, iou in enumerate(GRID):
        if cut_before:
            for column, min_score in enumerate(GRID):
                fused = fuse_boxes([cut(member, min_score) for member in members], method, iou=iou, weights=weights)
                f1[row, column] = Judgement(truth, fused).counts(0).f1
        else:
            judgement = Judgement(truth, fuse_boxes(members, method, iou=iou, weights=weights))
            f1[row] = [judgement.counts(min_score).f1 for min_score in GRID]
    return Sweep(GRID, GRID, f1)


def tune_fusion(
    truth: Truth,
    members: Sequence[Predictions],
    *,
    method: Method = "wbf",
    weights: Sequence[float] | None = None,
    ious: Sequence[float] = FUSION_IOUS,
) -> Tuned:
    """Return the IoU and confidence threshold with the best F1. A tie goes to the IoU that is nearest to 0.5."""
    members, trials = _only_boxes(members), []
    for iou in ious:
        judgement = Judgement(truth, fuse_boxes(members, method, iou=iou, weights=weights))
        min_score = judgement.best_min_score()
        trials.append(Tuned(iou, min_score, judgement.counts(min_score).f1))
    return max(trials, key=lambda trial: (trial.f1, -abs(trial.iou - 0.5)))
