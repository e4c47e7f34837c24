"""Drawing and editing outlines in a real browser."""

import pytest
import shapely

from tests.curation.labelling.test_app_outlines import LABEL, boxed_dataset, outline_of, with_outline
from tests.curation.labelling.test_browser_operators import run
from yaop.curation.label_boxes import corners_of
from yaop.dataset.store import open_dataset

pytestmark = pytest.mark.slow


def test_an_outline_with_a_hole_is_drawn_and_a_corner_of_another_is_dragged(open_app, tmp_path):
    square = shapely.box(10, 20, 40, 60)
    folder = with_outline(boxed_dataset(tmp_path), square, outline_state="proposed", outlined_by="m")
    tab = open_app(folder)
    tab.open_image()
    tab.annotate()
    tab.modal.locator("[data-cy^=annotate-label-]", has_text="no label").click()
    tab.sees("4 vertices")
    tab.drag((0.4, 0.6), (0.3, 0.5))
    tab.modal.locator("[data-cy=annotate-edit-back]").click()
    tab.close_image()
    tab.open_image()
    tab.annotate()
    tab.trace([(0.5, 0.5), (0.9, 0.5), (0.9, 0.9), (0.5, 0.9)], [(0.6, 0.6), (0.8, 0.6), (0.7, 0.8)])
    run(tab, "sync", "Write the edits", "are in sync")

    labels = open_dataset(folder).labels
    edited, (drawn,) = labels.by_id[LABEL], labels.without([LABEL])
    assert (corners_of(edited), edited.outline_state, edited.outlined_by) == ((10, 20, 40, 60), None, None)
    assert outline_of(edited).area == pytest.approx(850, abs=15)
    assert (outline_of(drawn).area, len(outline_of(drawn).interiors)) == (pytest.approx(1400, abs=30), 1)
    assert corners_of(drawn) == outline_of(drawn).bounds == pytest.approx((50, 50, 90, 90), abs=0.5)


def test_a_click_becomes_a_proposed_outline_and_a_painted_mask_an_accepted_one(open_app, tmp_path, assistant):
    folder = boxed_dataset(tmp_path)
    tab = open_app(folder)
    tab.open_image()
    tab.annotate()
    tab.modal.locator("[data-cy=segmentation-mode]").click()
    tab.page.keyboard.press("b")
    tab.sees("Paint to create a mask")
    tab.drag((0.6, 0.1), (0.9, 0.3))
    tab.wait_until(lambda: any(box.has_mask for box in tab.session.samples.values("labels.detections")[0]))
    tab.close_image()
    tab.open_image()
    tab.annotate()
    tab.trace([(0.7, 0.7)])
    run(tab, "landscape", "This will change 1 label", "Changed 1 label")

    clicked, painted = sorted(open_dataset(folder).labels.without([LABEL]), key=lambda label: label.state, reverse=True)
    assert (clicked.state, clicked.outline_state, clicked.outlined_by) == ("proposed", "proposed", assistant.name)
    assert corners_of(clicked) == pytest.approx((60, 60, 80, 80), abs=0.5)
    assert (painted.state, painted.outline_state) == ("accepted", None)
    assert outline_of(painted).contains(shapely.LineString([(60, 10), (90, 30)]))
    assert not outline_of(painted).intersects(shapely.Point(88, 12))
    assert tab.session.samples.count("outlines.polylines") == 2
