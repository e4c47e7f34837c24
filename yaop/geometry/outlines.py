"""Projecting an outline on the ground into a picture, where it becomes a box and the outline of what is visible."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import sqrt

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.geometry.box_casting import box_lattices
from yaop.geometry.frame import LocalFrame
from yaop.geometry.mending import areas_of
from yaop.geometry.sampling import Box, sampled_region
from yaop.geometry.sight import Sight
from yaop.geometry.surface import Surface

_BORDER_POINTS = 33
"""Where the picture cuts an outline, this many points along each of its edges are tested against the outline."""
_CELLS_ACROSS = 64
"""A visible outline is found on a grid of this many cells along its longer side, each from 0.25 to 1 pixel wide."""
_PRECISION_PX = 0.1
"""Projected boxes and outlines are rounded to this, so that every machine stores the same numbers."""


@dataclass(frozen=True, eq=False)
class Draped:
    """An outline laid on the terrain, as points that any number of views can project."""

    outline: BaseGeometry
    frame: LocalFrame
    points: Floats
    """N by 3 points in `frame`: first a lattice over the inside, and then the edge.

    Up is NaN where there is no data.
    """
    patches: Floats
    """For each inside point, the ground's upward normal. Its length is the area of ground that the point stands for."""


@dataclass(frozen=True)
class Appearance:
    """What a view shows of an outline."""

    box: Box
    visible: float
    """The fraction of the outline's area that is in the frame and not hidden."""
    area_px: float
    """The area that the visible part covers in the picture."""
    edge_px: Floats = field(compare=False, repr=False)
    """The pixel positions of the visible points on the outline's edge."""


def drape(surface: Surface, outline: BaseGeometry, samples: int = 2500) -> Draped:
    """Lay a polygon, in degrees, on the terrain, with about `samples` points inside it."""
    centre = shapely.point_on_surface(shapely.envelope(outline))
    frame = LocalFrame(centre.x, centre.y)
    flat = frame.in_metres(outline)
    west, south, east, north = flat.bounds
    step = max(sqrt(flat.area / samples), sqrt((east - west) * (north - south) / samples) / 8, flat.length / 1e5, 1e-3)
    x, y = np.meshgrid(np.arange(west + step / 2, east, step), np.arange(south + step / 2, north, step))
    inside = np.stack([x, y], -1)[shapely.contains_xy(flat, x, y)]
    if not len(inside):
        inside = shapely.get_coordinates(shapely.point_on_surface(flat))
    edge = shapely.get_coordinates(shapely.segmentize(flat, max(step / 4, flat.length / samples)))
    around = [inside + np.array(shift) * step / 2 for shift in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    lon, lat = frame.offset(*np.concatenate([*around, inside, edge]).T)
    heights = surface.heights(lon, lat, cell_m=step / 8)
    beside = 4 * len(inside)
    to_east, to_west, to_north, to_south = heights[:beside].reshape(4, -1)
    normals = np.column_stack([(to_west - to_east) / step, (to_south - to_north) / step, np.ones(len(inside))])
    points = frame.to_local(lon[beside:], lat[beside:], heights[beside:])
    return Draped(outline, frame, points, np.nan_to_num(normals) * flat.area / len(inside))


def appearance(sight: Sight, draped: Draped, shown: Callable[[Floats], Bools] | None = None) -> Appearance | None:
    """Return what a view shows of an outline, or None if it shows nothing.

    `shown` is a test of pixel positions. It rules out those where the picture has no imagery.
    """
    camera, count = sight.camera, len(draped.patches)
    local = camera.frame.from_frame(draped.frame, draped.points)
    pixels, depths = camera.project_local(local)
    seen = sight.sees_local(local)
    if shown:
        seen[seen] = shown(pixels[seen])
    if not seen.any():
        return None
    reached = pixels[seen]
    if not camera.in_frame(pixels[np.isfinite(depths)]).all():
        # If the picture's edge cuts the outline, the box must reach that edge and not stop at the last point inside.
        border = _border(camera.view.width_px, camera.view.height_px)
        border = border[shapely.contains_xy(draped.outline, *sight.to_ground(border)[:2])]
        reached = np.concatenate([reached, border[shown(border)] if shown else border])
    inner = seen[:count]
    facing = np.einsum("ij,ij->i", draped.patches[inner], camera.eye - local[:count][inner])
    area_px = camera.focal_px**2 * (np.maximum(facing, 0) / depths[:count][inner] ** 3).sum()
    x, y = reached.T
    box = float(x.min()), float(y.min()), float(x.max()), float(y.max())
    return Appearance(box, float(inner.mean()), float(area_px), pixels[count:][seen[count:]])


def rounded_box(box: Box) -> Box:
    """Return a projected box as it is stored."""
    x1, y1, x2, y2 = (round(corner, 1) for corner in box)
    return x1, y1, x2, y2


def rounded_outline(outline_px: BaseGeometry) -> BaseGeometry | None:
    """Return a projected outline as it is stored, or None if it has no area."""
    rounded = areas_of(shapely.set_precision(outline_px, _PRECISION_PX))
    return rounded if rounded.area else None


def visible_outline(
    sight: Sight, outline: BaseGeometry, seen: Appearance, shown: Callable[[Floats], Bools] | None = None
) -> BaseGeometry | None:
    """Return the part of an appearance's box whose rays meet the ground inside the outline, or None if none do.

    Rays find the true silhouette where a ridge hides a part, which projecting the outline's corners would not.
    """
    x1, y1, x2, y2 = box = rounded_box(seen.box)
    if x1 == x2 or y1 == y2:
        return None
    # A prepared geometry must not be shared between threads, so each call has its own.
    ground = shapely.from_wkb(outline.wkb)
    shapely.prepare(ground)

    def inside(pixels: Floats) -> Bools:
        lon, lat, _ = sight.camera.unproject(pixels, sight.rough_depths(pixels))
        found = np.asarray(shapely.contains_xy(ground, lon, lat))
        if shown:
            found[found] = shown(pixels[found])
        return found

    cell_px = min(max(max(x2 - x1, y2 - y1) / _CELLS_ACROSS, 0.25), 1.0)
    return rounded_outline(sampled_region(inside, box, cell_px, seen.edge_px))


def _border(width_px: int, height_px: int) -> Floats:
    (lattice,) = box_lattices(np.array([[0.0, 0.0, width_px, height_px]]), _BORDER_POINTS)
    return np.concatenate([lattice[0], lattice[-1], lattice[:, 0], lattice[:, -1]])
