"""What the App saves and shows, in a real browser."""

import io

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image as Picture

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import view_at
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.records.rows import stable_id

pytestmark = pytest.mark.slow


def change(folder, table, key, **fields):
    with yaop.edit_dataset(folder) as dataset:
        rows = getattr(dataset, table)
        setattr(dataset, table, rows.upsert([replace(rows.by_id[key], **fields)]))


def test_a_qa_view_that_loses_its_last_finding_stays_as_an_empty_view(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=2)
    change(folder, "labels", stable_id("img-000.jpg", 0), x2=500)
    (finding,) = yaop.qa(folder).findings
    tab = open_app(folder, "QA: out_of_frame")
    tab.open_image()
    yaop.decide(folder, finding.id, "dismissed")
    tab.press("sync")
    tab.execute()
    tab.sees("0 samples")
    assert tab.page.get_by_text("QA: out_of_frame").is_visible()
    assert len(tab.session.samples.load_saved_view("QA: out_of_frame")) == 0


def test_a_box_is_saved_when_the_image_or_the_tab_is_closed_right_after_drawing(open_app, tmp_path):
    tab = open_app(make_dataset(tmp_path, images=1, size=200))
    tab.open_image()
    tab.annotate()
    tab.draw((0.05, 0.7), (0.25, 0.9))
    tab.close_image()
    assert tab.session.samples.count("labels.detections") == 2

    tab.open_image()
    tab.annotate()
    tab.draw((0.7, 0.7), (0.9, 0.9))
    # If the save is not done yet, the browser asks whether to leave, and the user stays.
    tab.page.on("dialog", lambda dialog: dialog.dismiss())
    tab.page.close(run_before_unload=True)
    tab.wait_until(lambda: tab.session.samples.count("labels.detections") == 3)
    tab.session.sync()
    drawn = sorted((label.x1, label.y2) for label in open_dataset(tmp_path).labels if label.origin == "drawn")
    assert drawn == [pytest.approx((10, 180), abs=1.5), pytest.approx((140, 180), abs=1.5)]


def test_neither_one_box_nor_a_deletion_makes_a_photo_truth_and_the_app_says_so(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=2, size=200)
    change(folder, "images", stable_id("img-000.jpg"), reviewed=False)
    tab = open_app(folder)
    tab.open_image(0)
    tab.annotate()
    tab.modal.get_by_text("reviewed", exact=True).click()
    for switch in (True, False):
        tab.modal.get_by_role("tab", name=str(switch)).click()
        tab.wait_until(lambda on=switch: tab.session.samples.values("reviewed")[0] == on)
    tab.close_image()
    tab.open_image(0)
    tab.annotate()
    tab.draw((0.7, 0.7), (0.9, 0.9))
    tab.close_image()

    tab.open_image(1)
    tab.modal.locator("[data-cy^=annotate-label-]").first.click()
    tab.sees("Edit Detection")
    tab.page.keyboard.press("Delete")
    tab.wait_until(lambda: tab.session.samples.count("labels.detections") == 2)
    tab.session.sync()
    assert (len(open_dataset(folder).labels), len(truth_of(open_dataset(folder)).images)) == (2, 0)
    assert tab.session.samples.load_saved_view("half done").values("name") == ["img-000.jpg"]
    tab.sees("your edits of img-000.jpg and 1 other image are saved, but only a reviewed image trains")


def test_every_site_opens_with_its_eight_views_after_annotate(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=16, size=40, sites=True)
    with yaop.edit_dataset(folder) as dataset:
        views = (view_at(0, 0, 20 * index, 30, target=f"site-00{index % 2}") for index in range(16))
        dataset.images = dataset.images.upsert([replace(image, view=next(views)) for image in dataset.images])
    tab = open_app(folder)
    strip = tab.modal.locator("[data-cy=group-carousel] [data-cy=looker]")
    tab.open_image(0)
    tab.annotate()
    strip.first.wait_for(state="detached")
    tab.close_image()
    tab.open_image(1)
    # The strip draws only the views that are near the screen, so scroll to its end.
    strip.first.hover()
    tab.page.mouse.wheel(2000, 0)
    last = tab.modal.get_by_text("multi-7").first
    tab.wait_until(lambda: strip.last.hover() or last.is_visible())


def test_a_rejected_site_is_crossed_out_and_a_warning_from_the_start_is_shown(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=3, sites=True)
    yaop.record_visit(folder, "site-000", "rejected", reason="erosion")
    yaop.record_visit(folder, "site-001", "confirmed")
    change(folder, "images", stable_id("img-002.jpg"), pixels=None)
    tab = open_app(folder)

    def red_pixels(index):
        red, green, _ = np.asarray(Picture.open(io.BytesIO(tab.tiles.nth(index).screenshot())).convert("RGB"), int).T
        return np.count_nonzero(red - green > 90)

    tab.wait_until(lambda: red_pixels(0) > 20)
    assert red_pixels(1) == 0
    banner = tab.page.locator("[data-cy=yaop-warnings]")
    banner.get_by_text("1 of 3 images have no pixels").wait_for()
    banner.get_by_role("button", name="Close").click()
    banner.wait_for(state="detached")
