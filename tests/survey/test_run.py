import csv
import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyogrio.raw
import pytest
import shapely
from lxml import etree
from msgspec.structs import replace

import yaop
from tests.capture.scenes import SITES, degrees, outline, rendered_dataset, write_inventory
from tests.pages.browsing import opened
from tests.survey.scenes import MODEL, arguments, in_metres, red_boxes, write_ground
from yaop.capture.camera_settings import CameraSettings
from yaop.detectors.foreign.function import FunctionDetector
from yaop.detectors.model_folder import INFO_NAME, write_record
from yaop.detectors.recipe_files import load_recipe
from yaop.detectors.training.train import with_sides
from yaop.formats.inventory.site_rows import read_sites
from yaop.geometry.pyramid import Pyramid
from yaop.survey.block_search import Searcher
from yaop.survey.blocks import Hole, split_into_blocks
from yaop.survey.job import SurveyJob
from yaop.survey.run_survey import run_survey
from yaop.survey.view_layout import CameraOptions, default_cameras, lay_out
from yaop.survey.view_sources import open_views

TEXT_FILES = ("map.html", "landslides.kml", "landslides.csv")
MARKS = [*SITES.values(), (300, 300, 30, 30)]


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    """Of the four marks the inventory lacks one, and it has a site that is not there."""
    folder = tmp_path_factory.mktemp("survey")
    sites = {name: outline(name) for name in SITES} | {"gone": shapely.Point(degrees(-300, 300)).buffer(3e-4)}
    options = write_ground(folder, MARKS) | {
        "range_m": 250,
        "size": "128",
        "inventory": write_inventory(folder / "sites.geojson", sites),
    }
    return run_survey(MODEL, folder / "out", **options), options


@pytest.fixture
def again(surveyed, tmp_path):
    """The arguments that run that survey again, in a copy of its folder."""
    shutil.copytree(surveyed[0].folder, tmp_path / "out")
    return arguments(MODEL, tmp_path / "out", surveyed[1])


def test_the_figures_against_an_inventory(cli, again):
    figures = cli(*again, "--json").json
    assert (figures["views"], figures["landslides"], figures["precision"], figures["recall"]) == (150, 4, 0.75, 0.75)
    assert (figures["area_km2"], figures["false_alarms_per_km2"]) == pytest.approx((1, 1), abs=0.04)
    gains = figures["assessment"]["gains"]
    assert [gain["views_per_cell"] for gain in gains] == [1, 2, 3, 4, 5, 6]
    assert gains[-1]["tally"] == figures["assessment"]["by_envelope"]


def test_the_recommended_threshold_is_no_lower_than_the_one_used(cli, again):
    figures = cli(*again, "--min-score", 0.7, "--json").json
    assert figures["recall"] == 0.75 and 0.7 <= figures["assessment"]["best_min_score"] <= 0.9


def test_only_the_mapped_area_is_scored(cli, again):
    south = ",".join(map(str, [*degrees(-600, -600), *degrees(600, 200)]))
    figures = cli(*again, "--mapped", south, "--json").json
    assert (figures["landslides"], figures["precision"], figures["recall"]) == (4, 1, 1)
    assert figures["assessment"]["mapped_km2"] == pytest.approx(0.7, abs=0.02)


