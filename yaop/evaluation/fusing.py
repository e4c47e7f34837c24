"""`fuse`: several detectors' predictions made into one detector's."""

from collections.abc import Sequence

from yaop.evaluation.judging import threshold_of
from yaop.fusion.methods import Method, fuse_boxes, lone_shares
from yaop.records.boxes import Predictions

DEFAULT_IOU = 0.5


def fuse_predictions(
    members: Sequence[Predictions],
    *,
    method: Method = "wbf",
    iou: float = DEFAULT_IOU,
    min_score: float | None = None,
    weights: Sequence[float] | None = None,
) -> Predictions:
    """Fuse predictions that are already loaded and checked.

    With `min_score`, boxes are cut before fusion and all fused boxes count, as in the paper. Without it nothing is cut,
    and the result's threshold is one that a box passes when a single member is confident of it.
    """
    shares = lone_shares(method, len(members), weights)
    thresholds = [threshold_of(member, min_score) for member in members]
    if min_score is None:
        boxes = [member.boxes for member in members]
        threshold = min(own * share for own, share in zip(thresholds, shares, strict=True))
    else:
        boxes, threshold = [member.boxes[member.boxes.score >= min_score] for member in members], 0.0
    name = f"{method}({', '.join(member.model or 'unnamed' for member in members)})"
    return Predictions(fuse_boxes(boxes, method, iou=iou, weights=weights), threshold, name)
