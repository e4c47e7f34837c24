from dataclasses import replace

import yaop
from tests.builders import make_dataset
from yaop.dataset.sources import load_truth
from yaop.records.boxes import Boxes, Predictions

MARKUP = "<script>document.title='ran'</script> 滑坡 $x$"


def test_the_page_stands_alone_fits_a_phone_and_keeps_text_as_text(tmp_path, browser):
    dataset = make_dataset(tmp_path / "set", classes=(MARKUP, "rock"))
    labels = load_truth(dataset).boxes
    boxes = Boxes.join([labels[:7], replace(labels[:2], xyxy=labels.xyxy[:2] * 0 + [90, 90, 96, 96])])
    yaop.score(dataset, Predictions(boxes, model=MARKUP), report=tmp_path / "report.html")

    page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.title().startswith(MARKUP)
    assert page.title().endswith("(synthetic)")
    assert page.locator("svg.picture image").count() == 5 + 2
    assert page.locator("figure > svg:not(.picture)").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()


def test_bare_boxes_are_drawn_in_a_frame_of_their_own(tmp_path):
    yaop.score([[[0, 0, 100, 50]]], [[[120, 0, 200, 100, 0.9]]], report=tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count('viewBox="0 0 211 106"') == 2


def test_scores_in_percent_are_charted_over_their_own_range(tmp_path):
    yaop.score([[[0, 0, 9, 9]]], [[[0, 0, 9, 9, 90]]], min_score=50, report=tmp_path / "page.html")
    assert ">80<" in (tmp_path / "page.html").read_text(encoding="utf-8")
