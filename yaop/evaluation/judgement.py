"""Match one detector's boxes or outlines to the ground truth. Every figure is computed from that matching."""

from functools import cached_property

from yaop.arrays import Ints
from yaop.errors import InputError
from yaop.evaluation.outline_checks import labels_and_masks, require_known_shapes
from yaop.metrics import precision_recall
from yaop.metrics.area_figures import AreaFigures, AreaGains
from yaop.metrics.coco_figures import CocoResult, coco_result
from yaop.metrics.covered_pixels import area_gains
from yaop.metrics.mistakes import Mistakes, find_mistakes
from yaop.metrics.ranking import numbered, rank
from yaop.metrics.resampling import Resampler
from yaop.metrics.verdicts import Verdicts, judge
from yaop.records.boxes import Boxes, Predictions, threshold_or_default
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth, boxes_of

_MAX_PROBABILITY_SCORE = 5
"""A higher score cannot be a probability. Some fusion tools exceed 1 slightly, and percentages exceed it by far."""


def threshold_of(predictions: Predictions, min_score: float | None = None) -> float:
    """Return the confidence threshold: the one asked for, or else the detector's own, or else the default."""
    chosen = threshold_or_default(min_score, predictions.min_score)
    low, high = predictions.boxes.score.min(initial=0), predictions.boxes.score.max(initial=1)
    if not low <= chosen <= high:
        raise InputError(f"the confidence threshold must lie between {low:g} and {high:g}, but {chosen} was given.")
    if min_score is None and predictions.min_score is None and (low < 0 or high > _MAX_PROBABILITY_SCORE):
        raise InputError(
            f"the scores of {predictions.model or 'the predictions'} are not all from 0 to 1, so the default "
            f"confidence threshold of {chosen:g} has no meaning.\nGive --min-score on their scale, or rescale them to "
            "0 to 1."
        )
    return float(chosen)


class Judgement:
    """One detector's predictions, matched to the ground truth. Each result is computed at its first use, and cached."""

    def __init__(self, truth: Truth, boxes: Boxes, shapes: Shapes = "boxes") -> None:
        require_known_shapes(shapes)
        self.truth, self.shapes = truth, shapes
        labels, masks = labels_and_masks(truth, boxes) if shapes == "outlines" else (truth.boxes, None)
        self.ranking = rank(labels, boxes, truth.images.column("id"), truth.categories.column("id"), masks)

    @cached_property
    def verdicts(self) -> Verdicts:
        """Whether each box is a true positive, a false positive or ignored."""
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
        return precision_recall.ap_by_iou(self.verdicts)

    def counts(self, min_score: float) -> precision_recall.Counts:
        """Return the true positives, false positives and misses at this confidence threshold."""
        return precision_recall.counts(self.verdicts, min_score)

    @cached_property
    def area_gains(self) -> AreaGains:
        """The true and false pixels that each prediction adds. Only outlines have them."""
        return area_gains(self.ranking)

    def area(self, min_score: float) -> AreaFigures | None:
        """Return the area figures at this confidence threshold, or None if boxes are scored."""
        return self.area_gains.figures(min_score) if self.shapes == "outlines" else None

    @cached_property
    def best_threshold(self) -> float | None:
        """The confidence threshold with the best F1 of boxes or area IoU of outlines, or None if nothing is right."""
        if self.shapes == "outlines":
            return self.area_gains.best_min_score()
        return precision_recall.best_min_score(self.verdicts)

    def best_min_score(self) -> float:
        """Return `best_threshold`, or the default if there is none. Use validation images."""
        return threshold_or_default(self.best_threshold)

    def mistakes(self, min_score: float) -> Mistakes:
        """Return the errors by kind. Their `decoy` is a row of `truth.rejected`, the sites that a visit rejected."""
        rejected = boxes_of(self.truth.rejected)
        image = numbered(rejected.image_id, self.truth.images.column("id"), "image")
        return find_mistakes(self.ranking, self.verdicts, min_score, rejected.xyxy, image)

    def resampler(self, min_score: float, image_unit: Ints) -> Resampler:
        """Return the resampler for intervals and paired tests. `image_unit` gives each image's resampling unit."""
        gains = self.area_gains if self.shapes == "outlines" else None
        return Resampler(self.ranking, self.verdicts, self.coco_result, min_score, image_unit, gains)
