"""Relief as imagery."""

from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from msgspec.structs import replace

import yaop
from tests.capture.scenes import ridge, view_at, write_raster, write_views
from yaop.detectors.imagery_kinds import check_images
from yaop.detectors.training_record import TrainingRecord
from yaop.errors import InputError
from yaop.formats.pictures import read_pixels
from yaop.formats.rasters.elevation import open_dem
from yaop.formats.rasters.imagery import open_imagery
from yaop.formats.rasters.relief import open_relief
from yaop.geometry.pyramid import Pyramid
from yaop.records.rows import Colouring, ReliefRecipe
from yaop.survey.job import SurveyJob
from yaop.survey.view_sources import open_views

RECIPE = ReliefRecipe(cell_m=10, near_m=20, wide_m=100, stretch=(0.5, 2, 10))


def hills(east, north):
    return 500 + 20 * np.sin(east / 70 + np.sin(north / 150)) * np.cos(north / 95) + east / 10


def picture(dem, recipe=RECIPE):
    relief = open_relief(open_dem(dem), [recipe])
    return Pyramid(relief).window(0, 0, 0, relief.grid.width).astype(int)


@pytest.mark.parametrize("crs", ["EPSG:32649", "EPSG:4326", "EPSG:3857"])
def test_an_even_slope_has_one_colour_up_to_its_edges_and_gaps_in_any_crs(tmp_path, crs):
    def slope(east, north):
        return np.where(np.hypot(east, north) < 100, np.nan, 500 + 0.3 * east + 0.4 * north)

    dem = write_raster(tmp_path / "dem.tif", slope, cell_m=10, crs=crs)
    rgba = picture(dem)
    with rasterio.open(dem) as raster:
        gap = np.isnan(raster.read(1))
    assert gap.any()
    assert not rgba[gap].any()
    assert np.abs(rgba[~gap] - [16 + 239 * np.tanh(0.5 / 0.5), 135.5, 135.5, 255]).max() < 1.5


def test_a_wave_stands_above_its_surroundings_as_a_gaussian_filter_predicts(tmp_path):
    dem = write_raster(tmp_path / "dem.tif", lambda east, _: 500 + 5 * np.cos((east - 5) / 60), cell_m=10)
    expected = [5 * (1 - np.exp(-((scale / 60) ** 2) / 2)) for scale in (20, 100)]
    assert open_relief(open_dem(dem), [RECIPE]).measures(0, 0)[70, 70, 1:] == pytest.approx(expected, rel=0.03)


def test_a_turned_or_mirrored_dem_gives_the_turned_or_mirrored_picture_with_no_seams(tmp_path):
    """The blocks of the changed DEM meet on other ground, so a seam would be a difference."""
    dem = write_raster(tmp_path / "dem.tif", hills, cell_m=10, half_m=1500)
    original = picture(dem)
    assert original[..., :3].std(axis=(0, 1)).min() > 10
    with rasterio.open(dem) as raster:
        heights = raster.read(1)
    for change in (np.rot90, np.fliplr):
        changed = write_raster(
            tmp_path / f"{change.__name__}.tif", lambda *_, c=change: c(heights), cell_m=10, half_m=1500
        )
        assert np.abs(picture(changed) - change(original)).max() <= 1


@pytest.mark.parametrize(("cell_m", "size", "height"), [(20, 4, 1), (0.5, 0.1, 0.6)])
def test_the_measured_stretch_suits_low_hills_and_gorges(tmp_path, cell_m, size, height):
    dem = write_raster(
        tmp_path / "dem.tif", lambda e, n: height * hills(e / size, n / size), cell_m=cell_m, half_m=100 * cell_m
    )
    colours = picture(dem, open_relief(open_dem(dem)).recipe)[..., :3]
    assert colours.std(axis=(0, 1)).min() > 30
    assert (colours > 250).mean() < 0.01


