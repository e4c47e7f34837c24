"""Reviewing findings on the map page, in Chromium."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import shapely

import yaop
from tests.pages.browsing import opened
from tests.survey.scenes import red_boxes, write_ground
from yaop.records.rows import Site
from yaop.survey.map_page import write_map
from yaop.survey.new_sites import add_as_sites

MARKS = [(-150, 100, 20, 20), (120, -80, 40, 40), (100, 140, 30, 30)]


def surer_when_larger(images):
    return [[[*box[:4], min((box[2] - box[0]) / 40, 1), 0] for box in boxes] for boxes in red_boxes(images)]


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    ground = write_ground(folder, MARKS, None, half_m=250)
    done = yaop.run_survey(surer_when_larger, folder / "out", **ground, into=folder / "dataset", min_score=0.2)
    assert len(done.findings) == 3
    return done


def chosen(page):
    (name,) = page.eval_on_selector_all("#list details[open]", "cards => cards.map(card => card.id)")
    assert page.get_attribute("#map .chosen", "data-finding") == name == page.url.partition("#")[2]
    return name


def test_keys_decide_surest_first_and_the_saved_file_applies(survey, browser, tmp_path):
    surest, second, last = (one.site_id for one in sorted(survey.findings, key=lambda one: -one.confidence))
    with opened(browser, survey.folder / "map.html") as page:
        for key, expected in (("ArrowRight", surest), ("r", second), ("u", surest), ("k", second), ("R", last)):
            page.keyboard.press(key)
            assert chosen(page) == expected
        page.keyboard.press("Control+k")
        page.reload()
        assert chosen(page) == last
        assert page.inner_text("#progress").startswith("1 kept, 1 rejected, 1 to go.")
        with page.expect_download() as saving:
            page.keyboard.press("s")
        saving.value.save_as(tmp_path / "decisions.csv")
    yaop.review_findings(survey.folder.parent / "dataset", tmp_path / "decisions.csv")
    sites = yaop.open_dataset(survey.folder.parent / "dataset").sites
    assert {site.id: site.decision for site in sites} == {surest: "keep", second: "reject", last: None}


def test_the_map_skips_what_the_dataset_has_settled(survey, browser, tmp_path):
    known, decided, waiting = survey.findings
    with yaop.edit_dataset(tmp_path / "dataset", create=True) as edited:
        mapped = Site(id="a", name="<b>Old", geometry=known.outline.wkb)
        rejected = Site(id=decided.site_id, name="b", geometry=decided.outline.wkb, origin="model", decision="reject")
        edited.sites = edited.sites.upsert([mapped, rejected])
    add_as_sites(tmp_path / "dataset", survey.findings)
    nothing = SimpleNamespace(backdrops=[], ground=shapely.Polygon())
    area = shapely.union_all([one.outline for one in survey.findings])
    write_map(replace(survey, folder=tmp_path), nothing, area, None, None, tmp_path / "dataset")
    with opened(browser, tmp_path / "map.html") as page:
        assert "site “<b>Old”" in page.text_content(f"#{known.site_id}")
        page.keyboard.press("ArrowRight")
        assert chosen(page) == waiting.site_id
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("c")
        with page.expect_download() as saving:
            page.click("#save")
        assert saving.value.path().read_text(encoding="utf-8").split() == [
            "site_id,decision",
            f"{decided.site_id},undecided",
        ]


def test_a_link_shows_the_map_on_a_phone(survey, browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(f"{(survey.folder / 'map.html').as_uri()}#{survey.findings[1].site_id}")
    page.wait_for_function("Math.abs(document.getElementById('map').getBoundingClientRect().top) < 20")
    assert chosen(page) == survey.findings[1].site_id
    page.close()


def test_the_filter_an_address_and_an_unsteady_click(survey, browser):
    surest, _, last = survey.findings
    with opened(browser, survey.folder / "map.html") as page:
        page.fill("#least", f"{round(last.confidence + 0.02, 2):g}")
        assert page.locator("#list details:visible").count() == page.locator("[data-finding]:visible").count() == 2
        page.evaluate(f"location.hash = '{last.site_id}'")
        card = page.locator("details[open]")
        assert f"{last.columns['lat']:.6f}, {last.columns['lon']:.6f}" in card.inner_text()
        assert chosen(page) == last.site_id and last.site_id in card.inner_text()
        for moved_px, expected in ((40, last), (2, surest)):
            page.click("#all")
            page.hover(f"[data-finding={surest.site_id}]")
            box = page.locator(f"[data-finding={surest.site_id}]").bounding_box()
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] / 2 + moved_px, box["y"] + box["height"] / 2)
            page.mouse.up()
            assert chosen(page) == expected.site_id
