import numpy as np
import pytest
import shapely
from pyproj import Transformer

from tests.capture.scenes import degrees, meadow, metres, ridge, view_at, write_raster
from yaop.capture.renderer import Renderer
from yaop.formats.rasters.elevation import open_dem
from yaop.formats.rasters.imagery import open_imagery
from yaop.geometry import paging
from yaop.kernels import in_threads

MARKERS = np.array([(-60.0, 45.0), (75.0, 30.0), (10.0, -70.0)])
"""Red, green and blue spots, in metres."""


def hillside(east, north):
    return 2500 + 0.15 * east - 0.1 * north + 6 * np.sin(east / 60) * np.cos(north / 70)


def spots(east, north):
    return np.array([10 + 240 * np.exp(-((east - x) ** 2 + (north - y) ** 2) / 8) for x, y in MARKERS]).round()


def by_other_means(view, east, north):
    """Where a point falls, from PROJ's topocentric frame and KML's own account of a LookAt: turn, tilt, back away."""
    origin = f"+lon_0={view.lon} +lat_0={view.lat} +h_0={hillside(0, 0)}"
    pipeline = f"+proj=pipeline +step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84 {origin}"
    x, y, z = Transformer.from_pipeline(pipeline).transform(*degrees(east, north), hillside(east, north))
    turned = (x + 1j * y) * np.exp(1j * np.radians(view.heading))
    tilted = (turned.imag + 1j * z) * np.exp(-1j * np.radians(view.tilt))
    scale = view.width_px / 2 / np.tan(np.radians(view.fov_deg / 2)) / (view.range_m - tilted.imag)
    return view.width_px / 2 + scale * turned.real, view.height_px / 2 - scale * tilted.real


def marker_errors(folder, imagery_crs, dem_crs):
    imagery = write_raster(folder / "spots.tif", spots, cell_m=0.5, half_m=110, crs=imagery_crs)
    dem = write_raster(folder / "dem.tif", hillside, cell_m=10, half_m=400, crs=dem_crs)
    renderer, errors = Renderer(open_imagery(imagery), open_dem(dem)), []
    for tilt in (0, 30, 45, 60):
        for heading in (0, 37, 90, 161, 240, 313):
            view = view_at(0, 0, heading, tilt, size=(640, 480))
            pixels = renderer.draw(view, min_coverage=0).pixels
            for channel, marker in enumerate(MARKERS):
                rows, cols = np.nonzero(pixels[..., channel] > 40)
                found = np.average([cols + 0.5, rows + 0.5], axis=1, weights=pixels[rows, cols, channel] - 40)
                errors.append(np.hypot(*(found - by_other_means(view, *marker))))
    return errors


CRS_PAIRS = [
    ("EPSG:32649", "EPSG:32649"),
    ("EPSG:4326", "EPSG:4326"),
    ("EPSG:3857", "EPSG:32646"),
    ("EPSG:32646", "EPSG:4490"),
]


@pytest.mark.parametrize(("imagery_crs", "dem_crs"), CRS_PAIRS)
def test_a_marker_lands_where_independent_maths_puts_it(tmp_path, imagery_crs, dem_crs):
    assert max(marker_errors(tmp_path, imagery_crs, dem_crs)) < 0.5


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasters")
    return write_raster(folder / "ortho.tif", meadow, cell_m=2), write_raster(folder / "dem.tif", ridge, cell_m=10)


def renderer_of(imagery, dem, **options):
    return Renderer(open_imagery(imagery), open_dem(dem), **options)


@pytest.mark.parametrize(("range_m", "size"), [(200, (320, 240)), (500, (201, 133))])
def test_each_pixel_has_the_colour_of_its_ground(rasters, range_m, size):
    drawing = renderer_of(*rasters).draw(view_at(200, -350, 300, 30, range_m=range_m, size=size))
    lon, lat, height = drawing.ground()
    east, north = metres(lon, lat)
    drawn = np.isfinite(height)
    assert drawing.pixels.shape == (size[1], size[0], 3)
    assert np.percentile(np.abs(height - ridge(east, north))[drawn], 99) < 1
    expected = np.moveaxis(meadow(np.where(drawn, east, 0), np.where(drawn, north, 0)), 0, -1)
    assert np.median(np.abs(drawing.pixels.astype(int) - expected)[drawn]) <= 1


