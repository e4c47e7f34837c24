"""How well a survey's findings cover the area of an inventory's outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import sqrt

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Ints
from yaop.capture.grids import metres_per_degree
from yaop.geometry.mending import areas_of
from yaop.metrics.area_figures import AreaFigures, AreaGains, area_rates
from yaop.metrics.bootstrap import Interval, intervals
from yaop.metrics.precision_recall import ratio
from yaop.metrics.resampling import resampled_areas
from yaop.metrics.weighted_ap import Weights
from yaop.records.outline_column import Objects
from yaop.survey.evidence import Candidate
from yaop.survey.inventory_matching import InventoryMatcher

_BLOCKS = 36
"""The scored ground is divided into about this many squares, which are resampled for the intervals."""


@dataclass(frozen=True)
class AreaScores(AreaFigures):
    """The area figures of a map."""

    ratio: float
    """The area of the findings divided by that of the mapped landslides."""


@dataclass(frozen=True)
class AreaAssessment:
    """The area figures, with their 95% intervals."""

    scores: AreaScores
    intervals: dict[str, Interval]
    best_min_score: float | None
    """The threshold with the best area IoU."""

    @property
    def rows(self) -> list[list[str]]:
        """The figures as a table, whose first row is the header."""
        figures = (
            f"{getattr(self.scores, key):.2f} ({low:.2f}–{high:.2f})" for key, (low, high) in self.intervals.items()
        )
        return [["Area IoU", "Area precision", "Area recall", "Area F1", "Found area over mapped area"], list(figures)]


def _rates(tp: Floats, fp: Floats, fn: Floats) -> dict[str, Floats]:
    """The bootstrap takes figures from 0 to 1, so `share` stands for the ratio, which is share / (1 - share)."""
    return area_rates(tp, fp, fn) | {"share": ratio(tp + fp, 2 * tp + fp + fn)}


class _BlockResampler:
    """The area figures under new weights for the blocks. `areas` has those found, false and missed in each block."""

    classes = 1

    def __init__(self, areas: Floats) -> None:
        self._areas, self.exact = areas, {name: float(rate) for name, rate in _rates(*areas.sum(axis=1)).items()}

    def figures(self, weights: Weights, right: Floats, wrong: Floats) -> dict[str, Floats]:
        return _rates(*resampled_areas(self._areas, weights, right, wrong))


def _blocks(ground: BaseGeometry, side: float) -> Objects:
    """Cut the ground into squares. It must be in metres."""
    cells = set[tuple[int, int]]()
    for west, south, east, north in (shapely.bounds(shapely.get_parts(ground)) // side).astype(int).tolist():
        cells.update(product(range(west, east + 1), range(south, north + 1)))
    corners = np.array(sorted(cells)) * side
    blocks = shapely.intersection(shapely.box(*corners.T, *(corners + side).T), ground)
    return np.array([areas_of(block) for block in blocks if block.area], object)


def _cut(shapes: Objects, by: Objects) -> tuple[Objects, Ints, Ints]:
    """Return the parts that some shapes share with others, and the index of each part's shape among both."""
    first, second = shapely.STRtree(by).query(shapes, "intersects")
    shapely.prepare(by)
    parts, crossing = shapes[first], ~shapely.covers(by[second], shapes[first])
    parts[crossing] = [areas_of(part) for part in shapely.intersection(parts[crossing], by[second[crossing]])]
    return parts, first, second


def _new_ground(shapes: Objects) -> Objects:
    """Return each shape without what earlier ones cover, so that their areas add up to that of their union."""
    later, earlier = shapely.STRtree(shapes).query(shapes, "intersects")
    new = shapes.copy()
    for one, other in zip(later[later > earlier], earlier[later > earlier], strict=True):
        new[one] = areas_of(new[one] - shapes[other])
    return new


def assess_area(matcher: InventoryMatcher, found: Sequence[Candidate], min_score: float) -> AreaAssessment | None:
    """Score candidates, sorted by falling confidence, by area. Return None if no mapped outline lies on the ground.

    A finding that holds a site with no outline is left out, and so is the ground of a site that the model learnt from.
    """
    corner, scale = matcher.mapped.bounds[:2], metres_per_degree(matcher.mapped)

    def in_metres(shapes: Objects | list[BaseGeometry]) -> Objects:
        flat = shapely.transform(np.array(shapes, object), lambda degrees: (degrees - corner) * scale)
        return np.asarray(shapely.make_valid(flat, method="structure"))

    sites, outlines = in_metres(matcher.sites), in_metres([each.outline for each in found])
    has_area = shapely.area(sites) > 0
    ground = in_metres([matcher.mapped])[0] - shapely.union_all(sites[matcher.learnt & has_area])
    if not ground.area:
        return None
    outlines[shapely.STRtree(outlines).query(sites[~has_area], "intersects")[1]] = shapely.Polygon()
    blocks = _blocks(ground, sqrt(ground.area / _BLOCKS))
    true, _, true_block = _cut(_new_ground(sites[has_area]), blocks)
    if not (true_m2 := np.bincount(true_block, shapely.area(true), len(blocks))).any():
        return None
    parts, finding, block = _cut(_new_ground(outlines), blocks)
    right, part, _ = _cut(parts, true)
    tp_m2 = np.bincount(part, shapely.area(right), len(parts))
    # The figures count pixels. Here a pixel is a square centimetre.
    tp, fp, truth = (np.rint(m2 * 1e4).astype(np.int64) for m2 in (tp_m2, shapely.area(parts) - tp_m2, true_m2))
    gains = AreaGains(np.array([each.confidence for each in found])[finding], block, tp, fp.clip(0), truth)
    by_name = intervals(_BlockResampler(gains.by_image(0).clip(0)), len(blocks))
    low, high = (share / max(1 - share, 1e-6) for share in by_name.pop("share"))
    scores = AreaScores(**vars(gains.figures(0)), ratio=float((tp.sum() + fp.sum()) / truth.sum()))
    # Nothing is known about findings below the survey's threshold, so a lower one is never recommended.
    best = gains.best_min_score()
    return AreaAssessment(scores, by_name | {"ratio": (low, high)}, best and max(best, min_score))
