"""Turning the shapes that labelling tools draw into boxes and outlines. A plain box loads no geometry library."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from yaop.arrays import Bools
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, bounds, require_pixels

if TYPE_CHECKING:
    from shapely import Polygon
    from shapely.geometry.base import BaseGeometry

_FINDINGS = {
    ("crosses itself", True): "Outlines that cross themselves, and were mended",
    ("reaches outside its image", True): "Outlines that reach outside their image, and were cut at its edge",
    ("reaches outside its image", False): "Outlines that lie outside their image, so only their boxes were kept",
    ("has no area", False): "Outlines with no area, so only their boxes were kept",
}
_ELLIPSE_POINTS = 96
"""A polygon with this many points has 99.9% of its ellipse's area."""


class DrawnShape(NamedTuple):
    """One shape in a label file."""

    corners: Sequence[float]
    outline: "BaseGeometry | None" = None
    is_box: bool = False
    """Whether it is an upright rectangle, which says where an object is and nothing about its shape."""


def mended(
    outline_px: "BaseGeometry", place: str, notes: ConversionNotes, size_px: tuple[int, int] | None = None
) -> "BaseGeometry | None":
    """Return what `mend_outline` makes of an outline, and note its faults."""
    from yaop.geometry.mending import mend_outline

    outline, faults = mend_outline(outline_px, place, size_px)
    for fault in faults:
        notes.add(_FINDINGS[fault, outline is not None], place)
    return outline


def polygon_through(points: ArrayLike, place: str) -> "Polygon":
    """Return the polygon through one or more points, before any mending."""
    import shapely

    from yaop.geometry.mending import require_drawable

    ring = np.asarray(points, np.float64).reshape(-1, 2)
    require_drawable(ring, place)
    return shapely.Polygon(ring if len(ring) > 3 else ring[np.minimum(np.arange(4), len(ring) - 1)])


def drawn_polygon(points_px: ArrayLike, place: str, notes: ConversionNotes) -> DrawnShape:
    """Return a mended polygon. Its box is the one around all of its points."""
    polygon = polygon_through(points_px, place)
    return DrawnShape(polygon.bounds, mended(polygon, place, notes))


def _turned(corners: Sequence[float], degrees: float, unit_points: ArrayLike) -> ArrayLike:
    """Stretch points from -1 to 1 over a box, and rotate them clockwise about its centre."""
    low, high = np.reshape(corners, (2, 2))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.asarray((low + high) / 2 + np.multiply(unit_points, (high - low) / 2) @ [[cos, sin], [-sin, cos]])


def drawn_box(corners: Sequence[float], degrees: float, place: str, notes: ConversionNotes) -> DrawnShape:
    """Return a rectangle that is rotated about its centre. It has an outline only if it is not upright."""
    if not degrees:
        return DrawnShape(corners, is_box=True)
    require_pixels(corners, place)
    points = _turned(corners, degrees, [(-1, -1), (1, -1), (1, 1), (-1, 1)])
    if degrees % 90 == 0:
        return DrawnShape(bounds(*np.transpose(points)), is_box=True)
    notes.add("Rotated boxes, whose four sides became their outline", place)
    return drawn_polygon(points, place, notes)


def drawn_ellipse(corners: Sequence[float], degrees: float, place: str, notes: ConversionNotes) -> DrawnShape:
    """Return the ellipse inside a rectangle that is rotated about its centre."""
    require_pixels(corners, place)
    # The points include those at which the ellipse is widest and highest, so the polygon has the ellipse's own box.
    a, b, turn = corners[2] - corners[0], corners[3] - corners[1], math.radians(degrees)
    extremes = np.arctan2([-b * math.sin(turn), b * math.cos(turn)], [a * math.cos(turn), a * math.sin(turn)])
    angles = np.concatenate([np.linspace(0, math.tau, _ELLIPSE_POINTS, endpoint=False), extremes, extremes + math.pi])
    angles = np.unique((angles % math.tau).round(9))
    return drawn_polygon(_turned(corners, degrees, np.column_stack([np.cos(angles), np.sin(angles)])), place, notes)


def drawn_mask(pixels: Bools, left: int, top: int, place: str, notes: ConversionNotes) -> DrawnShape:
    """Return a mask that covers a rectangle of its image."""
    from yaop.geometry.mask_patches import MaskPatch

    corners = left, top, left + pixels.shape[1], top + pixels.shape[0]
    require_pixels(corners, place)
    notes.add(_FINDINGS["has no area", False], place, not pixels.any())
    return DrawnShape(corners, MaskPatch(left, top, pixels).shape() if pixels.any() else None)


def covered(shapes: Sequence[DrawnShape]) -> "BaseGeometry | None":
    """Return the area that some shapes cover together, boxes included, or None if they cover none."""
    import shapely

    parts = [shapely.box(x1, y1, x2, y2) if is_box else outline for (x1, y1, x2, y2), outline, is_box in shapes]
    areas = [part for part in parts if part is not None and part.area]
    return shapely.union_all(areas) if len(areas) > 1 else next(iter(areas), None)


def _around(shapes: Sequence[DrawnShape]) -> Sequence[float]:
    return bounds(*([value for shape in shapes for value in shape.corners[axis::2]] for axis in (0, 1)))


def _overlap(one: Sequence[float], other: Sequence[float]) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]


def add_object(collector: LabelCollector, name: str | None, shapes: Sequence[DrawnShape], place: str) -> None:
    """Add the label that one shape makes, or a group of them.

    In a group, one rectangle that overlaps the other shapes is their box. Any other rectangle is a part of the object
    whose shape is unknown, so the object gets no outline.
    """
    if len(shapes) == 1 and shapes[0].outline is None:
        collector.add_box(name, shapes[0].corners, place)
        return
    boxes, parts = [shape for shape in shapes if shape.is_box], [shape for shape in shapes if not shape.is_box]
    has_own_box = len(boxes) == 1 and _overlap(boxes[0].corners, _around(parts))
    if boxes and not has_own_box:
        finding = "Groups that have a rectangle among their parts, so only their boxes were kept"
        collector.notes.add(finding, place, bool(parts))
        parts = []
    corners = _around(boxes if has_own_box else shapes)
    if not parts or (outline := covered(parts)) is None:
        collector.add_box(name, corners, place)
    else:
        collector.add_box(name, corners, place, area=outline.area, outline=outline.wkb)
