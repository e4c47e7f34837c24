"""Keeping and rejecting a survey's findings, and what that does to the ground truth and the field kit."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.capture.scenes import degrees, make_scene, view_at, write_inventory, write_views
from tests.pages.browsing import opened
from yaop.dataset.truth_selection import truth_of
from yaop.dataset.truth_sources import local_path
from yaop.errors import InputError
from yaop.formats.pictures import encode
from yaop.records.rows import Visit
from yaop.survey.new_sites import add_as_sites

VIEWS = {"mapped": (0, -450), "partly": (-400, -450), "unreviewed": (400, -450), "test": (400, 450), "val": (0, 450)}
SPLITS = {"test": "test", "val": "val"}
PX_PER_M = 160 / (2 * 300 * np.tan(np.pi / 6))


def ground(shape):
    return shapely.transform(shape, degrees, interleaved=False)


def disc(view, east, north=0, radius=20):
    return shapely.Point(np.add(VIEWS[view], (east, north))).buffer(radius)


def finding(name, shape, number=1):
    facts = {"category": "landslide", "confidence": 0.75, "material": None, "slope_deg": 31.0, "aspect_deg": 180.0}
    picture = encode(np.full((32, 32, 3), 90, np.uint8), ".jpg")
    return SimpleNamespace(
        outlined_by=None if name in ("boxed", "third") else "net",
        site_id=name,
        name=f"Finding {number}",
        outline=ground(shape),
        picture=picture,
        **facts,
    )


SHAPES = {
    **{f"{view}-keep": disc(view, -90, 60) for view in VIEWS},
    **{f"{view}-reject": disc(view, -90, -60) for view in VIEWS},
    # This one fills little of its box, and has a hole.
    "unreviewed-keep": shapely.LineString([(300, -420), (400, -320)]).buffer(12) - disc("unreviewed", -50, 80, 5),
    "unreviewed-waiting": disc("unreviewed", 90),
    "on-inventory": disc("mapped", 60),
}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    scene, dataset = make_scene(folder), folder / "dataset"
    plan = write_views(folder / "views.csv", [view_at(*at, view_id=name) for name, at in VIEWS.items()])
    yaop.render(plan, dataset, imagery=scene.imagery, dem=scene.dem)
    sites = {view: ground(disc(view, 60)) for view in ("mapped", "partly", "test", "val")}
    mapped = {"south": ground(shapely.box(-400, -650, 200, -250)), "north": ground(shapely.box(-200, 250, 600, 650))}
    inventory = write_inventory(folder / "known.geojson", sites)
    yaop.add_sites(dataset, inventory, mapped=write_inventory(folder / "mapped.geojson", mapped))
    with yaop.edit_dataset(dataset) as edited:
        edited.images = edited.images.upsert(
            replace(image, split=SPLITS.get(image.view.view_id, "train")) for image in edited.images
        )
    findings = [finding(name, shape, number) for number, (name, shape) in enumerate(SHAPES.items(), 1)]
    assert add_as_sites(dataset, findings) == len(SHAPES) - 1
    return dataset


@pytest.fixture
def dataset(surveyed, tmp_path):
    return shutil.copytree(surveyed, tmp_path / "dataset")


def decide(dataset, decisions=None):
    decisions = decisions or {name: name.split("-")[1] for name in SHAPES if name.endswith(("keep", "reject"))}
    path = dataset.parent / "decisions.csv"
    path.write_text("site_id,decision\n" + "".join(f"{a},{b}\n" for a, b in decisions.items()), encoding="utf-8")
    return yaop.review_findings(dataset, path)


def in_view(dataset, view):
    """The true labels of a view by site, and the area in square metres that is not unmapped."""
    truth = truth_of(yaop.open_dataset(dataset))
    (image,) = (image for image in truth.images if image.view.view_id == view)
    labels = [label for label in truth.labels if label.image_id == image.id]
    unknown = sum(label.area for label in labels if label.origin == "unmapped")
    return {label.site_id: label for label in labels if not label.crowd}, (160**2 - unknown) / PX_PER_M**2


def test_a_decision_makes_only_that_findings_ground_known(dataset):
    before = {view: in_view(dataset, view) for view in ("mapped", "partly")}
    done = decide(dataset)
    assert (done.kept, done.rejected, done.changed, done.held_out, done.unseen, done.images) == (5, 5, 10, 4, 0, 3)
    for view, (old, old_m2) in (before | {"unreviewed": ({}, 0)}).items():
        labels, known_m2 = in_view(dataset, view)
        assert labels.keys() == {*old, f"{view}-keep"}
        assert shapely.from_wkb(labels[f"{view}-keep"].outline).area / PX_PER_M**2 == pytest.approx(
            SHAPES[f"{view}-keep"].area, rel=0.05
        )
        gained = 0 if view == "mapped" else SHAPES[f"{view}-keep"].area + SHAPES[f"{view}-reject"].area
        assert known_m2 - old_m2 == pytest.approx(gained, rel=0.05)
    opened_dataset = yaop.open_dataset(dataset)
    assert not len(opened_dataset.visits) and not truth_of(opened_dataset).statuses
    assert decide(dataset).changed == 0 and yaop.open_dataset(dataset).hash == opened_dataset.hash
    assert yaop.check(dataset).ok


def test_decisions_never_change_held_ground_even_after_a_new_split(dataset, surveyed):
    decide(dataset)
    for split in ("val", "test"):
        old, new = (truth_of(yaop.open_dataset(one), split=split) for one in (surveyed, dataset))
        assert (old.images.rows, old.labels.rows) == (new.images.rows, new.labels.rows)
    with yaop.edit_dataset(dataset) as edited:
        (image,) = (image for image in edited.images if image.view.view_id == "unreviewed")
        edited.images = edited.images.upsert([replace(image, id=1, name="again.jpg", split="val")])
    assert image.id not in truth_of(yaop.open_dataset(dataset)).images.by_id


def test_a_decision_can_be_changed_or_taken_back_and_a_visit_outranks_it(dataset, surveyed):
    decide(dataset, {"unreviewed-keep": "keep"})
    decide(dataset, {"unreviewed-keep": "Reject"})
    assert not in_view(dataset, "unreviewed")[0]
    decide(dataset, {"unreviewed-keep": "undecided"})
    assert yaop.open_dataset(dataset).hash == yaop.open_dataset(surveyed).hash
    decide(dataset)
    visits = {"unreviewed-keep": "rejected", "unreviewed-reject": "confirmed"}
    yaop.record_visits(dataset, [Visit(id="", site_id=a, status=b, date="2026-05-01") for a, b in visits.items()])
    assert list(in_view(dataset, "unreviewed")[0]) == ["unreviewed-reject"]


def test_a_kept_finding_that_was_made_from_boxes_is_only_a_box(dataset):
    add_as_sites(dataset, [finding("boxed", disc("unreviewed", 90, -90))])
    decide(dataset, {"boxed": "keep"})
    assert in_view(dataset, "unreviewed")[0]["boxed"].outline is None


def test_bad_rows_are_listed_and_change_nothing(dataset, surveyed):
    inventory_id = next(site.id for site in yaop.open_dataset(dataset).sites if site.origin == "inventory")
    for decisions, message in (
        ({"mapped-keep": "keep", "nowhere": "keep"}, 'row 3: .* has no finding "nowhere"'),
        ({"mapped-keep": "maybe"}, 'row 2: "maybe" is not a decision'),
        ({"mapped-keep": "keep", "MAPPED-KEEP": "reject"}, "row 3 says reject .* row 2 says keep"),
        ({inventory_id: "reject"}, "is not a finding"),
        ({"mapped-keep": ""}, "has no decisions"),
    ):
        with pytest.raises(InputError, match=message):
            decide(dataset, decisions)
    assert decide(dataset, {"on-inventory": "reject"}).on_other_sites == 1
    assert yaop.open_dataset(dataset).hash == yaop.open_dataset(surveyed).hash


def test_a_second_survey_shares_no_name_and_its_findings_can_be_decided(dataset):
    decide(dataset, {"mapped-reject": "reject"})
    again = {"moved": disc("unreviewed", 93), "refused": disc("mapped", -92, -60), "new": disc("unreviewed", 0, -90)}
    assert add_as_sites(dataset, [finding(name, shape) for name, shape in again.items()]) == 1
    assert add_as_sites(dataset, [finding("third", disc("unreviewed", 90, -90))]) == 1
    done = decide(dataset, dict.fromkeys(again, "keep"))
    sites = yaop.open_dataset(dataset).sites
    assert (done.kept, done.on_other_sites, sites.by_id["mapped-reject"].decision) == (2, 1, "reject")
    assert len(set(sites.column("name"))) == len(sites)
    assert [sites.by_id[one].name for one in ("new", "third")] == ["Finding 1 (survey 2)", "Finding 1 (survey 3)"]
    kept = in_view(dataset, "unreviewed")[0]["unreviewed-waiting"]
    assert (kept.x1 + kept.x2) / 2 == pytest.approx(80 + 93 * PX_PER_M, abs=0.5)


def test_a_release_keeps_the_decisions_and_calls_a_partly_known_view_unlabelled(dataset, tmp_path, hub):
    decide(dataset)
    yaop.commit(dataset, "Review", tag="v1")
    yaop.push(dataset, "lab/slides", pixels="all")
    (shard,) = local_path("hf://lab/slides").glob("data/ortho/unlabelled-*.parquet")
    (row,) = pq.read_table(shard).to_pylist()
    assert (row["file_name"], row["objects"], row["mask"], row["unmapped"]) == ("unreviewed.jpg", None, None, None)
    yaop.pull("lab/slides", tmp_path / "pulled")
    assert in_view(tmp_path / "pulled", "unreviewed") == in_view(dataset, "unreviewed")
    assert yaop.check(tmp_path / "pulled").ok


def test_importing_an_export_does_not_make_the_rest_of_a_view_known(dataset, tmp_path):
    decide(dataset)
    labels, known_m2 = in_view(dataset, "unreviewed")
    assert yaop.export_dataset(dataset, tmp_path / "out", format="yolo-seg").images == len(VIEWS)
    yaop.import_dataset(tmp_path / "out", dataset)
    after, after_m2 = in_view(dataset, "unreviewed")
    assert after.keys() == labels.keys() and after_m2 == pytest.approx(known_m2, rel=0.05)


def test_the_field_kit_leaves_out_rejected_findings_and_describes_the_others(dataset, tmp_path, cli, browser):
    decide(dataset)
    assert yaop.export_field_kit(dataset, tmp_path / "all").sites == 4 + 5 + 1
    listed = cli("field", "export", dataset, "--site", tmp_path / "decisions.csv", "-o", tmp_path / "listed", "--json")
    assert listed.json["sites"] == 5
    assert cli("field", "export", dataset, "--kept", "-o", tmp_path / "kept", "--json").json["sites"] == 5
    with pytest.raises(InputError, match='no site with the id or name "nowhere"'):
        yaop.export_field_kit(dataset, tmp_path / "none", sites=["val-keep", "nowhere"])
    kit = yaop.export_field_kit(dataset, tmp_path / "two", sites=["finding 1", "partly-keep"], start=degrees(300, -390))
    assert (kit.sites, kit.route_km) == (2, 0.4)
    with opened(browser, tmp_path / "two/sheets.html") as page:
        sheet = page.locator("section").first
        assert "confidence 0.75; area about 1,25" in sheet.inner_text() and "slope 31°" in sheet.inner_text()
        assert (sheet.locator("img.picture").count(), sheet.locator("svg.picture").count()) == (1, 1)
    with opened(browser, tmp_path / "two/route.html") as page:
        assert page.locator("td a").all_inner_texts() == ["1. Finding 1", "2. Finding 2"]
        first, second = (float(stop.get_attribute("cx")) for stop in page.locator("circle").all())
        assert first > second


def test_a_sheet_ranks_pictures_by_how_much_of_its_site_they_show(tmp_path):
    scene, dataset = make_scene(tmp_path), tmp_path / "dataset"
    views = {"a-cut": (170, 300), "b-far": (0, 600), "c-near": (0, 200), "d-sliver": (195, 310)}
    plan = [view_at(east, -450, view_id=name, range_m=range_m) for name, (east, range_m) in views.items()]
    yaop.render(write_views(tmp_path / "views.csv", plan), dataset, imagery=scene.imagery)
    yaop.add_sites(dataset, write_inventory(tmp_path / "site.geojson", {"site": ground(disc("mapped", 0, 0, 30))}))
    yaop.export_field_kit(dataset, tmp_path / "kit")
    page = (tmp_path / "kit/sheets.html").read_text(encoding="utf-8")
    places = [page.index(f"{width} m wide") for width in (231, 693, 346, 358)]
    assert places == sorted(places)
