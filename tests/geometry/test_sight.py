import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.capture.scenes import degrees, metres, ridge, view_at, write_raster
from yaop.errors import InputError
from yaop.formats.rasters.elevation import open_dem
from yaop.geometry.box_casting import ellipse_in, ground_outlines
from yaop.geometry.depth_map import lattice_of, nearness_map
from yaop.geometry.outlines import appearance, drape
from yaop.geometry.sight import OffTerrainError, Sight


def rough(east, north):
    return ridge(east, north) + 12 * np.sin(east / 17) * np.cos(north / 13) + 2 * np.sin(east / 2.1 + north / 3)


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    return open_dem(write_raster(tmp_path_factory.mktemp("dem") / "ridge.tif", ridge, cell_m=5))


@pytest.fixture(scope="module")
def bumpy(tmp_path_factory):
    return open_dem(write_raster(tmp_path_factory.mktemp("dem") / "rough.tif", rough, cell_m=2, crs="EPSG:4326"))


def square(east, north, half):
    ring = shapely.get_coordinates(shapely.box(east - half, north - half, east + half, north + half))
    return shapely.Polygon(np.column_stack(degrees(*ring.T)))


@given(st.floats(0, 360), st.floats(0, 60), st.floats(450, 1500), st.integers(0, 99))
def test_pixel_to_ground_to_pixel_returns_within_a_tenth(bumpy, heading, tilt, range_m, seed):
    sight = Sight.of(bumpy, view_at(0, 0, heading, tilt, range_m=range_m, size=(1280, 720)))
    pixels = np.random.default_rng(seed).uniform((0, 0), (1280, 720), (200, 2))
    lon, lat, _ = sight.to_ground(pixels)
    errors = np.hypot(*(sight.to_pixels(lon, lat) - pixels).T)
    assert np.isfinite(errors).sum() > 30
    assert np.nanmax(errors) < 0.1


@given(st.floats(0, 360), st.floats(30, 70))
def test_a_ray_stops_where_small_steps_first_go_underground(bumpy, heading, tilt):
    sight = Sight.of(bumpy, view_at(0, 0, heading, tilt, range_m=400, size=(640, 640)))
    pixels, steps = np.random.default_rng(0).uniform(200, 640, (6, 2)), np.arange(1, 900, 0.25)
    lon, lat, height = sight.camera.unproject(pixels[:, None], steps)
    clearance = height - bumpy.heights(lon, lat)
    for depth, along in zip(sight.depths(pixels), clearance, strict=True):
        if (along < -0.05).any():
            assert depth <= steps[np.argmax(along < -0.05)]
            assert abs(np.interp(depth, steps, along)) < 0.1


def test_a_ridge_hides_the_ground_behind_it(smooth):
    sight = Sight.of(smooth, view_at(0, -100, 0, 60, range_m=400))
    behind, before = degrees(0, 150), degrees(0, -120)
    assert sight.camera.in_frame(sight.to_pixels(*behind))
    assert (sight.sees(*behind), sight.sees(*before)) == (False, True)
    assert appearance(sight, drape(smooth, square(0, 150, 20))) is None


def test_an_outline_over_the_crest_is_boxed_only_as_far_as_it_shows(smooth):
    sight = Sight.of(smooth, view_at(0, -100, 0, 70, range_m=400, size=(640, 640)))
    seen = appearance(sight, drape(smooth, square(0, 0, 80)))
    north = np.linspace(-80, 80, 321)
    rows = sight.to_pixels(*degrees(0 * north, north))[:, 1]
    assert seen.visible == pytest.approx(np.argmin(rows) / 320, abs=0.07)
    assert seen.box[1] == pytest.approx(rows.min(), abs=1)


def test_a_square_seen_from_above_has_the_box_and_area_worked_by_hand(smooth):
    # 300 m above the plain, 640 px span 2 * 300 * tan(30) = 346.4 m.
    per_m = 640 / 346.41
    seen = appearance(Sight.of(smooth, view_at(0, -500, size=(640, 640))), drape(smooth, square(50, -470, 20)))
    assert seen.box == pytest.approx(320 + per_m * np.array([30, -50, 70, -10]), abs=0.1)
    assert (seen.visible, seen.area_px) == pytest.approx((1, (40 * per_m) ** 2), rel=0.005)


