"""The area of a shape on the ground."""

import shapely
from pyproj import Geod
from shapely.geometry.base import BaseGeometry

_GLOBE = Geod(ellps="WGS84")


def area_m2(geometry: BaseGeometry) -> float:
    """Return the area on the WGS 84 ellipsoid of polygons whose coordinates are in degrees."""
    return float(_GLOBE.geometry_area_perimeter(shapely.orient_polygons(geometry))[0]) if geometry.area else 0.0
