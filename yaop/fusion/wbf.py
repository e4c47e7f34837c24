"""Weighted boxes fusion (Solovyev, Wang and Gabruseva, 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yaop.arrays import Bools, Floats, Ints
from yaop.fusion.clustering import Clusters, cluster_boxes
from yaop.fusion.outline_votes import fused_outlines
from yaop.geometry.ordering import order_by
from yaop.records.boxes import Boxes


@dataclass(frozen=True, eq=False)
class Fused:
    """Fused boxes, and which boxes went into each."""

    boxes: Boxes
    cluster_of: list[Ints]
    """For each detector, the row of `boxes` that each of its boxes went into."""


def image_and_class(boxes: Boxes) -> Ints:
    """Return a group number for each box. Only boxes of the same image and class share one, and may be fused."""
    images, classes = (np.searchsorted(np.unique(ids), ids) for ids in (boxes.image_id, boxes.category_id))
    group = images * (classes.max(initial=0) + 1) + classes
    return np.asarray(np.unique(group, return_inverse=True)[1] if group.max(initial=0) > len(group) else group)


def fused_confidence(clusters: Clusters, score: Floats, voters: Ints | int, votes: Bools | None = None) -> Floats:
    """Return each cluster's confidence, C·min(T, N)/N, where C is the mean score of its T voting boxes.

    N is the number of voters, so the confidence falls if some of them gave no box. When models are fused, N is their
    number. When views are fused, it is the number of views that can see the cluster's ground.
    """
    counted = np.ones(len(score)) if votes is None else votes.astype(np.float64)
    return np.asarray(clusters.total(score * counted) / np.maximum(clusters.total(counted), voters))


def _best_of_each(clusters: Clusters, score: Floats, sizes: list[int]) -> Bools:
    """Return which boxes are their detector's best in their cluster."""
    ballot = clusters.cluster_of * len(sizes) + np.repeat(np.arange(len(sizes)), sizes)
    order, best = order_by(ballot, -score[:, None]), np.zeros(len(score), bool)
    best[order] = np.diff(ballot[order], prepend=-1) > 0
    return best


def weighted_boxes_fusion(
    members: Sequence[Boxes],
    *,
    iou: float = 0.5,
    weights: Sequence[float] | None = None,
    vote_from: Sequence[float] | None = None,
) -> Fused:
    """Fuse several detectors' boxes, over any number of images and in any unit.

    `vote_from` has a confidence threshold for each detector. A box below it affects its cluster's confidence only if it
    is that detector's best box there. Otherwise dozens of faint boxes around one landslide would outvote a confident
    one. The same boxes vote on the cluster's outline.
    """
    boxes, sizes = Boxes.join(members), [len(member) for member in members]
    weight = np.ones(len(members)) if weights is None else np.divide(weights, np.mean(weights))
    score = boxes.score * np.repeat(weight, sizes)
    clusters, votes = cluster_boxes(boxes.xyxy, score, image_and_class(boxes), min_overlap=iou), None
    if vote_from is not None and any(vote_from):
        votes = (boxes.score >= np.repeat(vote_from, sizes)) | _best_of_each(clusters, score, sizes)
    confidence = fused_confidence(clusters, score, len(members), votes)
    fused = Boxes.of(
        clusters.xyxy,
        image_id=boxes.image_id[clusters.best],
        category_id=boxes.category_id[clusters.best],
        # Without the limit, several boxes from a heavily weighted detector could lift a cluster above the highest
        # score.
        score=np.minimum(confidence, boxes.score.max(initial=1.0)),
        outline=fused_outlines(boxes, clusters, score, votes),
    )
    return Fused(fused, np.split(clusters.cluster_of, np.cumsum(sizes))[:-1])
