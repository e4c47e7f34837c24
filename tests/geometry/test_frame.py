import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from yaop.geometry.frame import LocalFrame, to_wkb

lons, lats, metres = st.floats(-180, 180), st.floats(-85, 85), st.floats(-5000, 5000)


@given(lons, lats, st.floats(0, 360), st.floats(1, 5000))
def test_distances_and_bearings_are_those_of_a_geodesic(lon, lat, bearing, distance):
    there = Geod(ellps="WGS84").fwd(lon, lat, bearing, distance)[:2]
    east, north, up = LocalFrame(lon, lat).to_local(*there)
    expected = distance * np.sin(np.radians(bearing)), distance * np.cos(np.radians(bearing))
    assert (east, north) == pytest.approx(expected, abs=0.002)
    assert up == pytest.approx(-(distance**2) / (2 * 6371000), abs=0.03)


@given(lons, lats, metres, metres, metres)
def test_local_points_return_from_degrees(lon, lat, east, north, up):
    frame = LocalFrame(lon, lat, 1500)
    assert frame.to_local(*frame.to_geographic([east, north, up])) == pytest.approx([east, north, up], abs=1e-5)


def test_stored_geometry_ignores_rounding_noise_and_the_starting_corner():
    ring = np.array([(109.3, 36.7), (109.31, 36.7), (109.31, 36.71), (109.3, 36.72)])
    assert to_wkb(shapely.Polygon(ring)) == to_wkb(shapely.Polygon(np.roll(ring, 1, axis=0)[::-1] + 1e-12))
