"""One detector's boxes matched to one truth, from which every figure is read."""

from functools import cached_property

import numpy as np

from yaop.records.boxes import Boxes
from yaop.records.truth import Truth
from yaop.scoring import metrics
from yaop.scoring.coco import CocoResult, coco_result
from yaop.scoring.ranking import rank
from yaop.scoring.verdicts import IOUS, Verdicts, judge

DEFAULT_MIN_SCORE = 0.5


class Judgement:
    """Each part is worked out when it is first asked for, and kept."""

    def __init__(self, truth: Truth, boxes: Boxes) -> None:
        self.truth = truth
        self.ranking = rank(truth.boxes, boxes, truth.images.column("id"), truth.categories.column("id"))

    @cached_property
    def verdicts(self) -> Verdicts:
        """What became of each box."""
        return judge(self.ranking)

    @cached_property
    def coco_result(self) -> CocoResult:
        """The matches under COCO's rules."""
        return coco_result(self.ranking)

    @property
    def coco(self) -> dict[str, float]:
        """COCO's twelve figures."""
        return self.coco_result.figures

    @cached_property
    def ap(self) -> dict[str, float]:
        """Uninterpolated AP at IoU 0.5, 0.7 and 0.9, and their mean."""
        truths = self.verdicts.truths[None]
        at = {
            str(iou): metrics.average_precisions(self.verdicts, lane, 0, truths).item() for lane, iou in enumerate(IOUS)
        }
        return at | {"mean": float(np.mean(list(at.values())))}

    def counts(self, min_score: float) -> metrics.Counts:
        """Hits, false alarms and misses at or above a confidence."""
        return metrics.counts(self.verdicts, min_score)

    def best_min_score(self) -> float:
        """The confidence threshold that gives the best F1 here. Choose it on validation images only."""
        best = metrics.best_min_score(self.verdicts)
        return DEFAULT_MIN_SCORE if best is None else best
