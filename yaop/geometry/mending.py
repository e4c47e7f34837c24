"""Making a valid outline from the points that a person or another tool drew."""

import math
from typing import Literal, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats
from yaop.errors import InputError

MOST_POINTS = 100_000
"""An outline with more points is refused, because checking and mending it could take minutes."""
_FARTHEST_PX = 1e6
"""pycocotools draws a line pixel by pixel, so a point farther from the image would fill the memory."""
_LONGEST_PX = 1e7
"""A longer outline would fill it too."""
_MOST_CONTACTS = 50_000
"""Mending takes time for each place where an outline meets itself, and a scribble has millions of them."""

Fault = Literal["crosses itself", "reaches outside its image", "has no area"]
"""What was wrong with an outline, as the end of the sentence "The outline ..."."""


class Mended(NamedTuple):
    """An outline after mending, and what had been wrong with it."""

    outline: BaseGeometry | None
    """A valid polygon or multipolygon, or None if no area is left."""
    faults: tuple[Fault, ...]


def require_drawable(points_px: Floats, place: object) -> None:
    """Stop if an outline's points are too many, or are not positions in an image."""
    if len(points_px) > MOST_POINTS:
        raise InputError(
            f"{place}: the outline has {len(points_px):,} points, and the limit is {MOST_POINTS:,}. "
            "Simplify it in the tool that drew it, or save it as a mask."
        )
    if not (np.abs(points_px) < _FARTHEST_PX).all():
        raise InputError(f"{place}: the outline has a point that is not a position in pixels. Correct or delete it.")


def require_short(outline_px: BaseGeometry, place: object) -> None:
    """Stop if an outline is too long to draw."""
    if outline_px.length > _LONGEST_PX:
        raise InputError(f"{place}: the outline is {outline_px.length:,.0f} px long. Draw it again, or delete it.")


def _is_scribble(points: Floats) -> bool:
    """Return whether the lines through some points cross each other too often. It stops as soon as that is clear."""
    if len(points) ** 2 <= _MOST_CONTACTS:
        return False
    lines = np.asarray(shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1)))
    tree, contacts = shapely.STRtree(lines), 0
    for start in range(0, len(points), 16):
        one, other = tree.query(tree.geometries[start : start + 16], "intersects")
        contacts += int(np.count_nonzero(other > one + start + 1))
        if contacts > _MOST_CONTACTS + len(points):
            return True
    return False


def mend_outline(outline_px: BaseGeometry, place: object, size_px: tuple[float, float] | None = None) -> Mended:
    """Return a valid outline, cut to an image's width and height if they are given. A sound one is not changed.

    `place` names the file and the label in an error. The caller must tell the user of the faults.
    """
    require_drawable(points := shapely.get_coordinates(outline_px), place)
    require_short(outline_px, place)
    faults: list[Fault] = []
    if not outline_px.is_valid:
        if _is_scribble(points):
            raise InputError(f"{place}: the outline is too tangled to mend. Draw it again, or delete it.")
        drawn_area = outline_px.area
        outline_px = shapely.make_valid(outline_px, method="structure", keep_collapsed=False)
        # A line of no width, with which some formats join a hole or a part, changes no area and is not a fault.
        if not math.isclose(outline_px.area, drawn_area):
            faults.append("crosses itself")
    if size_px is not None and outline_px.area and not (frame := shapely.box(0, 0, *size_px)).covers(outline_px):
        faults.append("reaches outside its image")
        outline_px = areas_of(outline_px.intersection(frame))
    if not outline_px.area:
        return Mended(
            None, ("reaches outside its image",) if "reaches outside its image" in faults else ("has no area",)
        )
    return Mended(outline_px, tuple(faults))


def areas_of(shape: BaseGeometry) -> BaseGeometry:
    """Return a shape's polygons, without the lines and points that cutting it may have left."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    parts = parts[shapely.area(parts) > 0]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))
