"""The heading and tilt from which a site shows best."""

from functools import cache
from itertools import product

import numpy as np
from msgspec.structs import replace

from yaop.arrays import Floats
from yaop.capture.settings import ORTHO, Settings
from yaop.geometry.camera import Camera
from yaop.geometry.outlines import Draped, appearance
from yaop.geometry.sight import Sight
from yaop.geometry.surface import Surface
from yaop.records.rows import View

MIN_TILT, MAX_TILT = 15, 60
"""Any steeper and the view repeats its orthophoto twin; any flatter and a frame of 60° takes in the horizon."""

_ATTITUDES = tuple(product(range(0, 360, 10), range(MIN_TILT, MAX_TILT + 1, 5)))
_NEAR_ENOUGH = 1.005
_LEVEL_DEG = 0.5


def merit(sight: Sight, draped: Draped) -> float:
    """The pixels that the site covers, times the share of it that is in sight: large, and little hidden."""
    seen = None if sight.underground else appearance(sight, draped)
    return seen.area_px * seen.visible if seen else 0.0


@cache
def _towards_eyes() -> Floats:
    """The unit vector from the target to the camera, for each attitude."""
    (view,) = Settings().views("", "", 0, 0, [ORTHO])
    return np.array([Camera.at(replace(view, heading=h, tilt=t, range_m=1), 0).eye for h, t in _ATTITUDES])


def _ceilings(camera: Camera, draped: Draped) -> Floats:
    """Each attitude's merit if nothing were hidden or out of the frame, which its true merit cannot exceed."""
    points = camera.frame.from_frame(draped.frame, draped.points[: len(draped.patches)])
    known = np.isfinite(points).all(axis=1)
    points, patches, range_m = points[known], draped.patches[known], camera.view.range_m
    depths = np.maximum(range_m - _towards_eyes() @ points.T, 1e-3)
    facing = range_m * _towards_eyes() @ patches.T - (patches * points).sum(axis=1)
    areas_px = camera.focal_px**2 * (np.maximum(facing, 0) / (depths * depths * depths)).sum(axis=1)
    return np.asarray(areas_px * known.mean())


def best_attitude(surface: Surface, view: View, draped: Draped) -> tuple[float, float]:
    """The heading and tilt of most merit for a view of an outline, which must state its `elevation_m`.

    Rays are cast for the most promising attitudes first, and only while one of the rest could still win.
    """
    ceilings = _ceilings(Sight.of(surface, view).camera, draped)
    order = np.argsort(-ceilings, kind="stable")
    best, most = _ATTITUDES[order[0]], 0.0
    for index in order:
        if ceilings[index] <= most * _NEAR_ENOUGH:
            break
        heading, tilt = _ATTITUDES[index]
        if (found := merit(Sight.of(surface, replace(view, heading=heading, tilt=tilt)), draped)) > most:
            best, most = (heading, tilt), found
    return best


def facing_attitude(surface: Surface, view: View, radius_m: float) -> tuple[float, float]:
    """The heading and tilt that look squarely at the slope around the target, or from higher if that is blocked."""
    slope, aspect = surface.slope_aspect(view.lon, view.lat, max(radius_m, 1.5 * surface.grid.cell_m)) or (0, 0)
    heading = round(aspect + 180) % 360 if slope > _LEVEL_DEG else 0
    for tilt in range(min(round(slope), MAX_TILT), MIN_TILT, -5):
        sight = Sight.of(surface, replace(view, heading=heading, tilt=tilt))
        if not sight.underground and sight.sees([view.lon], [view.lat]).all():
            return heading, tilt
    return heading, MIN_TILT
