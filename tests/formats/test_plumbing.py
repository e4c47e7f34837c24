import csv
import io
import zipfile
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from yaop.errors import InputError
from yaop.formats.archive import unpacked
from yaop.formats.cells import date_readings, likely_days, parse_number
from yaop.formats.names import safe_name
from yaop.formats.pictures import encode, probe, read_pixels
from yaop.formats.sheets import read_sheet, write_csv
from yaop.formats.text import read_json
from yaop.formats.xml import parse_xml

COLUMNS = {"name": (), "lat": ("latitude",)}


@pytest.mark.parametrize(
    "data",
    [
        "name,lat\n滑坡,1.5\n".encode(),
        "Sites, 2026\r\n\r\n Latitude (°) ;NAME;\r\n;;\r\n1.5;滑坡;\r\n".encode("utf-8-sig"),
        "name\tlat\r滑坡\t1.5".encode("utf-16"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    assert [row.cells for row in read_sheet(tmp_path / "t.csv", COLUMNS, COLUMNS)] == [{"name": "滑坡", "lat": "1.5"}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("name,lat\n滑坡,1\n".encode("gbk"), "line 2: the text is not UTF-8"),
        (b"name,lat\na,1,5\n", "row 2 has more cells"),
        (b"name,lat,latitude\n", "both mean lat"),
        (b"name,x\n", 'no header with the columns "lat"'),
        (b'name,lat\n"a,1\nb,2\n', "quotation mark"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, data, cause):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_sheet(tmp_path / "t.csv", COLUMNS, COLUMNS)


@given(st.text("='+-@a,;\"滑", min_size=1, max_size=5))
def test_text_survives_a_csv_and_is_never_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_csv(path, ["name", "lat"], [[text, -1.5]])
    assert read_sheet(path, COLUMNS, COLUMNS)[0].cells == {"name": text, "lat": "-1.5"}
    assert next(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))["name"][0] not in "=+-@"


@pytest.mark.parametrize("text", ["1234.5", "1,234.5", "1.234,5", "1 234,5", "１２３４．５", "1.2345e3"])
def test_numbers_in_any_spelling(text):
    assert parse_number(text, "here", "range") == 1234.5


@pytest.mark.parametrize("text", ["1,200", "nan", "inf", "about 3", ""])
def test_unclear_numbers_are_refused(text):
    with pytest.raises(InputError, match="here: range"):
        parse_number(text, "here", "range")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25",
        "2026/3/25 14:00",
        "2026.3.25",
        "20260325",
        "2026年3月25日",
        "25.03.26",
        "26年3月25日",
        "3/25/2026",
        "25 Mar 2026",
        "46106",
    ],
)
def test_dates_in_any_spelling(text):
    assert likely_days(date_readings(text)) == {date(2026, 3, 25)}


@pytest.mark.parametrize("text", ["March 2026", "3/25", "Tuesday", "31/31/2026", "", "260325"])
def test_part_of_a_date_is_no_date(text):
    assert date_readings(text) == {}


@pytest.mark.parametrize("name", ["../x", "/x", "C:\\x", "a\\..\\..\\x"])
def test_an_archive_cannot_reach_outside(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(InputError, match="outside"), unpacked(tmp_path / "a.zip"):
        pass


def test_an_archive_cannot_expand_without_end(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a", "x")
        archive.filelist[0].file_size = 1 << 30
    with pytest.raises(InputError, match="would unpack to"), unpacked(tmp_path / "a.zip"):
        pass


@pytest.mark.parametrize("xml", [b'<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><a>&e;</a>', b"<a>" * 9999, b""])
def test_entities_and_deep_xml_are_refused(xml):
    with pytest.raises(InputError, match="here"):
        parse_xml(xml, "here")


def test_deep_json_is_refused(tmp_path):
    (tmp_path / "a.json").write_text("[" * 100_000, encoding="utf-8")
    with pytest.raises(InputError, match=r"a\.json"):
        read_json(tmp_path / "a.json", list)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_size_and_pixels_are_upright(kind):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (30, 20)).save(file, kind, exif=exif)
    picture = probe(file.getvalue(), "here")
    assert (picture.height_px, picture.width_px) == read_pixels(file.getvalue()).shape[:2] == (30, 20)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_cut_short_is_refused(suffix):
    data = encode(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8), suffix)
    with pytest.raises(InputError, match="cut short"):
        probe(data[: len(data) // 2], "here")


def test_names_are_safe_on_every_system():
    assert [safe_name(text) for text in ("../x", "滑坡 1", "CON", "=1+1", "?")] == [
        "x",
        "滑坡-1",
        "CON_",
        "1-1",
        "unnamed",
    ]
