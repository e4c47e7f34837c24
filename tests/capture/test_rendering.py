import shutil
import weakref

import pytest
import rasterio
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import degrees, make_scene, view_at, write_views
from yaop.capture.renderer import Renderer
from yaop.formats.plan import read_plan
from yaop.formats.rasters.imagery import SYNTHETIC_TAG


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return make_scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def run(cli, scene, tmp_path):
    def render(*more, plan=scene.plan, dem=("--dem", scene.dem)):
        return cli("capture", "render", plan, "--imagery", scene.imagery, *dem, "-o", tmp_path / "out", "--json", *more)

    return render


def test_views_become_images_with_camera_footprint_terrain_and_credit(run, tmp_path):
    assert run("--licence", "CC0-1.0", "--credit", "Us").json["rendered"] == 12
    dataset = yaop.open_dataset(tmp_path / "out")
    image = next(image for image in dataset.images if image.name == "plain_0_45.jpg")
    assert (image.source, image.licence, image.credit, image.reviewed) == ("rendered", "CC0-1.0", "Us", False)
    assert (image.view.tilt, image.view.elevation_m, image.terrain_id) == (45, 1000, dataset.terrains.rows[0].id)
    assert shapely.from_wkb(image.footprint).contains(shapely.Point(degrees(-330, -380)))
    assert dataset.pixels_path(image).read_bytes()[:2] == b"\xff\xd8"


def test_png_and_a_synthetic_tag_are_carried(scene, tmp_path):
    with rasterio.open(shutil.copy(scene.imagery, tmp_path), "r+") as raster:
        raster.update_tags(**{SYNTHETIC_TAG: "1"})
    yaop.render(scene.plan, tmp_path / "out", imagery=tmp_path / "ortho.tif", dem=scene.dem, png=True)
    assert {(image.name[-4:], image.synthetic) for image in yaop.open_dataset(tmp_path / "out").images} == {
        (".png", True)
    }


def test_the_hash_depends_on_no_path_and_no_row_order(scene, tmp_path):
    moved = shutil.copytree(scene.plan.parent, tmp_path / "elsewhere")
    write_views(moved / "plan.csv", read_plan(scene.plan).views[::-1])
    yaop.render(scene.plan, tmp_path / "a", imagery=scene.imagery, dem=scene.dem)
    yaop.render(moved / "plan.csv", tmp_path / "b", imagery=moved / "ortho.tif", dem=moved / "dem.tif")
    assert yaop.open_dataset(tmp_path / "a").hash == yaop.open_dataset(tmp_path / "b").hash


def test_an_interrupted_run_resumes(scene, tmp_path, monkeypatch):
    options, draw = {"imagery": scene.imagery, "dem": scene.dem}, Renderer.draw
    yaop.render(scene.plan, tmp_path / "whole", **options)

    def interrupted(self, view, **more):
        if view.view_id.startswith("north"):
            raise KeyboardInterrupt
        return draw(self, view, **more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Renderer, "draw", interrupted)
        yaop.render(scene.plan, tmp_path / "out", **options)
    done = yaop.render(scene.plan, tmp_path / "out", **options)
    assert done.existing >= 4 and done.existing + done.rendered == 12
    assert yaop.open_dataset(tmp_path / "out").hash == yaop.open_dataset(tmp_path / "whole").hash


def test_empty_and_underground_views_are_skipped_and_counted(run, tmp_path):
    views = [view_at(), view_at(820, 0), view_at(9000, 0), view_at(0, 200, 0, 80, range_m=200)]
    outcome = run(plan=write_views(tmp_path / "plan.csv", views))
    assert (outcome.json["rendered"], outcome.json["skipped"]) == (1, 3)
    assert outcome.json["underground"] == [views[3].view_id]
    assert "skipped 2 of the views" in outcome.err


def test_a_plan_that_misses_the_imagery_says_where_both_are(run, tmp_path):
    outcome = run(plan=write_views(tmp_path / "plan.csv", [view_at(90000, 0)]))
    assert outcome.status == 2
    assert "targets span longitudes 110.3" in outcome.err and "ortho.tif spans longitudes 109.29" in outcome.err
    assert not (tmp_path / "out").exists()


