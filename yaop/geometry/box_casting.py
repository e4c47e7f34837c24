"""Casting boxes and outlines from a picture onto the terrain, for labelling, QA and surveys alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.geometry.mending import areas_of
from yaop.geometry.sampling import Box
from yaop.geometry.sight import Sight

_OUTLINE_RAYS = 33
"""Where an outline meets a ridge or the sky, this many rays along each side of its box find its main slope."""
_GRAZING_RATIO = 12.0
"""Where depth changes this many times faster than the distance between two rays, a ridge is taken to lie between."""


def box_lattices(xyxy: Floats, side: int) -> Floats:
    """Return an N by `side` by `side` by 2 array of evenly spaced pixel positions over each of N boxes."""
    x, y = (np.linspace(xyxy[:, axis], xyxy[:, axis + 2], side, axis=1) for axis in (0, 1))
    return np.stack(np.broadcast_arrays(x[:, None], y[..., None]), -1)


def _distance_from_middle(side: int) -> Floats:
    return np.asarray(np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]))


def _largest_step_m(sight: Sight, size_px: Floats | float, side: int, depths: Floats) -> Floats:
    """Return how much the depth may change on unbroken ground, between two rays of a lattice over a box this large."""
    return np.asarray(_GRAZING_RATIO * (np.maximum(size_px, side) / (side - 1) * depths / sight.camera.focal_px))


def _main_slope(sight: Sight, box: Floats, depths: Floats, weights: Floats) -> Bools:
    """Return the rays that hit the piece of unbroken ground whose rays have the greatest weight."""
    import cv2

    side = len(depths)
    # This grid is twice as fine as the lattice, so that each link between two rays has a cell of its own.
    joined = np.zeros((2 * side - 1,) * 2, np.uint8)
    joined[::2, ::2] = np.isfinite(depths)
    step_m = _largest_step_m(sight, np.max(box[2:] - box[:2]), side, depths)
    joined[1::2, ::2] = np.abs(np.diff(depths, axis=0)) < step_m[1:]
    joined[::2, 1::2] = np.abs(np.diff(depths, axis=1)) < step_m[:, 1:]
    pieces = cv2.connectedComponents(joined, connectivity=4)[1][::2, ::2]
    votes = np.bincount(pieces.ravel(), weights.ravel())[1:]
    return np.asarray(pieces == (votes.argmax() + 1 if len(votes) else -1))


@dataclass(frozen=True, eq=False)
class BoxGround:
    """The ground under a square lattice of rays through each of N boxes. Every array is N by side by side."""

    lon: Floats
    lat: Floats
    depth_m: Floats
    """These three are NaN where a ray meets no ground."""
    on_main_slope: Bools
    """A box on a ridge also takes in the valley behind it. This is true only for the ground that fills most of it."""


def ground_under(sight: Sight, xyxy: Floats, side: int, *, rough: bool = False) -> BoxGround:
    """Cast `side` by `side` rays through each box. `rough` is quicker, and uses terrain cells as wide as a pixel."""
    pixels = box_lattices(xyxy, side)
    depths = sight.rough_depths(pixels) if rough else sight.depths(pixels)
    main = np.isfinite(depths)
    if sight.surface.has_relief:
        for row, box in enumerate(xyxy):
            main[row] = _main_slope(sight, box, depths[row], 1.5 - _distance_from_middle(side))
    return BoxGround(*sight.camera.unproject(pixels, depths)[:2], depths, main)


def ellipse_in(box: Box) -> BaseGeometry:
    """Return the ellipse inside a box. It is closer to a landslide's shape than the box is."""
    middle, radii = np.add(box[2:], box[:2]) / 2, np.subtract(box[2:], box[:2]) / 2
    return shapely.transform(shapely.Point(0, 0).buffer(1), lambda unit: middle + unit * radii)


def _onto_main_slope(sight: Sight, part: BaseGeometry, pixels: Floats, depths: Floats) -> tuple[Floats, Floats]:
    """Return the points of a polygon's edge and their depths, with those off its main slope moved to the nearest on it.

    The depths are NaN if the polygon shows no ground.
    """
    box = np.array(part.bounds)
    (lattice,) = box_lattices(box[None], _OUTLINE_RAYS)
    lattice_depths, size_px = sight.rough_depths(lattice), np.max(box[2:] - box[:2])
    inside = shapely.intersects_xy(part, lattice[..., 0], lattice[..., 1])
    main = _main_slope(sight, box, lattice_depths, inside.astype(np.float64))
    if not (main & inside).any():
        return pixels, np.full_like(depths, np.nan)

    def nearest(points: Floats, rays: Bools) -> tuple[Floats, Floats]:
        index = shapely.STRtree(shapely.points(lattice[rays])).nearest(shapely.points(points))
        return lattice[rays][index], lattice_depths[rays][index]

    ray_pixels, ray_depths = nearest(pixels, main)
    beside = np.hypot(*(pixels - ray_pixels).T) <= 1.5 * size_px / (_OUTLINE_RAYS - 1)
    off = ~(beside & (np.abs(depths - ray_depths) < _largest_step_m(sight, size_px, _OUTLINE_RAYS, ray_depths)))
    pixels, depths = pixels.copy(), depths.copy()
    pixels[off], depths[off] = nearest(pixels[off], main & inside)
    return pixels, depths


def ground_outlines(sight: Sight, outlines_px: Sequence[BaseGeometry]) -> list[BaseGeometry | None]:
    """Cast outlines in one picture onto the terrain, all in one pass. Holes and parts are kept.

    Each result is in longitude and latitude, or is None if the outline shows no ground. Ground that is hidden in the
    middle of an outline belongs to it. Where a part spills over a ridge or into the sky, it ends at its main slope.
    """
    parts, owners = shapely.get_parts(np.array(outlines_px, object), return_index=True)
    parts, owners = parts[shapely.area(parts) > 0], owners[shapely.area(parts) > 0]
    if not len(parts):
        return [None] * len(outlines_px)
    boxes = shapely.bounds(parts)
    sizes_px = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    if sight.surface.has_relief:
        # A straight edge in the picture bends on the ground.
        parts = shapely.segmentize(parts, np.maximum(sizes_px / (2 * _OUTLINE_RAYS), 1))
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    pixels, ring = shapely.get_coordinates(rings, return_index=True)
    depths, part = sight.rough_depths(pixels), part_of_ring[ring]
    smooth = np.abs(np.diff(depths)) < _largest_step_m(sight, sizes_px[part], _OUTLINE_RAYS, depths)[1:]
    for broken in np.unique(part[1:][~smooth & (np.diff(ring) == 0)]):
        own = slice(*np.searchsorted(part, [broken, broken + 1]))
        pixels[own], depths[own] = _onto_main_slope(sight, parts.item(broken), pixels[own], depths[own])
    places = np.column_stack(sight.camera.unproject(pixels, depths)[:2])
    grounded = np.bincount(part, np.isnan(depths)) == 0
    cast = shapely.polygons(shapely.linearrings(np.nan_to_num(places), indices=ring), indices=part_of_ring)[grounded]
    crossed = ~shapely.is_valid(cast)
    cast[crossed] = shapely.make_valid(cast[crossed], method="structure", keep_collapsed=False)
    groups = np.split(cast, np.searchsorted(owners[grounded], np.arange(1, len(outlines_px))))
    whole = (group[0] if len(group) == 1 else areas_of(shapely.union_all(group)) for group in groups)
    return [shape if shape.area else None for shape in whole]
