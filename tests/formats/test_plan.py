import csv

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from yaop import InputError
from yaop.formats.plan import Plan, read_plan, write_plan
from yaop.records.rows import Site, View

HEADER = "view_id,kind,target,lon,lat,heading,tilt,range_m,fov_deg,width_px,height_px"
ROW = "a,multi,s,109.25,-36.5,120,30,1200,60,1280,720"

views = st.builds(
    View,
    view_id=st.from_regex(r"[a-z滑坡][a-z0-9_-]{4,9}", fullmatch=True),
    target=st.sampled_from(["s", "=1+1", 'a,"b"', "-2"]),
    lon=st.floats(-180, 180),
    lat=st.floats(-90, 90),
    heading=st.floats(0, 360),
    tilt=st.floats(0, 89),
    range_m=st.floats(5, 1e5),
    fov_deg=st.floats(1, 120),
    width_px=st.integers(16, 4000),
    height_px=st.integers(16, 4000),
    elevation_m=st.none() | st.floats(-100, 8000),
)


def plan_of(folder, text):
    (folder / "plan.csv").write_text(text, encoding="utf-8")
    return read_plan(folder / "plan.csv")


@given(st.lists(views, min_size=1, max_size=4, unique_by=lambda view: view.view_id))
def test_a_plan_reads_back_exactly(tmp_path_factory, some):
    path = tmp_path_factory.mktemp("plan") / "plan.csv"
    site = Site(id=some[0].target, name="@王家沟\nupper", geometry=shapely.Point(-109.1, 36.2).wkb)
    write_plan(Plan(some, [site]), path)
    assert read_plan(path) == Plan(some, [site])
    assert path.read_text(encoding="utf-8-sig").startswith(HEADER)


def test_a_spreadsheet_does_no_harm(tmp_path):
    saved = (
        "\ufeffMy plan\r\n\r\nNotes;Kind;View ID;Target;Latitude;Longitude;Heading;Tilt;Range (m);FOV;Width;Height\r\n"
        "check;Multi; a ;s;-36,500;109,250;120;30°;1 200 m;60;1,280 px;720,0\r\n;;;;;;;;;;;\r\n"
    )
    assert plan_of(tmp_path, saved) == plan_of(tmp_path, f"{HEADER}\n{ROW}")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b,", "A,", "also at .*row 2"),
        ("b,", "../b,", "cannot name an image file"),
        ("b,", "NUL,", "cannot name an image file"),
        ("multi", "side", "not ortho, optimal or multi"),
        (",s,", ",,", "target is empty"),
        ("109.25,-36.5", "-36.5,109.25", "swapped"),
        (",30,", ",95,", "tilt is 95"),
        (",30,", ",nan,", "tilt is nan"),
        (",30,", ",,", "tilt is empty"),
        ("1200", '"1,200"', "may mean"),
        ("720", "720.5", "whole number"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=f"row 3: .*{cause}"):
        plan_of(tmp_path, f"{HEADER}\n{ROW}\n" + f"b{ROW[1:]}".replace(old, new))


@pytest.mark.parametrize("target", ["=1+1", "-2", "'@a", 'a"b', "a,b", "a\nb"])
def test_one_awkward_cell_far_down_a_long_plan_stays_text(tmp_path, target):
    (view,) = plan_of(tmp_path, f"{HEADER}\n{ROW}").views
    many = [replace(view, view_id=f"v{row}", target=target if row == 555 else f"s{row // 6}") for row in range(600)]
    write_plan(Plan(many), tmp_path / "long.csv")
    assert read_plan(tmp_path / "long.csv").views == many
    with (tmp_path / "long.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[556][2] == "'" * (target[0] != "a") + target
