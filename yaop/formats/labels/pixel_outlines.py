"""Converting outlines in an image's pixels to and from JSON coordinates."""

from typing import TYPE_CHECKING

import numpy as np

from yaop.errors import InputError

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

Polygons = list[list[list[tuple[float, float]]]]
"""The coordinates of a GeoJSON MultiPolygon: for each polygon, its outer ring and then its holes."""


def polygons_of(outline_px: "BaseGeometry") -> Polygons:
    """Return an outline as plain lists, with every coordinate unchanged."""
    import shapely

    return [
        [[(x, y) for x, y in shapely.get_coordinates(ring).tolist()] for ring in shapely.get_rings(polygon)]
        for polygon in shapely.get_parts(outline_px)
        if polygon.area
    ]


def outline_of(polygons: Polygons, place: object) -> "BaseGeometry":
    """Return the shape that `polygons_of` wrote. `place` names the file and the image, for the error."""
    import shapely

    rings = [ring for polygon in polygons for ring in polygon]
    if polygons and all(polygons) and all(len(ring) >= 4 and np.abs(ring).max() < 1e9 for ring in rings):
        parts = [shapely.Polygon(outer, holes) for outer, *holes in polygons]
        if (outline := parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)).is_valid:
            return outline
    raise InputError(
        f"{place}: the unmapped region is not a valid shape. It should be a list of polygons that do not cross, "
        "each a list of closed rings of [x, y] points. Export the dataset again."
    )