def test_every_file_holds_the_same_findings(surveyed):
    folder, ids = surveyed[0].folder, sorted(finding.site_id for finding in surveyed[0].findings)
    for suffix in ("geojson", "gpkg", "kml", "csv"):
        assert [site.id for site in read_sites(folder / f"landslides.{suffix}")] == ids
    assert (
        "screening aid" in pyogrio.read_info(folder / "landslides.gpkg", "landslides")["layer_metadata"]["DESCRIPTION"]
    )
    rows = list(csv.DictReader((folder / "landslides.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert all(row["material"] == "unknown" and "material is unknown" in row["monitoring"] for row in rows)
    kml = etree.parse(folder / "landslides.kml")
    assert len(kml.findall(".//{*}FlyTo")) == len(list((folder / "landslides_files").iterdir())) == 4


def test_the_map_works_offline(surveyed, browser):
    with opened(browser, surveyed[0].folder / "map.html") as page:
        page.locator("#map .false").click()
        page.locator("#map .false.chosen").wait_for()
        page.click("details[open] img")
        assert page.locator("dialog img").is_visible()
        assert (page.locator("#map .hit").count(), page.locator("#map .missed").count()) == (3, 1)


def test_no_findings_still_make_every_file(cli, again, tmp_path):
    assert cli(*again, "--min-score", 0.95, "--into", tmp_path / "dataset", "--json").json["recall"] == 0
    assert pyogrio.read_info(tmp_path / "out/landslides.gpkg", "landslides")["features"] == 0
    assert not list((tmp_path / "out/landslides_files").iterdir())


def test_a_stopped_run_resumes_to_the_same_files(cli, again, surveyed, tmp_path):
    first, second, *_ = sorted((tmp_path / "out/blocks").glob("*.msgpack"))
    first.unlink()
    second.write_bytes(second.read_bytes()[:50])
    assert cli(*again, "--json").json["resumed_blocks"] == surveyed[0].blocks - 2
    for name in ("landslides.geojson", "landslides.kml", "map.html"):
        assert (tmp_path / "out" / name).read_bytes() == (surveyed[0].folder / name).read_bytes()


@pytest.mark.parametrize("changed", ["model", "imagery", "area or cameras"])
def test_changed_inputs_are_not_mixed_in(cli, tmp_path, changed):
    ground, model = write_ground(tmp_path, [], None, half_m=200), tmp_path / "model.py"
    model.write_text("def detect(images):\n    return [[] for _ in images]\n", encoding="utf-8")
    command = arguments(f"{model}:detect", tmp_path / "out", ground)
    assert cli(*command).status == 0
    if changed == "model":
        model.write_text("def detect(images):\n    return [[]] * len(images)\n", encoding="utf-8")
    elif changed == "imagery":
        os.utime(ground["imagery"], (0, 0))
    else:
        command += ["--overlap", "0.5"]
    assert f"These differ: {changed}." in cli(*command).err
    assert cli(*command, "--restart", "--json").json["resumed_blocks"] == 0


def test_a_block_that_keeps_failing_is_a_hole_until_it_is_done(cli, surveyed, tmp_path):
    model, broken = tmp_path / "model.py", tmp_path / "broken"
    model.write_text(
        "from pathlib import Path\nfrom tests.survey.scenes import red_boxes\n\n"
        "def detect(images):\n"
        "    found = red_boxes(images)\n"
        f"    if any(found) and Path({str(broken)!r}).exists():\n"
        "        raise MemoryError('<b>no room')\n"
        "    return found\n",
        encoding="utf-8",
    )
    ground = write_ground(tmp_path, [SITES["plain"]], None) | {"range_m": 80, "size": "64"}
    command = [
        *arguments(f"{model}:detect", tmp_path / "out", ground),
        "--inventory",
        surveyed[1]["inventory"],
        "--json",
    ]
    broken.touch()
    failed = cli(*command)
    figures = json.loads(failed.out)
    assert (failed.status, len(figures["holes"]), figures["blocks"], figures["landslides"]) == (1, 1, 4, 0)
    assert figures["area_km2"] == pytest.approx(0.75, abs=0.02)
    assert not shapely.box(*figures["holes"][0]["bounds"]).disjoint(outline("plain"))
    assert figures["assessment"]["sites"] < 4
    for name in ("map.html", "landslides.kml"):
        text = (tmp_path / "out" / name).read_text(encoding="utf-8")
        assert "Not surveyed" in text and "<b>no room" not in text
    broken.unlink()
    figures = cli(*command).json
    assert (figures["holes"], figures["resumed_blocks"], figures["landslides"]) == ([], 3, 1)


def test_a_passing_failure_is_retried_and_a_lasting_one_writes_no_map(tmp_path):
    ground, failures = write_ground(tmp_path, [(0, 0, 30, 30)], None, half_m=200), [OSError(), OSError()]

    def flaky(images):
        if failures:
            raise failures.pop()
        return red_boxes(images)

    assert run_survey(flaky, tmp_path / "out", **ground).landslides == 1
    with pytest.raises(yaop.InputError, match=r"no block could be surveyed.*ZeroDivisionError"):
        run_survey(lambda images: 1 / 0, tmp_path / "other", **ground)
    assert not (tmp_path / "other/map.html").exists()


def test_a_survey_that_is_stopped_gives_up_the_blocks_under_way(tmp_path):
    ground, calls = write_ground(tmp_path, [], None), []
    job = SurveyJob(
        lambda images: calls.append(1) or [[] for _ in images], str(ground["imagery"]), None, None, None, 0, "auto"
    )
    searcher = Searcher(job, open_views(job))
    blocks = split_into_blocks(*lay_out(job, searcher.source, None, CameraOptions(range_m=40, size="32")))
    results = searcher.search_all(blocks)
    next(results)
    results.close()
    calls.clear()
    assert isinstance(searcher.search(blocks[-1]), Hole) and not calls


def test_a_coarse_map_needs_no_tiles_but_those_of_the_views(tmp_path, monkeypatch):
    ground, levels, load = write_ground(tmp_path, [], None), set(), Pyramid._load
    monkeypatch.setattr("yaop.survey.blocks._MAP_PX", 64)
    monkeypatch.setattr(Pyramid, "_load", lambda self, level, *place: levels.add(level) or load(self, level, *place))
    run_survey(red_boxes, tmp_path / "out", **ground)
    assert levels == {0}


def test_a_full_disk_leaves_the_last_geopackage_whole(cli, again, tmp_path):
    resource, path = pytest.importorskip("resource"), tmp_path / "out/landslides.gpkg"
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        outcome = cli(*again)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == 2 and "landslides.gpkg" in outcome.err and path.read_bytes() == before


def test_ground_with_no_data_is_not_counted_as_surveyed(tmp_path):
    ground = write_ground(tmp_path, [], lambda east, north: np.where(east > 0, 1000, np.nan), half_m=300)
    assert run_survey(red_boxes, tmp_path / "out", **ground).area_km2 == pytest.approx(0.18, abs=0.015)


@pytest.mark.parametrize(
    ("name", "plan"), [("rock fall", "Rock slope"), ("黄土滑坡", "Soil slope"), ("=1+1<script>../CON", "Soil")]
)
def test_a_class_name_stays_text_and_tells_the_material_before_the_option_does(tmp_path, name, plan):
    @dataclass(frozen=True)
    class Named(FunctionDetector):
        classes: tuple = (name,)

    ground = write_ground(tmp_path, [(0, 0, 30, 30)], None, half_m=200)
    (finding,) = run_survey(Named("named", red_boxes), tmp_path / "out", material="soil", **ground).findings
    assert (finding.category, finding.slope_deg) == (name, None)
    assert finding.columns["monitoring"].startswith(plan)
    page, kml, table = ((tmp_path / "out" / file).read_text(encoding="utf-8") for file in TEXT_FILES)
    assert "<script>../CON" not in page and "<script>" not in kml and ",=" not in table
    assert pyogrio.raw.read(tmp_path / "out/landslides.gpkg", "landslides", columns=["class"])[3][0].tolist() == [name]


def test_captured_frames_are_surveyed_and_findings_enter_as_unverified_sites(cli, tmp_path):
    dataset = rendered_dataset(tmp_path, sites=False)
    with yaop.edit_dataset(dataset) as edited:
        edited.sites = edited.sites.without(edited.sites.column("id"))
        edited.images = edited.images.upsert([replace(edited.images.rows[0], flags=("blank",))])
    command = ["survey", MODEL, "--imagery", dataset, "--into", dataset, "-o", tmp_path / "out", "--json"]
    figures = cli(*command).json
    assert (figures["views"], figures["skipped_views"], figures["new_sites"], figures["synthetic"]) == (11, 1, 3, True)
    after = yaop.open_dataset(dataset)
    middles = sorted(in_metres(shapely.from_wkb(site.geometry)).centroid.coords[0] for site in after.sites)
    assert middles == [pytest.approx(site[:2], abs=8) for site in sorted(SITES.values())]
    assert {site.origin for site in after.sites} == {"model"} and not len(after.visits)
    assert {label.state for label in after.labels} == {"proposed"}
    assert cli(*command).json["new_sites"] == 0


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--area", "10,10,11,11"], "no ground to survey"),
        (["--views", "multi"], "needs an elevation model"),
        (["--views", "optimal"], "of a known site"),
        (["--min-score", "70"], "from 0 to 1"),
        (["--where", "kind=scar"], "need an --inventory"),
        (["--cluster", "absent.json"], "no such file"),
    ],
)
def test_bad_choices_get_a_message(cli, tmp_path, extra, message):
    outcome = cli(*arguments(MODEL, tmp_path / "out", write_ground(tmp_path, [], None, half_m=200)), *extra)
    assert outcome.status == 2 and message in outcome.err


def test_views_are_by_default_like_those_that_the_model_learnt_from(tmp_path):
    dataset = rendered_dataset(tmp_path)
    info = yaop.train("fixed-box", dataset, tmp_path / "model").model
    info = replace(info, job=replace(info.job, recipe=load_recipe("scarp-fast", "cpu", None)))
    write_record(tmp_path / "model" / INFO_NAME, with_sides(info, yaop.load_truth(dataset)))
    assert default_cameras(tmp_path / "model") == CameraSettings(300, 60, 256, 256)
    assert default_cameras(MODEL) == CameraSettings(1200, 60, 1280, 1280)


def test_a_folder_of_other_files_is_left_alone(cli, tmp_path):
    assert "is not a survey" in cli(*arguments(MODEL, tmp_path, write_ground(tmp_path, [], None, half_m=200))).err


def test_the_geopackage_has_a_default_style_that_draws_every_finding_once(surveyed):
    """The first query is the one by which QGIS finds a layer's style."""
    with closing(sqlite3.connect(surveyed[0].folder / "landslides.gpkg")) as database:
        ((qml,),) = database.execute(
            "SELECT styleQML FROM layer_styles WHERE f_table_schema='' AND f_table_name='landslides'"
            " AND f_geometry_column='geom' AND useAsDefault"
        )
        conditions = etree.fromstring(qml).xpath("//rule/@filter")
        drawn = [row for each in conditions for row in database.execute(f"SELECT site_id FROM landslides WHERE {each}")]
    assert sorted(drawn) == sorted((finding.site_id,) for finding in surveyed[0].findings)
