import json
import shutil
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import degrees, rendered_dataset
from yaop.errors import InputError
from yaop.geometry.frame import to_wkb
from yaop.records.rows import Site, Visit

ATTRIBUTES = {"FID": 7, "Lat": "36.7", "status": "active", "year": 2018, "备注2": "<b>=1+1</b>"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = rendered_dataset(tmp_path_factory.mktemp("export"))
    with yaop.edit_dataset(folder) as edited:
        sites = {site.name: site for site in edited.sites}
        fields = {"material": "soil", "signs": ("armchair", "back_wall"), "description": "=SUM(A1) <i>滑坡</i>"}
        attributes = json.dumps(ATTRIBUTES, ensure_ascii=False, separators=(",", ":"))
        point = Site(id="far", name="far", geometry=to_wkb(shapely.Point(degrees(5000, 0))))
        edited.sites = edited.sites.upsert([replace(sites["south"], **fields, attributes=attributes), point])
    private = {"observer": "Secret Name", "note": "secret note", "lon": 109.123456, "lat": 36.654321}
    visit = Visit(id="", site_id=sites["plain"].id, status="rejected", date="2024-05-01", reason="erosion", **private)
    yaop.record_visits(folder, [visit])
    return folder


def test_a_geopackage_has_status_area_slope_material_and_signs(dataset, tmp_path):
    done = yaop.export_sites(dataset, tmp_path / "sites.gpkg")
    meta, _, _, columns = pyogrio.raw.read(done.file)
    rows = {row[1]: dict(zip(meta["fields"], row, strict=True)) for row in zip(*columns, strict=True)}
    south, plain = rows["south"], rows["plain"]
    assert done.statuses == {"unverified": 3, "rejected": 1}
    assert south["area_m2"] == pytest.approx(np.pi * 40 * 30, rel=0.01)
    # The ridge falls by 150 · 2 · 130 / 100² · exp(−1.3²) = 0.72 m in each metre there, towards the south.
    assert (south["slope_deg"], south["aspect_deg"]) == pytest.approx((35.7, 180), abs=1.5)
    assert (south["material"], south["signs"], south["year"]) == ("soil", "armchair, back_wall", 2018)
    assert (south["status"], south["inventory_status"]) == ("unverified", "active")
    assert (plain["status"], plain["reason"], plain["slope_deg"]) == ("rejected", "erosion", 0)
    assert np.isnan([rows["far"]["slope_deg"], rows["far"]["area_m2"]]).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".kml", ".kmz", ".csv"])
def test_the_file_keeps_nothing_private_and_reads_back_as_the_same_sites(dataset, tmp_path, suffix):
    path = yaop.export_sites(dataset, tmp_path / f"sites{suffix}").file
    data = zipfile.ZipFile(path).read("doc.kml") if suffix == ".kmz" else path.read_bytes()
    assert not any(secret in data for secret in (b"Secret", b"secret", b"109.123456"))
    assert suffix != ".csv" or b"'=SUM(A1)" in data
    assert suffix not in (".kml", ".kmz") or b"<i>" not in data

    def content(site):
        attributes = {key: str(value).removesuffix(".0") for key, value in json.loads(site.attributes or "{}").items()}
        return replace(site, inventories=None, attributes=attributes)

    copy = shutil.copytree(dataset, tmp_path / "copy")
    assert yaop.add_sites(copy, path).new_sites == 0
    before, after = yaop.open_dataset(dataset), yaop.open_dataset(copy)
    assert list(map(content, after.sites)) == list(map(content, before.sites))
    assert after.labels.rows == before.labels.rows
    yaop.export_sites(dataset, path)


def test_the_inventory_itself_is_never_replaced(dataset):
    with pytest.raises(InputError, match="will not replace"):
        yaop.export_sites(dataset, dataset.parent / "scene/sites.geojson")
