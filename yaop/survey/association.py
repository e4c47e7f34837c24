"""Grouping the boxes of different views by landslide. A group has one box per view, which keeps neighbours apart."""

import cv2
import numpy as np
import shapely

from yaop.arrays import Floats, Ints
from yaop.fusion.clustering import cluster_boxes
from yaop.geometry.box_math import covered, iou
from yaop.records.boxes import Boxes
from yaop.survey.evidence import SIDE, Evidence

_MIN_OVERLAP = 0.5
"""Two boxes must share this fraction of the smaller. IoU is not used, because oblique views stretch a box's ground."""
_MIN_IOU = 0.15
"""Two uncut boxes with a lower IoU differ so much in size that they show a landslide and a small neighbour."""
_MIN_AGREEMENT = 0.4
"""Two groups are joined if their IoU is above this, on the ground that both views see."""
_MAX_NEIGHBOURS = 4
"""Each group is compared with only this many of the closest, so that the time stays linear among crowded boxes."""


def priority(evidence: Evidence, rows: Ints) -> Floats:
    """Return the confidence of each of these boxes, halved if the image's edge cuts it."""
    return np.asarray(evidence.boxes.score[rows] * np.where(evidence.casts["at_edge"][rows].any(axis=1), 0.5, 1))


def _seeds(evidence: Evidence) -> Ints:
    """Return for each box the row of its group's best box, which is the group's seed, or -1 if it has an outline.

    Only one box from each view joins a group. The others are clustered again in the next round.
    """
    boxes, envelopes = evidence.boxes, evidence.casts["envelope"]
    cut, seeds = np.asarray(evidence.casts["at_edge"].any(axis=1)), np.full(len(boxes), -1)
    while len(free := np.flatnonzero((seeds < 0) & ~boxes.has_outline)):
        own = envelopes[free]
        clusters = cluster_boxes(
            own, priority(evidence, free), boxes.category_id[free], min_overlap=_MIN_OVERLAP, over="smaller"
        )
        seed = free[clusters.best[clusters.cluster_of]]
        fit = iou(own, envelopes[seed])
        in_seed, over_seed = covered(own, envelopes[seed]), covered(envelopes[seed], own)
        # One box may be much smaller than the other only if the image's edge cuts it.
        alike = (fit > _MIN_IOU) | np.where(in_seed > over_seed, cut[free], cut[seed])
        fitting = np.flatnonzero((np.maximum(in_seed, over_seed) > _MIN_OVERLAP) & alike)
        merit = np.where(free == seed, np.inf, fit * boxes.score[free])
        fitting = fitting[np.argsort(-merit[fitting], kind="stable")]
        seed_and_view = seed[fitting] * len(evidence.views) + boxes.image_id[free[fitting]]
        placed = fitting[np.unique(seed_and_view, return_index=True)[1]]
        seeds[free[placed]] = seed[placed]
    return seeds


def _agreement(evidence: Evidence, first: Ints, second: Ints) -> float:
    """Return the IoU of two groups' closest boxes from different views, on the ground that both views see."""
    envelopes, views = evidence.casts["envelope"], evidence.boxes.image_id
    fits = iou(envelopes[first, None], envelopes[second]) * (views[first, None] != views[second])
    closest = np.divmod(fits.argmax(), len(second))
    pair = np.array([first[closest[0]], second[closest[1]]])
    patch = evidence.patch(evidence.extent(pair))
    margins = np.array([evidence.margins_m(row, patch) for row in pair])
    inside = margins[:, np.isfinite(margins).all(axis=0)] > 0
    # Views from the two sides of a crest share no ground. Points where their boxes meet count as agreement.
    one, other = ((margins > 0) & np.isnan(margins[::-1])).reshape(2, SIDE, SIDE).astype(np.uint8)
    meeting = np.count_nonzero(cv2.dilate(one, np.ones((5, 5), np.uint8)) & other)
    return float((inside.all(axis=0).sum() + meeting) / max(inside.any(axis=0).sum() + meeting, 1))


def _closest_pairs(extents: Floats) -> Ints:
    """Return the pairs of extents that touch or nearly touch, with at most `_MAX_NEIGHBOURS` for each extent."""
    extents = extents + np.tile(extents[:, 2:] - extents[:, :2], 2) * [-1, -1, 1, 1] / SIDE
    shapes = np.asarray(shapely.box(*extents.T))
    pairs = shapely.STRtree(shapes).query(shapes).T
    pairs = pairs[np.lexsort((-iou(extents[pairs[:, 0]], extents[pairs[:, 1]]), pairs[:, 0]))]
    place = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return np.asarray(
        np.unique(np.sort(pairs[(place <= _MAX_NEIGHBOURS) & (pairs[:, 0] != pairs[:, 1])]), axis=0), np.int64
    )


def boxed_separately(first: set[int], second: set[int]) -> bool:
    """Return whether at least half of the views of the less often seen of two groups have a box in both groups.

    If they do, the groups are two landslides. A single view with two boxes may just have split one landslide.
    """
    return 2 * len(first & second) >= min(len(first), len(second))


def _best_of_each_view(boxes: Boxes, rows: Ints) -> Ints:
    rows = rows[np.argsort(-boxes.score[rows], kind="stable")]
    return rows[np.unique(boxes.image_id[rows], return_index=True)[1]]


def associate(evidence: Evidence, min_score: float) -> list[Ints]:
    """Return the rows of each landslide's boxes. Groups in which no box reaches `min_score` are left out."""
    boxes, seeds = evidence.boxes, _seeds(evidence)
    order = np.argsort(seeds, kind="stable")[np.count_nonzero(seeds < 0) :]
    every = np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1)
    groups = [rows for rows in every if boxes.score[rows].max(initial=-1) >= min_score]
    best = [evidence.most_confident(rows) for rows in groups]
    views = {group: set(boxes.image_id[rows].tolist()) for group, rows in enumerate(best)}

    # An image's edge or a ridge can cut a landslide into pieces that overlap little. Join the pieces that agree.
    pairs = [
        (-_agreement(evidence, best[first], best[second]), first, second)
        for first, second in _closest_pairs(np.array([evidence.extent(rows) for rows in best]).reshape(-1, 4)).tolist()
        if boxes.category_id[best[first][0]] == boxes.category_id[best[second][0]]
        and not boxed_separately(views[first], views[second])
    ]
    joined_to: dict[int, int] = {}
    for disagreement, first, second in sorted(pairs):
        while first in joined_to or second in joined_to:
            first, second = joined_to.get(first, first), joined_to.get(second, second)
        if -disagreement > _MIN_AGREEMENT and not boxed_separately(views[first], views[second]):
            joined_to[second] = first
            groups[first] = _best_of_each_view(boxes, np.r_[groups[first], groups[second]])
            views[first] |= views.pop(second)
    return [groups[group] for group in views]
