import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.pages.browsing import opened
from yaop.dataset import diff_page
from yaop.dataset.diff_wording import describe_fields
from yaop.geometry.frame import LocalFrame
from yaop.records.rows import Decision


def outline(*bounds_m):
    return LocalFrame(109, 37).in_degrees(shapely.box(*bounds_m)).wkb


def test_the_page_tells_every_kind_of_change_apart(tmp_path, browser, cli, monkeypatch):
    monkeypatch.setattr(diff_page, "MAX_PICTURES", 3)
    folder = make_dataset(tmp_path / "set", images=8, classes=("soil", "<b>rock"), sites=True)
    with yaop.edit_dataset(folder) as dataset:
        site = replace(dataset.sites.rows[0], geometry=outline(0, 0, 20, 20))
        dataset.sites = dataset.sites.upsert([site])
    yaop.commit(folder, "first", tag="spring")
    with yaop.edit_dataset(folder) as dataset:
        soil, gone, *others = sorted(dataset.labels, key=lambda label: label.site_id)
        added = [replace(others[key % 6], id=key) for key in range(600)]
        dataset.labels = dataset.labels.without([gone.id]).upsert([replace(soil, category_id=2), *added])
        dataset.sites = dataset.sites.upsert([replace(site, geometry=outline(0, 0, 30, 20))])
        dataset.decisions = dataset.decisions.upsert(
            [Decision(id="a", kind="blank", verdict="dismissed", reason="fog")]
        )

    printed = cli("dataset", "diff", folder, "--report", tmp_path / "diff.html").out
    assert "- img-001.jpg" in printed
    assert "(class soil -> <b>rock)" in printed
    with opened(browser, tmp_path / "diff.html") as page:
        text = page.inner_text("body")
        assert "From spring of set" in text
        assert "to the uncommitted state" in text
        assert page.inner_text("#counts tr:has-text('Labels')").split() == ["Labels", "1", "1", "600"]
        assert "img-001.jpg" in page.inner_text("#labels-removed")
        assert set(page.locator("#boxes ~ .grid >> nth=0 >> text").all_text_contents()) == {
            "removed",
            "soil → <b>rock",
            "added",
        }
        assert "Site 0 (outline redrawn: 400 m² -> 600 m², centre moved 5.0 m)" in text
        widths = page.locator("#sites ~ .grid path").evaluate_all("paths => paths.map(path => path.getBBox().width)")
        assert widths[1] / widths[0] == pytest.approx(1.5, abs=0.01)
        assert "a: dismissed, fog" in text


@pytest.mark.parametrize(
    ("field", "old", "new", "expected"),
    [
        ("lon", 109.1234567, 109.1234568, "lon 109.1234567 -> 109.1234568"),
        ("description", "x" * 90 + "dry", "x" * 90 + "wet", f"description ...{'x' * 15}dry -> ...{'x' * 15}wet"),
        ("view", {"lon": 1.0, "tilt": 30.0}, {"lon": 1.0, "tilt": 45.0}, "view.tilt 30 -> 45"),
        ("attributes", None, '{"depth": 3}', "attributes.depth none -> 3"),
        ("attributes", "free text", None, "attributes free text -> none"),
        ("reason", None, "none", "reason None -> 'none'"),
        ("geometry", None, "POINT (109 37)", "outline none -> a point"),
        ("outline", "POLYGON ((0 0, 4 0, 4 4, 0 0))", None, "outline 8 px² -> none"),
    ],
)
def test_old_and_new_values_never_read_the_same(field, old, new, expected):
    assert describe_fields({field: (old, new)}) == expected
