"""Matching a survey's findings to the known landslides of an inventory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.special import betaincinv
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Ints
from yaop.geometry.box_math import iou
from yaop.geometry.ground_area import area_m2
from yaop.metrics.bootstrap import Interval
from yaop.metrics.box_pairs import Pairs
from yaop.metrics.matcher import match
from yaop.metrics.precision_recall import Counts

MATCH_IOU = 0.5
"""A finding matches a site if their bounding boxes have this IoU, the usual threshold for detectors."""


@dataclass(frozen=True)
class MatchScores(Counts):
    """The scores of findings that were matched one to one with mapped landslides."""

    false_alarms_per_km2: float
    intervals: dict[str, Interval]
    """Jeffreys' 95% intervals of precision and recall. They assume that landslides are independent."""


@dataclass(frozen=True, eq=False)
class InventoryMatches:
    """`hit` and `false_alarm` are per finding, and `missed` is per site. Outside the scored ground, all are false."""

    hit: Bools
    false_alarm: Bools
    missed: Bools


def _interval(right: int, wrong: int) -> Interval:
    low, high = betaincinv(right + 0.5, wrong + 0.5, [0.025, 0.975]).tolist()
    return low if right else 0.0, high if wrong else 1.0


def _inside(ground: BaseGeometry, shapes: np.ndarray) -> Bools:
    return np.asarray(shapely.intersects(ground, shapely.centroid(shapes)), bool)


class InventoryMatcher:
    """Scores findings against sites on the mapped ground. Outlines are in degrees, and are placed by their centroids.

    `counted` marks the sites that are scored, and `seen` those that are not because the model was trained there.
    `learnt` marks every site that touches the model's ground.
    """

    def __init__(self, sites: Sequence[BaseGeometry], mapped: BaseGeometry, seen: BaseGeometry | None = None) -> None:
        """`seen` is the model's training and validation ground. It is left out, with every site that touches it."""
        self.sites, self.mapped = np.array(sites, object), mapped if seen is None else mapped - seen
        self.area_km2 = area_m2(self.mapped) / 1e6
        self.seen_km2 = max(area_m2(mapped) / 1e6 - self.area_km2, 0.0)
        shapely.prepare([mapped, self.mapped, seen])
        inside, self.learnt = _inside(mapped, self.sites), np.asarray(shapely.intersects(seen, self.sites), bool)
        self.counted, self.seen, self._tree = inside & ~self.learnt, inside & self.learnt, shapely.STRtree(self.sites)

    def _pairs(self, found: np.ndarray, any_overlap: bool) -> Pairs:
        finding, site = self._tree.query(found, "intersects" if any_overlap else None)
        overlap = iou(shapely.bounds(found[finding]), shapely.bounds(self.sites[site]))
        # A site that is a point has no bounding box, so it matches any outline that contains it.
        holds_point = (shapely.area(self.sites[site]) == 0) & shapely.intersects(found[finding], self.sites[site])
        overlap[holds_point] = MATCH_IOU
        return Pairs(finding.astype(np.int64), site.astype(np.int64), overlap)

    def match(self, outlines: Sequence[BaseGeometry], *, any_overlap: bool = False) -> InventoryMatches:
        """Match outlines, sorted by falling confidence, at `MATCH_IOU`. With `any_overlap`, touching is enough."""
        found = np.array(outlines, object)
        pairs, least = self._pairs(found, any_overlap), np.array([0 if any_overlap else MATCH_IOU], np.float64)
        contenders, first_pair = np.unique(pairs.box, return_index=True)
        ignored: Ints = (~self.counted).astype(np.int64)
        matches = match(first_pair, pairs, pairs.label, least, 1, ignored, np.zeros(len(ignored), bool))
        hit, false_alarm, missed = np.zeros(len(found), bool), _inside(self.mapped, found), self.counted.copy()
        hit[contenders] = matches.hit > 0
        false_alarm[contenders] &= (matches.hit | matches.ignored) == 0
        missed[matches.label[matches.label >= 0]] = False
        return InventoryMatches(hit, false_alarm, missed)

    def scores(self, matches: InventoryMatches) -> MatchScores:
        """Count the matches, and compute precision, recall and F1."""
        tp, fp, fn = (int(mask.sum()) for mask in (matches.hit, matches.false_alarm, matches.missed))
        intervals = {"precision": _interval(tp, fp), "recall": _interval(tp, fn)}
        return MatchScores(**vars(Counts.of(tp, fp, fn)), false_alarms_per_km2=fp / self.area_km2, intervals=intervals)
