import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.capture.scenes import degrees, metres, ridge, view_at, write_raster
from yaop.formats.rasters.elevation import open_dem
from yaop.geometry.box_casting import ground_outlines
from yaop.geometry.outlines import appearance, drape, rounded_box, visible_outline
from yaop.geometry.sight import Sight
from yaop.geometry.tracing import traced


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    def heights(east, north):
        return ridge(east, north) + 4 * np.sin(east / 31) * np.cos(north / 27)

    return open_dem(write_raster(tmp_path_factory.mktemp("dem") / "hills.tif", heights, cell_m=5))


def in_degrees(shape):
    return shapely.transform(shape, lambda xy: np.column_stack(degrees(*xy.T)))


def in_metres(shape):
    return shapely.transform(shape, lambda xy: np.column_stack(metres(*xy.T)))


def iou(first, second):
    return (first & second).area / (first | second).area


def shown(sight, ground, has_imagery=None):
    seen = appearance(sight, drape(sight.surface, ground), has_imagery)
    return seen, seen and visible_outline(sight, ground, seen, has_imagery)


def scar(seed, north):
    """A ragged outline with a hole, and a second part beside it."""
    rng, turn = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 14, endpoint=False)
    radii = rng.uniform(35, 60, len(turn))
    body = shapely.Polygon(np.column_stack([radii * np.cos(turn), north + radii * np.sin(turn)]))
    return in_degrees((body - shapely.Point(0, north).buffer(12)) | shapely.box(70, north - 15, 100, north + 15))


@settings(max_examples=25, derandomize=True)
@given(st.integers(0, 999), st.floats(-300, -70), st.floats(0, 360), st.floats(0, 50))
def test_a_visible_outline_comes_back_to_the_ground_with_its_hole_and_its_parts(hills, seed, north, heading, tilt):
    sight, ground = Sight.of(hills, view_at(0, north, heading, tilt, range_m=400, size=(640, 640))), scar(seed, north)
    seen, outline = shown(sight, ground)
    # A slope that is seen edge on has too few pixels to hold its shape.
    assume(seen and seen.visible == 1 and seen.area_px > 5000)
    assert outline.is_valid and shapely.box(*rounded_box(seen.box)).covers(outline)
    assert outline.area == pytest.approx(seen.area_px, rel=0.04)
    (back,) = ground_outlines(sight, [outline])
    assert iou(back, ground) > 0.93
    assert sorted(len(part.interiors) for part in back.geoms) == [0, 1]


@settings(max_examples=15, derandomize=True)
@given(st.floats(-80, 80), st.floats(0, 360), st.floats(20, 60))
def test_an_outline_holds_the_pixels_whose_rays_meet_the_site(hills, north, heading, tilt):
    sight, ground = Sight.of(hills, view_at(60, north, heading, tilt, range_m=250)), scar(0, north)
    centres = np.stack(np.meshgrid(np.arange(160), np.arange(160)), -1) + 0.5
    true = shapely.contains_xy(ground, *sight.to_ground(centres)[:2])
    assume(true.sum() > 500)
    found = shapely.contains_xy(shown(sight, ground)[1], centres[..., 0], centres[..., 1])
    # A thin sliver has a low IoU even if only its rim differs, so the distance from the true edge is tested.
    assert shapely.distance(traced(true).boundary, shapely.points(centres[found != true])).max(initial=0) < 2
    assert found.sum() == pytest.approx(true.sum(), rel=0.1)


def test_the_frame_and_a_gap_in_the_imagery_cut_an_outline():
    sight = Sight.of(open_dem(None), view_at())
    # The picture is 346.4 m wide, so the site runs from its middle to beyond its right edge.
    ground = in_degrees(shapely.box(0, -43.3, 400, 43.3))
    _, outline = shown(sight, ground, lambda pixels: np.abs(pixels[:, 0] - 110) > 10)
    assert iou(outline, shapely.box(80, 60, 100, 100) | shapely.box(120, 60, 160, 100)) > 0.99
    assert outline.bounds[2] == 160


@pytest.mark.parametrize(("tilt", "behind"), [(50, "ground"), (84, "sky")])
def test_an_outline_that_spills_over_a_ridge_ends_at_the_crest(hills, tilt, behind):
    sight = Sight.of(hills, view_at(0, -40, 0, tilt, range_m=400, size=(640, 640)))
    column = np.column_stack([np.full(640, 320), np.arange(640)])
    crest = np.flatnonzero(metres(*sight.to_ground(column)[:2])[1] < 100)[0]
    assert np.isnan(sight.depths([320, crest - 20])) == (behind == "sky")
    (spilt,) = ground_outlines(sight, [shapely.box(280, crest - 20, 360, crest + 60)])
    (neat,) = ground_outlines(sight, [shapely.box(280, crest + 4, 360, crest + 60)])
    assert in_metres(spilt).bounds[3] < 80
    assert (spilt & neat).area > 0.97 * neat.area


def test_outlines_cast_together_are_those_cast_alone_and_the_sky_gives_none(hills):
    sight = Sight.of(hills, view_at(0, -40, 0, 84, range_m=400, size=(640, 640)))
    sky, slope = shapely.box(10, 10, 60, 40), shapely.box(300, 340, 350, 380)
    outlines = [sky, slope, shapely.Polygon(), slope | sky, shapely.box(100, 200, 180, 400), sky]
    together = ground_outlines(sight, outlines)
    assert together == [ground_outlines(sight, [outline])[0] for outline in outlines]
    assert [one is None for one in together] == [True, False, True, False, False, True]
    assert together[1] == together[3] and ground_outlines(sight, []) == []
