"""A raster's ground with data, as an area."""

import numpy as np
import pytest
import shapely

from tests.capture.scenes import degrees, meadow, write_inventory, write_raster
from tests.survey.scenes import in_metres
from yaop.errors import InputError
from yaop.formats.inventory.areas import read_area, read_mapped


def in_ring(east, north):
    return (np.hypot(east, north) < 400) & (np.hypot(east, north) > 100)


def with_black_collar(east, north):
    shadow = np.hypot(east - 250, north) < 10
    return meadow(east, north) * (in_ring(east, north) & ~shadow)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (with_black_collar, {}),
        (lambda e, n: np.where(in_ring(e, n), 0, -9999), {"crs": "EPSG:4326"}),
        (lambda e, n: np.stack([in_ring(e, n) * 900] * 5), {"dtype": "uint16", "crs": "EPSG:3857"}),
    ],
)
def test_a_raster_gives_the_ground_on_which_it_has_data(tmp_path, values, options):
    path = write_raster(tmp_path / "raster.tif", values, cell_m=4, half_m=500, **options)
    area, ring = in_metres(read_area(path)), shapely.Point(0, 0).buffer(400) - shapely.Point(0, 0).buffer(100)
    assert (area ^ ring).area < 0.02 * ring.area
    assert len(area.interiors) == 1
    assert read_mapped(path, "EPSG:32649").equals(read_area(path))


def test_a_folder_of_tiles_is_a_raster_unless_it_has_outlines(tmp_path):
    for east in (0, 600):
        write_raster(tmp_path / f"{east}.tif", meadow, cell_m=5, half_m=100, middle=(east, 0))
    assert in_metres(read_area(tmp_path)).area == pytest.approx(2 * 200 * 200, rel=0.03)
    write_inventory(tmp_path / "area.geojson", {"area": (box := shapely.box(*degrees(0, 0), *degrees(50, 50)))})
    assert read_area(tmp_path).area == pytest.approx(box.area, rel=0.01)


def test_a_raster_with_no_data_or_with_options_for_features_is_refused(tmp_path):
    path = write_raster(tmp_path / "black.tif", lambda e, n: 0 * meadow(e, n), cell_m=50)
    with pytest.raises(InputError, match=r"black\.tif has no data"):
        read_mapped(path, "EPSG:32649")
    with pytest.raises(InputError, match="no effect"):
        read_area(path, where="kind=scar")