def test_the_frame_cuts_an_outline(smooth):
    sight = Sight.of(smooth, view_at(0, -500, size=(640, 640)))
    half = appearance(sight, drape(smooth, square(173.2, -500, 20)))
    assert (half.visible, half.box[2]) == pytest.approx((0.5, 640), abs=0.02)
    assert appearance(sight, drape(smooth, square(0, -490, 200))).box == (0, 0, 640, 640)


def test_a_box_on_the_crest_is_not_smeared_over_the_valley_behind(smooth):
    sight = Sight.of(smooth, view_at(0, -100, 0, 55, range_m=400, size=(640, 640)))
    x, y = sight.to_pixels(*degrees(0, 15))
    box = (x - 30, y - 15, x + 30, y + 45)
    assert metres(*sight.to_ground([x, box[1]])[:2])[1] > 300
    _, north = metres(*shapely.get_coordinates(ground_outlines(sight, [shapely.box(*box)])).T)
    assert -70 < north.min() < north.max() < 40


def test_an_inscribed_outline_gives_its_box_back(smooth):
    sight, box = Sight.of(smooth, view_at(0, -150, 40, 45, size=(640, 640))), (250, 300, 400, 380)
    (ground,) = ground_outlines(sight, [ellipse_in(box)])
    assert appearance(sight, drape(smooth, ground)).box == pytest.approx(box, abs=1)


def test_slope_and_aspect_are_from_true_north_in_any_crs(tmp_path):
    # UTM zone 46 is 16 degrees away, so its grid is turned by 10.
    path = write_raster(tmp_path / "a.tif", lambda east, north: 900 - east / 2, cell_m=20, crs="EPSG:32646")
    assert open_dem(path).slope_aspect(*degrees(0, 0), 100) == pytest.approx((26.565, 90), abs=0.02)


def test_thirty_metre_terrain_is_smooth_between_its_cells(tmp_path):
    surface = open_dem(write_raster(tmp_path / "coarse.tif", ridge, cell_m=30))
    north = np.linspace(-200, 200, 401)
    # Straight lines between the cells would be 3.3 m out at the crest.
    assert np.abs(surface.heights(*degrees(0 * north, north)) - ridge(0, north)).max() < 0.5


def test_the_footprint_of_a_view_from_above_is_its_square():
    east, north = metres(*shapely.get_coordinates(Sight.of(open_dem(None), view_at()).footprint()).T)
    assert np.abs([east, north]) == pytest.approx(np.full((2, 5), 173.2), abs=0.1)


def test_what_needs_relief_suggests_copernicus():
    with pytest.raises(InputError, match="--dem copernicus"):
        Sight.of(open_dem(None), view_at(tilt=30))


def test_a_target_off_the_model_says_where_the_model_is(smooth):
    with pytest.raises(OffTerrainError, match=r"spans longitudes 109\.29"):
        Sight.of(smooth, view_at(5000, 0))


@pytest.mark.parametrize("tilt", [0, 45, 60])
def test_the_depth_map_agrees_with_a_ray_for_every_pixel(bumpy, tilt):
    sight = Sight.of(bumpy, view_at(0, -100, 30, tilt, size=(320, 200)))
    pixels = np.stack(np.meshgrid(np.arange(320), np.arange(200)), -1) + 0.5
    exact, near = sight.rough_depths(pixels), nearness_map(sight, *lattice_of(sight))[:200, :320]
    lon, lat, _ = sight.camera.unproject(pixels, 1 / np.where(near > 0, near, np.nan))
    assert np.mean(np.isnan(exact) != (near == 0)) < 0.001
    assert np.nanmean(np.abs(exact * near - 1) > 0.02) < 0.003
    assert np.nanpercentile(np.hypot(*np.moveaxis(sight.to_pixels(lon, lat) - pixels, -1, 0)), 99) < 1
