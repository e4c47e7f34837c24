"""Which sightings are of the same landslide. No view gives one landslide two boxes, which keeps neighbours apart."""

import numpy as np
import shapely

from yaop.arrays import Floats, Ints
from yaop.fusion.clustering import cluster_boxes
from yaop.geometry.boxes import covered, iou
from yaop.survey.casting import Sightings
from yaop.survey.evidence import Evidence

_MIN_OVERLAP = 0.5
_MIN_IOU = 0.15
"""Two whole boxes that differ in size more than this are of a landslide and its small neighbour."""
_MIN_AGREEMENT = 0.4


def rank(sightings: Sightings) -> Floats:
    """The score, halved for a box that the frame cuts."""
    return np.asarray(sightings["score"] * np.where(sightings["open"].any(axis=1), 0.5, 1))


def _seeds(sightings: Sightings) -> Ints:
    """For each sighting, the best one of its group. Boxes that lose their place to another are clustered again."""
    envelopes, cut, ranks = sightings["envelope"], np.asarray(sightings["open"].any(axis=1)), rank(sightings)
    seeds = np.full(len(sightings), -1)
    while len(free := np.flatnonzero(seeds < 0)):
        own = envelopes[free]
        clusters = cluster_boxes(
            own, ranks[free], sightings["category"][free], min_overlap=_MIN_OVERLAP, over="smaller"
        )
        seed = free[clusters.best[clusters.cluster_of]]
        fit = iou(own, envelopes[seed])
        in_seed, over_seed = covered(own, envelopes[seed]), covered(envelopes[seed], own)
        # Only a box that is cut has a reason to be much smaller than its fellow.
        alike = (fit > _MIN_IOU) | np.where(in_seed > over_seed, cut[free], cut[seed])
        fitting = np.flatnonzero((np.maximum(in_seed, over_seed) > _MIN_OVERLAP) & alike)
        merit = np.where(free == seed, np.inf, fit * sightings["score"][free])
        fitting = fitting[np.argsort(-merit[fitting], kind="stable")]
        ballots = seed[fitting] * (sightings["view"].max() + 1) + sightings["view"][free[fitting]]
        placed = fitting[np.unique(ballots, return_index=True)[1]]
        seeds[free[placed]] = seed[placed]
    return seeds


def _agreement(evidence: Evidence, first: int, second: int) -> float:
    """The IoU of two sightings on the ground that both views see."""
    envelopes = evidence.sightings["envelope"][[first, second]]
    patch = evidence.patch(np.r_[envelopes[:, :2].min(axis=0), envelopes[:, 2:].max(axis=0)])
    margins = np.array([evidence.margins_m(row, patch) for row in (first, second)])
    inside = margins[:, np.isfinite(margins).all(axis=0)] > 0
    return float(inside.all(axis=0).sum() / max(inside.any(axis=0).sum(), 1))


def associate(evidence: Evidence, min_score: float) -> list[Ints]:
    """The rows of each landslide's sightings, for those whose best score reaches `min_score`."""
    sightings = evidence.sightings
    rows: dict[int, list[int]] = {}
    for row, seed in enumerate(_seeds(sightings).tolist()):
        rows.setdefault(seed, []).append(row)
    seeds = np.array([seed for seed, own in rows.items() if sightings["score"][own].max() >= min_score], np.int64)
    views = {seed: set(sightings["view"][rows[seed]].tolist()) for seed in seeds.tolist()}

    # Pieces of a landslide that frames or ridges cut may overlap little, but agree where both views can see.
    envelopes = shapely.box(*sightings["envelope"][seeds].T)
    pairs = [
        (-_agreement(evidence, first, second), first, second)
        for first, second in seeds[shapely.STRtree(envelopes).query(envelopes)].T.tolist()
        if first < second
        and sightings["category"][first] == sightings["category"][second]
        and views[first].isdisjoint(views[second])
    ]
    joined_to: dict[int, int] = {}
    for disagreement, first, second in sorted(pairs):
        while first in joined_to or second in joined_to:
            first, second = joined_to.get(first, first), joined_to.get(second, second)
        if -disagreement > _MIN_AGREEMENT and views[first].isdisjoint(views[second]):
            joined_to[second] = first
            rows[first] += rows[second]
            views[first] |= views.pop(second)
    return [np.array(sorted(rows[seed])) for seed in views]
