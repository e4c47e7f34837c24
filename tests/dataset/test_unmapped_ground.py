"""Ground outside `--mapped` counts neither way."""

import shutil

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import (
    SITES,
    degrees,
    meadow,
    outline,
    rendered_dataset,
    view_at,
    write_inventory,
    write_raster,
    write_views,
)
from yaop.dataset.truth_selection import truth_of
from yaop.formats.pictures import read_pixels
from yaop.geometry.tracing import filled
from yaop.records.unmapped import on_unmapped_ground

PX_PER_M = 160 / 346.4
"""In the ortho view of the site on the plain, whose middle is 330 m west of the scene's."""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return rendered_dataset(tmp_path_factory.mktemp("unmapped"), sites=False)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "dataset")


@pytest.fixture
def inventory(original):
    return original.parent / "scene/sites.geojson"


def west_of(east_m):
    return degrees(-2000, 0)[0], degrees(0, -2000)[1], degrees(east_m, -380)[0], degrees(0, 2000)[1]


def image_named(dataset, name):
    return next(image for image in dataset.images if image.view.view_id == name)


def region_in(folder, name):
    dataset = yaop.open_dataset(folder)
    labels = dataset.labels.where(dataset.labels.has("image_id", [image_named(dataset, name).id]))
    return next((shapely.from_wkb(label.outline) for label in labels if label.origin == "unmapped"), None)


def test_an_ortho_view_ignores_the_ground_beyond_the_edge(folder, inventory):
    done = yaop.add_sites(folder, inventory, mapped=west_of(-250))
    assert region_in(folder, "plain_0_0").bounds == pytest.approx((80 + 80 * PX_PER_M, 0, 160, 160), abs=1)
    assert not image_named(yaop.open_dataset(folder), "north_0_0").reviewed and done.outside and done.partly_mapped


def test_the_diff_page_explains_the_shading_of_unmapped_ground(folder, inventory, tmp_path):
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    yaop.diff(folder, report=tmp_path / "diff.html")
    page = (tmp_path / "diff.html").read_text(encoding="utf-8")
    assert "<path" in page and "A shaded area is unmapped ground." in page


def test_the_region_has_the_true_shape_in_oblique_views_and_leaves_out_the_sky(original, tmp_path):
    """The imagery is red outside the mapped ring, so the renderer shows where each region must lie."""

    def painted(east, north):
        radius = np.hypot(east, north + 130)
        return np.where((radius > 25) & (radius < 160), *np.array([[40, 200, 40], [230, 40, 40]])[:, :, None, None])

    ring = shapely.Point(0, -130).buffer(160, 64) - shapely.Point(0, -130).buffer(25, 64)
    area = write_inventory(tmp_path / "area.geojson", {"ring": shapely.transform(ring, degrees, interleaved=False)})
    views = [view_at(0, -130, *pose, view_id=str(pose[1])) for pose in ((0, 0), (0, 45), (120, 30), (300, 75))]
    imagery = write_raster(tmp_path / "painted.tif", painted, cell_m=1.5, half_m=720)
    plan, dem = write_views(tmp_path / "plan.csv", views), original.parent / "scene/dem.tif"
    yaop.render(plan, tmp_path / "out", imagery=imagery, dem=dem, png=True)
    yaop.add_sites(tmp_path / "out", write_inventory(tmp_path / "s.geojson", {"s": outline("south")}), mapped=area)

    dataset = yaop.open_dataset(tmp_path / "out")
    assert (read_pixels(dataset.pixels_path(image_named(dataset, "75")))[:20, :20] == 0).all()
    for image in dataset.images:
        red = read_pixels(dataset.pixels_path(image))[..., 0] > 135
        region = filled(region_in(tmp_path / "out", image.view.view_id), 160, 160)
        assert image.reviewed and red.mean() > 0.05 and (region != red).mean() < 0.012