def test_a_flat_colour_comes_out_exactly_at_every_distance(tmp_path, rasters):
    imagery = write_raster(
        tmp_path / "plain.tif", lambda e, n: np.array([255, 3, 200])[:, None, None] + 0 * e, cell_m=3, half_m=1500
    )
    drawing = renderer_of(imagery, rasters[1]).draw(view_at(0, -450, 80, 65))
    assert np.unique(drawing.pixels[drawing.nearness > 0], axis=0).tolist() == [[255, 3, 200]]


def test_far_slopes_do_not_shimmer(tmp_path, rasters):
    def noise(east, north):
        return np.repeat(np.random.default_rng(0).choice([28, 228], (1, *east.shape)), 3, axis=0)

    imagery = write_raster(tmp_path / "noise.tif", noise, cell_m=1, half_m=330, middle=(0, -400))
    renderer = renderer_of(imagery, rasters[1])
    first, moved = (renderer.draw(view_at(east, -450, 90, 60, size=(96, 96))).pixels[32:48, 38:58] for east in (0, 1))
    # One sample a pixel would leave a spread of 67, and as much change from a step of a metre.
    assert first.std() < 20
    assert np.abs(first.astype(int) - moved).mean() < 5


@pytest.mark.parametrize(("mark", "declared"), [(np.nan, None), (-9999, -9999), (-32768, None), (0, 0)])
def test_no_data_is_never_drawn_as_ground(tmp_path, rasters, mark, declared):
    def holed(east, north):
        return np.where(east > 0, mark, ridge(east, north))

    dem = write_raster(tmp_path / "holed.tif", holed, cell_m=10, nodata=declared)
    drawing = renderer_of(rasters[0], dem).draw(view_at(-20, -400, 0, 30))
    lon, lat, height = drawing.ground()
    assert np.nanmin(height) > 999
    assert metres(np.nanmax(lon), np.nanmean(lat))[0] < 10
    assert not drawing.pixels[:, 110:].any()


def test_shading_lights_slopes_that_face_the_north_west_and_leaves_the_plain(rasters):
    view = view_at(200, 0, range_m=600)
    plain, lit = (renderer_of(*rasters, shading=strength).draw(view).pixels[..., 1] for strength in (0, 0.5))
    gain = lit.mean(axis=1) / plain.mean(axis=1)
    assert (gain[0], gain[-1]) == pytest.approx((1, 1), abs=0.005)
    assert gain[65] > 1.05 > 0.75 > gain[95]


def test_a_camera_inside_a_hill_draws_nothing(rasters):
    assert renderer_of(*rasters).draw(view_at(0, 200, 0, 80, range_m=200)) == "underground"


def test_a_picture_depends_on_neither_threads_nor_what_is_cached(rasters, monkeypatch):
    views = [view_at(0, -200, heading, 45) for heading in range(0, 360, 60)]
    alone = [renderer_of(*rasters).draw(view).pixels for view in views]
    monkeypatch.setattr(paging._Table, "__init__", lambda table: table.clear(2))
    monkeypatch.setattr(paging, "CACHED_BLOCKS", 2)
    shared = renderer_of(*rasters)
    assert np.array_equal(alone, [drawing.pixels for drawing in in_threads(shared.draw, views)])


@pytest.mark.parametrize("tilt", [0, 48, 55])
def test_the_footprint_holds_the_ground_of_every_pixel(rasters, tilt):
    drawing = renderer_of(*rasters).draw(view_at(0, -160, 10, tilt, size=(320, 320)))
    ground = np.column_stack([part.ravel() for part in drawing.ground()[:2]])
    seen = shapely.convex_hull(shapely.linestrings(ground[np.isfinite(ground[:, 0])]))
    assert drawing.footprint().intersection(seen).area > 0.98 * seen.area
