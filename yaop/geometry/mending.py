"""Making a valid outline from the points that a person or another tool drew."""

from typing import Literal, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError

MOST_POINTS = 100_000
"""An outline with more points is refused, because checking and mending it could take minutes."""
_FARTHEST_PX = 1e6
"""pycocotools draws a line pixel by pixel, so a point farther from the image would fill the memory."""

Fault = Literal["crosses itself", "reaches outside its image", "has no area"]
"""What was wrong with an outline, as the end of the sentence "The outline ..."."""


class Mended(NamedTuple):
    """An outline after mending, and what had been wrong with it."""

    outline: BaseGeometry | None
    """A valid polygon or multipolygon, or None if no area is left."""
    faults: tuple[Fault, ...]


def mend_outline(outline_px: BaseGeometry, place: object, size_px: tuple[float, float] | None = None) -> Mended:
    """Return a valid outline, cut to an image's width and height if they are given. A sound one is not changed.

    `place` names the file and the label in an error. The caller must tell the user of the faults.
    """
    points = shapely.get_coordinates(outline_px)
    if len(points) > MOST_POINTS:
        raise InputError(
            f"{place}: the outline has {len(points):,} points, and the limit is {MOST_POINTS:,}. "
            "Simplify it in the tool that drew it, or save it as a mask."
        )
    if not (np.abs(points) < _FARTHEST_PX).all():
        raise InputError(f"{place}: the outline has a point that is not a position in pixels. Correct or delete it.")
    faults: list[Fault] = []
    if not outline_px.is_valid:
        faults.append("crosses itself")
        outline_px = shapely.make_valid(outline_px, method="structure", keep_collapsed=False)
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
