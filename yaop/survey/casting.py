"""A view's boxes, cast onto the terrain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from yaop.arrays import Floats
from yaop.geometry.outlines import main_stretch
from yaop.geometry.sight import Sight
from yaop.records.boxes import Boxes

REACH_RANGES = 2.0
"""Ground beyond this many times a view's range is too coarse in it to count, and is left to nearer views."""
SIGHTING = np.dtype(
    [
        ("view", "<i8"),
        ("box", "<f8", 4),
        ("score", "<f8"),
        ("category", "<i8"),
        ("open", "?", 4),  # The sides of the box that lie on the frame's edge, beyond which the landslide may go on.
        ("depths_m", "<f8", 2),  # Between these lies the ground that the box is about.
        ("envelope", "<f8", 4),  # Of that ground: west, south, east and north.
        ("corners", "<f8", 4),  # The bounds of two opposite corners alone, as the paper casts them.
    ]
)
Sightings = NDArray[Any]
"""Boxes on the ground, as an array of `SIGHTING`."""

_EDGE = 0.01
_DEPTH_SLACK = 0.1
"""Of a box's size, for the ground between the rays."""


def _lattices(xyxy: Floats, side: int) -> Floats:
    """For each box, `side` by `side` pixel positions."""
    steps = np.linspace(0, 1, side)
    shares = np.stack(np.broadcast_arrays(steps, steps[:, None]), -1)
    return np.asarray(xyxy[:, None, None, :2] + shares * (xyxy[:, 2:] - xyxy[:, :2])[:, None, None])


def _bounds(lon: Floats, lat: Floats) -> Floats:
    """Of each lattice of points, leaving out NaN."""
    return np.stack([end.reduce(axis, (-2, -1)) for end in (np.fmin, np.fmax) for axis in (lon, lat)], -1)


def reach_m(sight: Sight) -> float:
    """The greatest depth at which ground counts."""
    return REACH_RANGES * sight.camera.view.range_m


def ground_bounds(sight: Sight) -> Floats:
    """West, south, east and north of the ground that counts in a view."""
    view = sight.camera.view
    pixels = _lattices(np.array([[0.0, 0.0, view.width_px, view.height_px]]), 9)[0]
    return _bounds(*sight.camera.unproject(pixels, np.fmin(sight.rough_depths(pixels), reach_m(sight)))[:2])


def cast_boxes(sight: Sight, boxes: Boxes, view_number: int) -> Sightings:
    """Those boxes that show ground within reach. Of a box across a ridge line, only the main side is kept."""
    found, camera = np.zeros(len(boxes), SIGHTING), sight.camera
    if not len(boxes):
        return found
    pixels = _lattices(boxes.xyxy, 17 if sight.surface.has_relief else 2)
    depths = sight.rough_depths(pixels)
    lon, lat, _ = camera.unproject(pixels, depths)
    diagonal = np.s_[:, [[0, -1]], [[0, -1]]]
    found["corners"] = _bounds(lon[diagonal], lat[diagonal])
    if sight.surface.has_relief:
        beyond = ~np.array([main_stretch(sight, *each) for each in zip(boxes.xyxy.tolist(), depths, strict=True)])
        depths[beyond] = lon[beyond] = lat[beyond] = np.nan
    near, far = np.fmin.reduce(depths, (1, 2)), np.fmax.reduce(depths, (1, 2))
    slack = _DEPTH_SLACK * np.hypot(*(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).T) * far / camera.focal_px
    size = np.array([camera.view.width_px, camera.view.height_px])
    found["view"], found["box"], found["score"] = view_number, boxes.xyxy, boxes.score
    found["category"], found["envelope"] = boxes.category_id, _bounds(lon, lat)
    found["open"] = np.hstack([boxes.xyxy[:, :2] <= _EDGE * size, boxes.xyxy[:, 2:] >= (1 - _EDGE) * size])
    found["depths_m"] = np.column_stack([near - slack, far + slack])
    has_area = (found["envelope"][:, 2:] > found["envelope"][:, :2]).all(axis=1)
    return found.compress((near < reach_m(sight)) & has_area)
