"""All the views and boxes of a survey, and the tests of whether a view sees a point and a box contains it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import cos, hypot, radians

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats, Ints
from yaop.geometry.frame import LocalFrame
from yaop.geometry.sight import Sight
from yaop.geometry.surface import Surface
from yaop.records.boxes import Boxes
from yaop.records.rows import View
from yaop.survey.box_casts import Casts, max_depth_m

SIDE = 24
"""A patch has this many points along each side, so an outline is accurate to about 5% of a landslide's size."""
_FRACTIONS = (np.arange(SIDE) - 0.5) / (SIDE - 2)
"""The positions of a patch's points as fractions of its bounds. The first and last lie just outside them."""
DEGREE_M = 111_200
"""The approximate length of a degree of latitude."""
_FAR_SIDES = np.array([-1e6, -1e6, 1e6, 1e6])
"""Pixel positions far outside any image. They replace the sides of a box that touch the image's edge."""
_FRAME = LocalFrame(0, 0)
"""The coordinate frame of all patches. Its origin does not matter, because conversions are exact at any distance."""


@dataclass(frozen=True, eq=False)
class Patch:
    """A square lattice of points on the ground, stored row by row from the south-west."""

    lon: Floats
    lat: Floats
    points: Floats
    """The points in `_FRAME`. They are NaN where the terrain has no data."""
    step_m: float
    """The diagonal of one cell."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A suspected landslide after fusion. Its outline is in degrees."""

    outline: BaseGeometry
    confidence: float
    best: int
    """The row of the detection that shows it best."""
    seen_in: Ints
    """The views that found it."""
    views_able: int
    """The number of views that could have seen it."""


class Evidence:
    """The surveyed views, their `ground_bounds`, and the boxes found in them, as `cast_boxes` returns them."""

    def __init__(self, surface: Surface, views: Sequence[View], bounds: Floats, boxes: Boxes, casts: Casts) -> None:
        self.surface, self.views, self.bounds, self.boxes, self.casts = surface, views, bounds, boxes, casts
        self.sight = lru_cache(256)(lambda view: Sight.of(surface, views[view]))
        self._tree = shapely.STRtree(np.asarray(shapely.box(*bounds.T)))

    def only(self, chosen: Bools) -> "Evidence":
        """Return the evidence from the chosen views alone."""
        kept = chosen[self.boxes.image_id]
        boxes = replace(self.boxes, image_id=np.cumsum(chosen)[self.boxes.image_id] - 1)[kept]
        views = [self.views[index] for index in np.flatnonzero(chosen).tolist()]
        return Evidence(self.surface, views, self.bounds[chosen], boxes, self.casts[kept])

    def most_confident(self, rows: Ints) -> Ints:
        """Return those of these boxes whose confidence is at least half of the highest."""
        scores = self.boxes.score[rows]
        return np.asarray(rows[scores >= scores.max() / 2])

    def extent(self, rows: Ints) -> Floats:
        """Return the west, south, east and north of these boxes together."""
        envelopes = self.casts["envelope"][rows]
        return np.concatenate([envelopes[:, :2].min(axis=0), envelopes[:, 2:].max(axis=0)])

    def ground_points(self, lon: Floats, lat: Floats) -> Floats:
        """Return points on the terrain as `project` takes them. They are NaN where the terrain has no data."""
        return _FRAME.to_local(lon, lat, self.surface.heights(lon, lat) if self.surface.has_relief else 0.0)

    def views_of(self, bounds: Floats) -> Ints:
        """Return the views whose ground overlaps these bounds."""
        return np.sort(self._tree.query(shapely.box(*bounds.tolist())))

    def patch(self, bounds: Floats) -> Patch:
        """Return a patch that reaches half a step beyond these bounds."""
        lon, lat = (bounds[:2] + _FRACTIONS[:, None] * (bounds[2:] - bounds[:2])).T
        step_m = DEGREE_M * hypot((lon[1] - lon[0]) * cos(radians(lat[0])), lat[1] - lat[0])
        return Patch(lon, lat, self.ground_points(lon, lat[:, None]).reshape(-1, 3), step_m)

    def project(self, view: int, points: Floats) -> tuple[Floats, Floats, Bools]:
        """Return the pixel positions and depths of points in a view, and which of the points it sees."""
        sight = self.sight(view)
        local = sight.camera.frame.from_frame(_FRAME, points)
        pixels, depths = sight.camera.project_local(local)
        seen = sight.camera.in_frame(pixels) & (depths < max_depth_m(sight))
        if self.surface.has_relief and seen.any():
            seen[seen] = sight.sees_local(local[seen])
        return pixels, depths, seen

    def margins_m(self, row: int, patch: Patch) -> Floats:
        """Return how far inside a box each point is: negative if outside, and NaN if hidden or beyond a ridge."""
        cast, view = self.casts[row], int(self.boxes.image_id[row])
        pixels, depths, seen = self.project(view, patch.points)
        x1, y1, x2, y2 = np.where(cast["at_edge"], _FAR_SIDES, self.boxes.xyxy[row]).tolist()
        (x, y), (near, far) = pixels.T, cast["depths_m"]
        inside = np.minimum(np.minimum(x - x1, x2 - x), np.minimum(y - y1, y2 - y))
        inside *= depths / self.sight(view).camera.focal_px
        return np.where(seen & ((inside < 0) | ((depths > near) & (depths < far))), inside, np.nan)

    def visible_fractions(self, bounds: Floats, points: Floats) -> Iterator[tuple[int, float]]:
        """Yield each view that overlaps these bounds, nearest first, with the fraction of the points that it sees."""
        views = self.views_of(bounds)
        apart = np.abs(self.bounds[views] - bounds).max(axis=1)
        for view in views[np.argsort(apart, kind="stable")].tolist():
            yield view, np.count_nonzero(self.project(view, points)[2]) / len(points)