def test_with_no_dem_only_views_from_above_work(run, tmp_path):
    refused = run(dem=())
    assert refused.status == 2 and "--dem copernicus" in refused.err
    assert run(plan=write_views(tmp_path / "plan.csv", [view_at(heading=30)]), dem=()).json["rendered"] == 1
    assert yaop.open_dataset(tmp_path / "out").images.rows[0].terrain_id is None


def test_a_dataset_remembers_its_terrain_after_the_file_has_gone(run, scene, tmp_path):
    copy = shutil.copy(scene.dem, tmp_path)
    run(plan=write_views(tmp_path / "plan.csv", [view_at()]), dem=("--dem", copy))
    (tmp_path / "dem.tif").unlink()
    assert run(dem=()).json["rendered"] == 12
    assert yaop.add_sites(tmp_path / "out", scene.inventory).labels > 10


def test_an_edited_view_replaces_its_image_only_when_asked_and_never_under_a_drawn_box(run, scene, tmp_path):
    run()
    yaop.add_sites(tmp_path / "out", scene.inventory)
    view = next(view for view in read_plan(scene.plan).views if view.view_id == "plain_0_45")
    edited = write_views(tmp_path / "plan.csv", [replace(view, heading=90.0)])
    assert "another camera" in run(plan=edited).err

    assert run("--replace", plan=edited).json["rendered"] == 1
    dataset = yaop.open_dataset(tmp_path / "out")
    image = next(image for image in dataset.images if image.name == "plain_0_45.jpg")
    assert (image.view.heading, image.reviewed) == (90, False)
    assert image.id not in dataset.labels.column("image_id")

    with yaop.edit_dataset(tmp_path / "out") as dataset:
        dataset.labels = dataset.labels.upsert([replace(dataset.labels.rows[0], image_id=image.id, origin="drawn")])
    assert "Boxes were drawn" in run("--replace").err


@pytest.mark.parametrize("options", [(), ("--png",), ("--png", "--replace")])
def test_withheld_pixels_are_recaptured_and_the_hash_stays(run, scene, tmp_path, options):
    run()
    yaop.add_sites(tmp_path / "out", scene.inventory)
    before = yaop.open_dataset(tmp_path / "out").hash
    shutil.rmtree(tmp_path / "out" / "blobs")
    assert run(*options).json["recaptured"] == 12
    dataset = yaop.open_dataset(tmp_path / "out")
    assert dataset.hash == before
    assert all(dataset.pixels_path(image) for image in dataset.images)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--shading", "2"), "from 0 to 1"),
        (("--min-coverage", "nan"), "from 0 to 1"),
        (("--bands", "4,3,2"), "has 3 bands"),
        (("--bands", "red"), "takes numbers"),
        (("--stretch", "9,1"), "the lower first"),
    ],
)
def test_bad_options_are_named(run, options, words):
    outcome = run(*options)
    assert outcome.status == 2 and words in outcome.err


def test_a_target_moved_to_another_height_is_another_camera(run, scene, tmp_path):
    run()
    yaop.add_sites(tmp_path / "out", scene.inventory)
    view = next(view for view in read_plan(scene.plan).views if view.view_id == "plain_0_45")
    edited = write_views(tmp_path / "plan.csv", [replace(view, elevation_m=1040.0)])
    assert "another camera" in run(plan=edited).err
    run("--replace", plan=edited)
    dataset = yaop.open_dataset(tmp_path / "out")
    image = next(image for image in dataset.images if image.name == "plain_0_45.jpg")
    assert image.view.elevation_m == 1040 and image.id not in dataset.labels.column("image_id")


def test_no_raster_is_left_open(run, scene, tmp_path, monkeypatch):
    opened, real_open = [], rasterio.open

    def noted(*arguments):
        opened.append(weakref.ref(reader := real_open(*arguments)))
        return reader

    monkeypatch.setattr(rasterio, "open", noted)
    run()
    yaop.add_sites(tmp_path / "out", scene.inventory)
    yaop.plan_views(tmp_path / "plan.csv", sites=scene.inventory, dem=scene.dem, views="ortho")
    assert len(opened) >= 4 and all(reader() is None or reader().closed for reader in opened)
