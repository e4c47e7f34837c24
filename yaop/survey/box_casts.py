"""Casting a view's boxes and outlines onto the terrain."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from yaop.arrays import Floats
from yaop.geometry.box_casting import box_lattices, ground_outlines, ground_under
from yaop.geometry.sight import Sight
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

CAST = np.dtype(
    [
        ("at_edge", "?", 4),  # Which sides of the box touch the image's edge. The landslide may continue beyond them.
        ("depths_m", "<f8", 2),  # The nearest and farthest depth of the ground in the box.
        ("envelope", "<f8", 4),  # The west, south, east and north of that ground.
        ("corners", "<f8", 4),  # The same for two opposite corners only, which is how the OMV-HDL paper casts a box.
    ]
)
Casts = NDArray[Any]
"""An array of `CAST`, which says where on the ground each row of some `Boxes` lies."""

_MAX_DEPTH_IN_RANGES = 2.0
"""Ground farther away than this many times the view's range has too few pixels, so nearer views must cover it."""
_EDGE_FRACTION = 0.01
"""A side of a box touches the image's edge if it is within this fraction of the image's size."""
_DEPTH_MARGIN = 0.1
"""A box's depths are widened by this fraction of its diagonal, to include the ground between the rays."""
_RAYS_PER_SIDE = 17
"""The rays along each side of a box on terrain. On level ground, the four corners are enough."""


def _bounds(lon: Floats, lat: Floats) -> Floats:
    """Return the west, south, east and north of each lattice of points, ignoring NaN."""
    return np.stack([end.reduce(axis, (-2, -1)) for end in (np.fmin, np.fmax) for axis in (lon, lat)], -1)


def max_depth_m(sight: Sight) -> float:
    """Return the greatest depth at which a view's ground is used."""
    return _MAX_DEPTH_IN_RANGES * sight.camera.view.range_m


def ground_bounds(sight: Sight) -> Floats:
    """Return the west, south, east and north of the ground that a view shows, up to `max_depth_m`."""
    view = sight.camera.view
    pixels = box_lattices(np.array([[0.0, 0.0, view.width_px, view.height_px]]), 9)[0]
    return _bounds(*sight.camera.unproject(pixels, np.fmin(sight.rough_depths(pixels), max_depth_m(sight)))[:2])


def cast_boxes(sight: Sight, boxes: Boxes, view_index: int) -> tuple[Boxes, Casts]:
    """Return the boxes that show ground within `max_depth_m`, with `view_index` as their image id, and their casts.

    If a box crosses a ridge line, only the side that fills most of it is cast. The boxes that are
    returned are still in pixels, but their outlines are in degrees.
    """
    casts, camera, xyxy = np.zeros(len(boxes), CAST), sight.camera, boxes.xyxy
    if not len(boxes):
        return boxes, casts
    ground = ground_under(sight, xyxy, _RAYS_PER_SIDE if sight.surface.has_relief else 2, rough=True)
    lon, lat, depths = np.where(ground.on_main_slope, [ground.lon, ground.lat, ground.depth_m], np.nan)
    near, far = np.fmin.reduce(depths, (1, 2)), np.fmax.reduce(depths, (1, 2))
    margin = _DEPTH_MARGIN * np.hypot(*(xyxy[:, 2:] - xyxy[:, :2]).T) * far / camera.focal_px
    size, diagonal = np.array([camera.view.width_px, camera.view.height_px]), np.s_[:, [[0, -1]], [[0, -1]]]
    casts["at_edge"] = np.hstack([xyxy[:, :2] <= _EDGE_FRACTION * size, xyxy[:, 2:] >= (1 - _EDGE_FRACTION) * size])
    casts["depths_m"] = np.column_stack([near - margin, far + margin])
    casts["envelope"] = envelope = _bounds(lon, lat)
    casts["corners"] = _bounds(ground.lon[diagonal], ground.lat[diagonal])
    if (outlined := boxes.has_outline).any():
        shapes = np.full(len(boxes), None)
        shapes[outlined] = ground_outlines(sight, boxes[outlined].shapes.tolist())
        envelope[outlined], boxes = shapely.bounds(shapes[outlined]), replace(boxes, outline=Outlines.of_shapes(shapes))
        casts["envelope"] = envelope
    kept = (near < max_depth_m(sight)) & (envelope[:, 2:] > envelope[:, :2]).all(axis=1)
    return replace(boxes, image_id=np.full(len(boxes), view_index))[kept], casts[kept]


def join_casts(parts: list[tuple[Boxes, Casts]]) -> tuple[Boxes, Casts]:
    """Join any number of results of `cast_boxes`, in order."""
    return Boxes.join([boxes for boxes, _ in parts]), np.concatenate([np.empty(0, CAST), *(each for _, each in parts)])