def test_the_region_follows_the_mapped_area_as_it_grows_and_is_corrected(folder, inventory):
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    before = yaop.open_dataset(folder).hash
    for mapped in west_of(-250), None:
        yaop.add_sites(folder, inventory, mapped=mapped)
        assert yaop.open_dataset(folder).hash == before
    yaop.add_sites(folder, inventory, mapped=west_of(-200))
    assert region_in(folder, "plain_0_0").bounds[0] == pytest.approx(80 + 130 * PX_PER_M, abs=1)
    yaop.add_sites(folder, inventory, mapped=west_of(2000))
    assert region_in(folder, "plain_0_0") is None and yaop.open_dataset(folder).images.column("reviewed").all()
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    assert region_in(folder, "plain_0_0").bounds[0] == pytest.approx(80 + 80 * PX_PER_M, abs=1)
    assert region_in(folder, "north_0_0").area == 160 * 160


def test_views_that_are_rendered_later_use_the_stored_area(original, folder, inventory, tmp_path):
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    plan = write_views(tmp_path / "later.csv", [view_at(-300, -380, view_id="later")])
    yaop.render(plan, folder, imagery=original.parent / "scene/ortho.tif")
    yaop.add_sites(folder, inventory)
    assert region_in(folder, "later").bounds[0] == pytest.approx(80 + 50 * PX_PER_M, abs=1)


def test_images_that_were_reviewed_with_no_region_get_one_unless_a_person_reviewed_them(folder, inventory):
    yaop.add_sites(folder, inventory)
    with yaop.edit_dataset(folder) as dataset:
        dataset.images = dataset.images.upsert([replace(image_named(dataset, "plain_0_45"), reviewed_by_hand=True)])
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    assert region_in(folder, "plain_0_0") is not None and region_in(folder, "plain_0_45") is None


def test_a_dismissed_region_stays_dismissed(folder, inventory):
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    with yaop.edit_dataset(folder) as dataset:
        regions = dataset.labels.where(dataset.labels.has("origin", ["unmapped"]))
        dataset.labels = dataset.labels.upsert(replace(label, state="dismissed") for label in regions)
    yaop.add_sites(folder, inventory, mapped=west_of(-250))
    assert "unmapped" not in truth_of(yaop.open_dataset(folder)).labels.column("origin")


def test_an_inventory_of_another_place_with_no_mapped_area_is_complete_in_its_own_images(folder, tmp_path):
    first = write_inventory(tmp_path / "a.geojson", {"plain": outline("plain")})
    yaop.add_sites(folder, first, mapped=west_of(-250))
    yaop.add_sites(folder, write_inventory(tmp_path / "b.geojson", {"north": outline("north")}))
    yaop.add_sites(folder, first, mapped=west_of(-250))
    assert image_named(yaop.open_dataset(folder), "north_0_0").reviewed and region_in(folder, "north_0_0") is None


@pytest.mark.parametrize(("edge_m", "ignored"), [(-320, False), (-340, True), (-400, True)])
def test_a_site_on_the_edge_counts_if_most_of_its_box_is_mapped(folder, inventory, edge_m, ignored):
    yaop.add_sites(folder, inventory, mapped=west_of(edge_m))
    dataset = yaop.open_dataset(folder)
    labels = dataset.labels.where(dataset.labels.has("image_id", [image_named(dataset, "plain_0_0").id]))
    assert on_unmapped_ground(labels)[labels.has("origin", ["projected"])].tolist() == [ignored]


def test_mapped_ground_with_no_imagery_counts_neither_way(original, inventory, tmp_path):
    east, north = SITES["plain"][:2]
    part = write_raster(
        tmp_path / "part.tif", lambda e, n: meadow(e, n) * (e < east + 80), cell_m=2, half_m=200, middle=(east, north)
    )
    plan = write_views(tmp_path / "plan.csv", [view_at(east, north, view_id="gap")])
    yaop.render(plan, tmp_path / "out", imagery=part, dem=original.parent / "scene/dem.tif")
    yaop.add_sites(tmp_path / "out", inventory, mapped=west_of(2000))
    assert region_in(tmp_path / "out", "gap").bounds == pytest.approx((80 + 80 * PX_PER_M, 0, 160, 160), abs=2)
