import numpy as np
import pytest
import rasterio

import yaop
from tests.formats.labels.sources import boxes, noted, voc
from yaop.formats.pictures import read_pixels

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RAMP = np.broadcast_to(np.arange(100), (80, 100))


def raster(path, bands, dtype, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", width=100, height=80, count=len(bands), dtype=dtype, **options) as file:
        file.write(np.array(bands, dtype))
    return path


def stored(folder):
    dataset = yaop.open_dataset(folder)
    return read_pixels(dataset.pixels_path(dataset.images.rows[0]))


@pytest.mark.parametrize(
    ("name", "count", "dtype", "options"),
    [
        ("a.tif", 3, "uint16", {"photometric": "RGB"}),
        ("a.tif", 3, "float32", {}),
        ("a.tif", 1, "int16", {}),
        ("a.png", 3, "uint16", {}),
    ],
)
def test_reflectances_fill_8_bits_as_they_do_for_a_detector(tmp_path, name, count, dtype, options):
    path = raster(tmp_path / "in" / name, [500 + 20 * RAMP] * count, dtype, **options)
    assert noted(yaop.import_dataset(path.parent, tmp_path / "out"), "8-bit RGB")
    assert stored(tmp_path / "out")[0, [0, 50, 99], 1] == pytest.approx([0, 129, 255], abs=2)
    assert (stored(tmp_path / "out") == read_pixels(path)).all()
    assert yaop.import_dataset(path.parent, tmp_path / "out").new_images == 0


def test_unmarked_bands_must_be_named_to_import_but_not_to_score(tmp_path):
    path = raster(tmp_path / "in/a.tif", [RAMP * 0 + 200 * band for band in range(1, 14)], "uint16")
    voc(tmp_path / "in/a.xml", ("landslide", 1, 2, 3, 4))
    assert len(yaop.load_truth(path.parent).labels) == 1
    with pytest.raises(yaop.InputError, match=r"(?s)13 bands.*--bands"):
        yaop.import_dataset(path.parent, tmp_path / "out")
    yaop.import_dataset(path.parent, tmp_path / "out", bands="4,3,2", stretch="0,1000")
    assert stored(tmp_path / "out")[0, 0].tolist() == [204, 153, 102]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint16", {}),
        ("uint8", {"photometric": "MINISBLACK"}),
        ("uint8", {"photometric": "MINISBLACK", "interleave": "band"}),
    ],
)
def test_8_bit_values_stay_as_they_are(tmp_path, dtype, options):
    path = raster(tmp_path / "a.tif", [RAMP, RAMP + 1, RAMP + 2], dtype, **options)
    assert read_pixels(path)[0, 50].tolist() == [50, 51, 52]


def test_no_data_is_black_and_sets_no_stretch(tmp_path):
    path = raster(tmp_path / "a.tif", [np.where(RAMP < 50, -9999, RAMP / 100)], "float32", nodata=-9999)
    assert read_pixels(path)[0, [0, 75, 99], 0] == pytest.approx([0, 130, 255], abs=2)


def test_a_mask_may_have_any_type(tmp_path):
    raster(tmp_path / "in/img/a.tif", [RAMP] * 3, "uint8")
    raster(tmp_path / "in/mask/a.tif", [RAMP >= 90], "float64")
    yaop.import_dataset(tmp_path / "in", tmp_path / "out")
    assert boxes(tmp_path / "out") == {"a.tif": [("landslide", 90, 0, 100, 80)]}


def test_a_patch_of_pillow_that_lacks_its_plugin_gives_the_usual_message(monkeypatch):
    from yaop.formats.pictures import probe

    def patched(*_, **__):
        raise ModuleNotFoundError("No module named 'pi_heif'")

    monkeypatch.setattr("PIL.Image.open", patched)
    with pytest.raises(yaop.InputError, match="is not a JPEG"):
        probe(b"not a picture", "a.png")