def test_a_dataset_records_its_recipe_and_later_views_use_it(tmp_path, cli):
    dem, dataset = write_raster(tmp_path / "dem.tif", hills, cell_m=10), tmp_path / "relief"
    first = write_views(tmp_path / "first.csv", [view_at(), view_at(tilt=40)])
    assert cli("capture", "render", first, "--imagery", "relief", "--dem", dem, "-o", dataset, "--json").json[
        "rendered"
    ]
    assert yaop.render(first, dataset, imagery="relief").existing == 2
    other = write_raster(tmp_path / "other.tif", ridge, cell_m=5)
    yaop.render(write_views(tmp_path / "second.csv", [view_at(50)]), dataset, imagery="relief", dem=other)
    stored = yaop.open_dataset(dataset)
    assert {image.colouring for image in stored.images} == {Colouring(relief=open_relief(open_dem(dem)).recipe)}
    assert read_pixels(stored.pixels_path(stored.images.rows[0])).std() > 10

    photo = write_raster(tmp_path / "photo.tif", lambda e, n: np.stack([hills(e, n) / 4] * 3), cell_m=10)
    with pytest.raises(InputError, match="it was drawn as relief at scales of 20 and 100 m"):
        yaop.render(first, dataset, imagery=photo)
    with pytest.raises(InputError, match=r"trained on photos, but .* shows relief"):
        check_images("model", (None,), dataset, stored.images)
    for options, message in (
        ({}, "give one with --dem"),
        ({"dem": dem, "shading": 0.5}, "takes no --shading"),
        ({"dem": dem, "stretch": "0,1"}, "no effect on relief"),
    ):
        with pytest.raises(InputError, match=message):
            yaop.render(first, tmp_path / "new", imagery="relief", **options)
    assert not (tmp_path / "new").exists()


def test_a_survey_draws_relief_as_in_training_and_refuses_the_other_kind(tmp_path, caplog):
    dem = str(write_raster(tmp_path / "dem.tif", hills, cell_m=5))
    photo = str(write_raster(tmp_path / "photo.tif", lambda e, n: np.stack([hills(e, n) / 4] * 3), cell_m=10))

    def views(colouring, imagery):
        model = SimpleNamespace(training_record=TrainingRecord(colourings=(colouring,)))
        return open_views(SurveyJob(model, imagery, dem, None, None, None, "auto"))

    imagery = views(Colouring(relief=RECIPE), "relief").imagery
    assert imagery.colouring.relief == RECIPE
    assert imagery.source.grid.cell_m == pytest.approx(10, rel=0.01)
    with pytest.raises(InputError, match=r"trained on relief, but .*photo.tif shows photos"):
        views(Colouring(relief=RECIPE), photo)
    with pytest.raises(InputError, match="trained on photos, but the relief of"):
        views(None, "relief")
    open_imagery("relief", surface=open_dem(dem), recorded=[Colouring(relief=replace(RECIPE, cell_m=1, near_m=4))])
    assert "use a finer elevation model" in caplog.text


def steep_ground(images):
    steep = (np.argwhere(image[..., 0] > 200) for image in images)
    return [[[*at.min(0)[::-1], *at.max(0)[::-1] + 1, 0.9, 0]] if len(at) else [] for at in steep]


def test_a_survey_finds_a_pit_in_the_dem_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dem = write_raster(tmp_path / "dem.tif", lambda e, n: 500 - 20 * np.exp(-(e**2 + n**2) / 400), cell_m=4, half_m=300)
    # The second run finds a folder named "relief", which must not be taken for the imagery.
    for resumed in (False, True):
        survey = yaop.run_survey(
            f"{__file__}:steep_ground", "relief", imagery="relief", dem=dem, range_m=400, size="128"
        )
        assert bool(survey.resumed_blocks) == resumed
        assert survey.findings[0].outline.centroid.coords[0] == pytest.approx((109.3, 36.7), abs=1e-4)
