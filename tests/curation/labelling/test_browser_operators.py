"""The operators in a real browser, with the steps that a user takes."""

import pytest
from msgspec.structs import replace

from tests.builders import make_dataset
from tests.capture.scenes import outline, rendered_dataset
from tests.curation.labelling.test_operators import accepted_scores, propose
from yaop.curation.label_boxes import corners_of
from yaop.curation.labelling.proposals import load_proposals
from yaop.curation.labelling.snapshots import box_key
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import Category, Label, stable_id
from yaop.records.table import Table

pytestmark = pytest.mark.slow


def run(tab, icon, preview, result):
    tab.press(icon)
    tab.sees(preview)
    tab.execute()
    tab.sees(result)
    tab.page.locator("[data-cy=yaop-cover]").wait_for(state="detached")


def filter_confidence(place, least):
    place.locator("[data-cy=sidebar-field-arrow-enabled-labels]").click()
    field = place.locator("[data-cy='numeric-filter-labels.detections.confidence'] input[placeholder=min]")
    field.fill(str(least))
    field.press("Enter")
    place.get_by_text("Reset").first.wait_for()


def test_accepting_takes_what_the_filter_shows_and_keeps_the_filter(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=2)
    propose(folder, "img-000.jpg", 0.95, 0.9, 0.7, 0.6)
    propose(folder, "img-001.jpg", 0.85, 0.65)
    tab = open_app(folder, view="proposals")
    filter_confidence(tab.page, 0.8)
    tab.open_image()
    run(tab, "done_all", "accept 2 boxes in 1 image", "Accepted 2 boxes")
    assert accepted_scores(folder) == {0.95, 0.9}
    tab.close_image()
    run(tab, "done_all", "accept 1 box in 1 image", "Accepted 1 box")
    assert accepted_scores(folder) == {0.95, 0.9, 0.85}


def test_accepting_above_the_grid_holds_back_a_models_boxes_in_test(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=1, split="test")
    propose(folder, "img-000.jpg", 0.9, 0.8)
    tab = open_app(folder)
    run(tab, "done_all", "accept 0 boxes", "Held back 2 of a model's proposals")
    assert accepted_scores(folder) == set()


def test_a_box_at_the_edge_is_outlined_in_every_view_leaves_the_target_site_and_can_be_undone(
    open_app, tmp_path, assistant
):
    folder = rendered_dataset(tmp_path, sites=False)
    with edit_dataset(folder) as dataset:
        dataset.sites = dataset.sites.upsert(replace(s, geometry=outline(s.name).centroid.wkb) for s in dataset.sites)
        dataset.images = dataset.images.where([image.name.startswith("plain") for image in dataset.images])
        aimed_at = next(image for image in dataset.images if image.name == "plain_0_0.jpg")
        box = Label(id=1, image_id=aimed_at.id, category_id=1, x1=70, y1=70, x2=90, y2=90, origin="drawn")
        edge = replace(box, id=2, x1=10, y1=10, x2=40, y2=40, origin="imported")
        dataset.categories, dataset.labels = (
            Table.of(Category, [Category(id=1, name="a")]),
            Table.of(Label, [box, edge]),
        )
    before = open_dataset(folder)
    tab = open_app(folder)
    tab.open_image()
    tab.annotate()
    # The form would start with the drawn box in the middle, if it did not know of this selection.
    tab.modal.locator(f"[data-cy=annotate-label-{box_key(aimed_at.id, 2)}]").click()
    run(tab, "landscape", "This will change 4 labels", "Changed 4 labels")
    dataset = open_dataset(folder)
    site = dataset.labels.by_id[2].site_id
    assert corners_of(dataset.labels.by_id[2]) == (10, 10, 40, 40)
    outlined = [(label.outline_state, label.outlined_by) for label in dataset.labels if label.site_id == site]
    assert outlined == [("proposed", assistant.name)] * 4
    # The open image lists its two boxes and the new outline.
    tab.modal.locator("[data-cy=annotate-edit-back]").click()
    tab.wait_until(lambda: tab.modal.locator("[data-cy^=annotate-label-]").count() == 3)
    assert dataset.sites.without([site]).rows == before.sites.rows
    boxed = [label.image_id for label in dataset.labels if label.site_id == site]
    assert len(set(boxed)) == len(boxed) > 1
    run(tab, "settings_backup_restore", 'undo "Outline a landslide"', "Undid")
    assert open_dataset(folder).hash == before.hash


def test_a_models_box_that_was_resized_and_deleted_stays_away(open_app, tmp_path):
    folder = make_dataset(tmp_path, images=1, size=100)
    with edit_dataset(folder) as dataset:
        dataset.labels = Table.of(Label)
    found = Predictions(Boxes.of([[20, 20, 40, 40]], image_id=stable_id("img-000.jpg"), score=0.9))
    load_proposals(folder, found)
    tab = open_app(folder)
    tab.open_image()
    tab.annotate()
    tab.modal.locator("[data-cy^=annotate-label-]").click()
    tab.sees("Edit Detection")
    tab.drag((0.4, 0.4), (0.8, 0.8))
    run(tab, "sync", "Write the edits", "are in sync")
    assert open_dataset(folder).labels.rows[0].x2 > 70
    tab.page.keyboard.press("Delete")
    tab.wait_until(lambda: tab.session.samples.count("labels.detections") == 0)
    tab.session.sync()
    assert load_proposals(folder, found).proposed == 0
    assert [label.state for label in open_dataset(folder).labels] == ["dismissed"]
