"""NMS, Soft-NMS and non-maximum weighted fusion from ensemble-boxes, to compare with WBF."""

from typing import Literal

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.fusion.wbf import image_and_class
from yaop.geometry.box_math import area
from yaop.geometry.box_math import iou as box_iou
from yaop.geometry.ordering import group_starts, order_by
from yaop.records.boxes import Boxes

Suppression = Literal["nms", "soft-nms", "nmw"]
_FAINTEST = 0.001
"""Soft-NMS drops a box whose score decays below this. The value is ensemble-boxes' own default."""


def _suppress(unit_xyxy: Floats, score: Floats, method: Suppression, iou: float) -> tuple[Floats, Floats, Ints]:
    """Return the corners and scores that the method gives, and the row of the best box behind each."""
    import ensemble_boxes

    if method == "soft-nms":
        # `soft_nms` returns the scores from before their decay, which undoes the method. The function beneath it leaves
        # the decayed scores in its argument, in the order of its result.
        decayed = score.copy()
        kept: Ints = ensemble_boxes.ensemble_boxes_nms.cpu_soft_nms_float(unit_xyxy, decayed, iou, 0.5, _FAINTEST, 1)
        return unit_xyxy[kept], decayed[decayed > _FAINTEST], kept
    fuse = ensemble_boxes.nms if method == "nms" else ensemble_boxes.non_maximum_weighted
    corners, scores, _ = fuse([unit_xyxy], [score], [np.zeros(len(score))], iou_thr=iou)
    corners, scores = np.asarray(corners, np.float64), np.asarray(scores, np.float64)
    # These two methods do not say which boxes they kept, but each result has the score of its best box, and lies on it.
    has_score = np.isclose(scores[:, None], score, rtol=1e-6, atol=0)
    return corners, scores, (has_score + box_iou(corners[:, None], unit_xyxy)).argmax(axis=1)


def suppress(boxes: Boxes, method: Suppression, *, iou: float) -> Boxes:
    """Apply the method to each image and class. Boxes with no area or a score of 0 are left out.

    Each result keeps the outline of its best box.
    """
    boxes = boxes[(area(boxes.xyxy) > 0) & (boxes.score > 0)]
    group = image_and_class(boxes)
    boxes, starts = boxes[order_by(group, np.column_stack([-boxes.score, boxes.xyxy]))], group_starts(group, 0)
    parts = []
    for start, end in zip(np.unique(starts), np.unique(starts)[1:], strict=False):
        # The library clips coordinates to 0 to 1. Scaling by a power of two changes no overlap and loses no precision.
        xyxy = boxes.xyxy[start:end]
        origin = min(np.floor(xyxy.min()), 0.0)
        scale = 2 ** np.ceil(np.log2(xyxy.max() - origin))
        corners, score, rows = _suppress((xyxy - origin) / scale, boxes.score[start:end], method, iou)
        owner = {"image_id": boxes.image_id[start], "category_id": boxes.category_id[start]}
        outline = None if boxes.outline is None else boxes.outline[start + rows]
        parts.append(Boxes.of(corners * scale + origin, score=score, outline=outline, **owner))
    return Boxes.join(parts)
