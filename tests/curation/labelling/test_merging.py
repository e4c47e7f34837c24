"""The merge alone: the App's side is a snapshot's editable, changed by hand."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.builders import make_dataset
from tests.capture.scenes import view_at
from yaop.curation.label_boxes import corners_of
from yaop.curation.labelling.edit_merging import Edit, conflicts_of, merge
from yaop.curation.labelling.snapshots import AppBox, box_key, label_id, snapshots_of
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.records.rows import stable_id

NEW = "f" * 24
IMAGE, LABEL = stable_id("img-000.jpg"), stable_id("img-000.jpg", 0)


class App:
    """What the App holds of the first image, which is 100 px square with one box at 10, 20, 40, 60."""

    def __init__(self, folder):
        self.folder = folder
        self.base = snapshots_of(open_dataset(folder), {IMAGE: "file"}, [], [])[0]
        self.editable = replace(self.base.editable, boxes=dict(self.base.editable.boxes))

    def change(self, **attributes):
        key = box_key(IMAGE, LABEL)
        self.editable.boxes[key] = replace(self.editable.boxes[key], **attributes)
        return self

    def draw(self, *box, **attributes):
        self.editable.boxes[NEW] = AppBox(**{"label": "landslide", "bounding_box": box} | attributes)
        return self

    def delete(self):
        del self.editable.boxes[box_key(IMAGE, LABEL)]
        return self

    def set(self, **fields):
        self.editable = replace(self.editable, **fields)
        return self

    def sync(self):
        """Merges twice, as after a crash, and requires the second time to change nothing."""
        hashes = []
        for _ in range(2):
            with edit_dataset(self.folder) as dataset:
                merge(dataset, [Edit(self.base, self.editable)])
            hashes.append(open_dataset(self.folder).hash)
        assert hashes[0] == hashes[1]
        return open_dataset(self.folder)


def update(folder, table, key, **fields):
    with edit_dataset(folder) as dataset:
        rows = getattr(dataset, table)
        setattr(dataset, table, rows.upsert([replace(rows.by_id[key], **fields)]))


@pytest.fixture
def folder(tmp_path):
    make_dataset(tmp_path, images=1, size=100, sites=True, classes=("landslide", "scar"))
    update(tmp_path, "labels", LABEL, x1=10, y1=20, x2=40, y2=60)
    return tmp_path


def messages(dataset):
    return " | ".join(conflict.message for conflict in conflicts_of(dataset))


@given(st.integers(0, 2**49), st.integers(-(2**63), 2**63 - 1))
def test_a_label_is_found_again_from_its_key(image, label):
    assert label_id(image, box_key(image, label)) == label


@given(st.lists(st.floats(-30, 130), min_size=4, max_size=4))
def test_a_box_that_only_drifts_keeps_every_bit_even_outside_the_frame(tmp_path_factory, edges):
    folder = make_dataset(tmp_path_factory.mktemp("drift"), images=1, size=97)
    (x1, x2), (y1, y2) = sorted(edges[:2]), sorted(edges[2:])
    update(folder, "labels", LABEL, x1=x1, y1=y1, x2=x2, y2=y2, area=5.0)
    before, app = open_dataset(folder).hash, App(folder)
    app.change(bounding_box=tuple(value + 1e-7 for value in app.editable.boxes[box_key(IMAGE, LABEL)].bounding_box))
    assert app.sync().hash == before


def test_a_drawn_box_is_stored_in_pixels_inside_the_frame(folder):
    label = App(folder).draw(0.5, -0.1, 0.25, 0.4).sync().labels.by_id[label_id(IMAGE, NEW)]
    assert (corners_of(label), label.origin, label.state) == ((50, 0, 75, 30), "drawn", "accepted")


@pytest.mark.parametrize("box", [(), (2, 2, 1, 1), (0.1, 0.1, 0, 0.2), (math.nan, 0, 1, 1)])
def test_a_box_with_no_area_is_left_out_aloud(folder, box):
    dataset = App(folder).draw(*box).sync()
    assert len(dataset.labels) == 1
    assert "no area" in messages(dataset)


def test_moving_one_edge_of_a_proposal_accepts_it_and_keeps_the_other_edges(folder):
    update(folder, "labels", LABEL, x1=10.123456, origin="model", state="proposed", score=0.7)
    label = App(folder).change(bounding_box=(0.10123456, 0.2, 0.29876544, 0.5)).sync().labels.by_id[LABEL]
    assert corners_of(label) == (10.123456, 20, 40, 70)
    assert (label.origin, label.state, label.score) == ("drawn", "accepted", None)


def test_a_deleted_box_is_remembered_only_if_it_could_be_proposed_again(folder):
    assert App(folder).delete().sync().labels.by_id[LABEL].state == "dismissed"
    update(folder, "labels", LABEL, state="accepted", site_id=None)
    assert len(App(folder).delete().sync().labels) == 0


def test_signs_material_and_movement_go_to_the_site(folder):
    dataset = App(folder).change(signs=("back_wall", "armchair"), material="soil", movement="sliding").sync()
    site = dataset.sites.by_id["site-000"]
    assert (site.signs, site.material, site.movement) == (("armchair", "back_wall"), "soil", "sliding")


def test_a_described_box_with_no_site_gets_one(folder):
    dataset = App(folder).draw(0.6, 0.6, 0.2, 0.2, material="rock").sync()
    site = dataset.sites.by_id[dataset.labels.by_id[label_id(IMAGE, NEW)].site_id]
    assert (site.material, site.origin, site.geometry) == ("rock", "described", None)


def test_a_new_class_is_added(folder):
    dataset = App(folder).draw(0.6, 0.6, 0.2, 0.2, label="滑坡 <b>").sync()
    assert dataset.categories.by_id[dataset.labels.by_id[label_id(IMAGE, NEW)].category_id].name == "滑坡 <b>"


def test_values_that_the_dataset_cannot_hold_are_named_and_the_rest_is_kept(folder):
    dataset = App(folder).change(material="loess", site="nowhere", movement="flowing").sync()
    assert dataset.sites.by_id["site-000"].movement == "flowing"
    assert 'material cannot be "loess"' in messages(dataset)
    assert 'no site "nowhere"' in messages(dataset)


def test_a_box_over_the_point_looked_at_takes_the_site_and_retires_its_proposal(folder):
    update(folder, "images", IMAGE, view=view_at(0, 0, 0, 0, target="site-000"))
    update(folder, "labels", LABEL, origin="projected", state="proposed")
    aside = App(folder).draw(0.7, 0.7, 0.2, 0.2)
    with edit_dataset(folder) as dataset:
        labels = dataset.labels
        merge(dataset, [Edit(aside.base, aside.editable)])
        assert dataset.labels.by_id[label_id(IMAGE, NEW)].site_id is None
        dataset.labels = labels
    labels = App(folder).draw(0.4, 0.4, 0.2, 0.2).sync().labels.by_id
    assert (labels[label_id(IMAGE, NEW)].site_id, labels[LABEL].state) == ("site-000", "dismissed")


def test_no_edit_of_its_boxes_makes_an_image_reviewed(folder):
    update(folder, "images", IMAGE, reviewed=False)
    update(folder, "labels", LABEL, origin="model", state="proposed", site_id=None)
    assert not App(folder).draw(0.6, 0.6, 0.2, 0.2).sync().images.by_id[IMAGE].reviewed
    assert not App(folder).change(state="accepted").sync().images.by_id[IMAGE].reviewed


def test_deleting_the_last_box_ends_a_review_but_deleting_a_false_alarm_does_not(folder):
    assert not App(folder).delete().sync().images.by_id[IMAGE].reviewed
    update(folder, "images", IMAGE, reviewed=True)
    update(folder, "labels", LABEL, origin="model", state="proposed")
    assert App(folder).delete().sync().images.by_id[IMAGE].reviewed


def test_a_models_box_that_was_moved_and_then_deleted_is_remembered(folder):
    update(folder, "labels", LABEL, origin="model", state="proposed", site_id=None)
    App(folder).change(bounding_box=(0.7, 0.7, 0.2, 0.2)).sync()
    assert App(folder).delete().sync().labels.by_id[LABEL].state == "dismissed"


def test_an_image_with_no_box_is_background_only_if_someone_says_so(folder):
    update(folder, "images", IMAGE, reviewed=False)
    assert len(truth_of(App(folder).delete().sync()).images) == 0
    truth = truth_of(App(folder).set(reviewed=True).sync())
    assert (len(truth.images), len(truth.labels)) == (1, 0)


def test_changes_to_different_things_both_survive(folder):
    app = App(folder).change(bounding_box=(0.1, 0.2, 0.5, 0.4), signs=("armchair",)).set(tags=("cloudy",))
    update(folder, "labels", LABEL, category_id=2)
    update(folder, "sites", "site-000", signs=("back_wall",))
    update(folder, "images", IMAGE, split="test", flags=("blurred",))
    dataset = app.sync()
    label, image = dataset.labels.by_id[LABEL], dataset.images.by_id[IMAGE]
    assert (corners_of(label), label.category_id) == ((10, 20, 60, 60), 2)
    assert dataset.sites.by_id["site-000"].signs == ("armchair", "back_wall")
    assert (image.split, image.flags) == ("test", ("blurred", "cloudy"))


def test_a_box_moved_on_both_sides_is_kept_twice_and_flagged(folder):
    app = App(folder).change(bounding_box=(0.1, 0.2, 0.5, 0.4))
    update(folder, "labels", LABEL, x2=45)
    dataset = app.sync()
    assert {(label.x2, label.state) for label in dataset.labels} == {(45, "accepted"), (60, "proposed")}
    assert "10 20 60 60" in messages(dataset)
    assert conflicts_of(App(folder).set(tags=()).sync()) == []


@pytest.mark.parametrize(("edit", "x2"), [({"bounding_box": (0.1, 0.2, 0.5, 0.4)}, 60), ({"state": "accepted"}, 40)])
def test_what_was_drawn_or_accepted_outranks_a_later_projection(folder, edit, x2):
    update(folder, "labels", LABEL, origin="projected", state="proposed")
    app = App(folder).change(**edit)
    update(folder, "labels", LABEL, x2=45)
    dataset = app.sync()
    assert [(label.x2, label.state) for label in dataset.labels] == [(x2, "accepted")]
    assert conflicts_of(dataset) == []


def test_an_edited_box_that_the_dataset_dropped_returns_as_a_proposal(folder):
    app = App(folder).change(label="scar")
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.without([LABEL])
    dataset = app.sync()
    assert [(corners_of(x), x.category_id, x.state) for x in dataset.labels] == [((10, 20, 40, 60), 2, "proposed")]
    assert "removed from the dataset" in messages(dataset)


def test_a_deleted_box_that_the_dataset_changed_stays(folder):
    app = App(folder).delete()
    update(folder, "labels", LABEL, x2=45)
    dataset = app.sync()
    assert dataset.labels.by_id[LABEL].state == "accepted"
    assert "deleted in the App" in messages(dataset)


def test_two_materials_are_a_conflict_that_names_both(folder):
    app = App(folder).change(material="soil")
    update(folder, "sites", "site-000", material="rock")
    dataset = app.sync()
    assert dataset.sites.by_id["site-000"].material == "rock"
    assert messages(dataset) == 'the material of Site 0 was set to "soil" in the App, but is "rock"'


def test_a_box_drawn_on_pixels_since_replaced_is_only_a_proposal(folder):
    app = App(folder).draw(0.6, 0.6, 0.2, 0.2)
    update(folder, "images", IMAGE, pixels="0" * 64 + ".jpg")
    dataset = app.sync()
    assert dataset.labels.by_id[label_id(IMAGE, NEW)].state == "proposed"
    assert "pixels were replaced" in messages(dataset)


def test_a_new_box_that_was_moved_after_a_broken_off_sync_is_not_lost(folder):
    app = App(folder).draw(0.6, 0.6, 0.2, 0.2)
    app.sync()
    dataset = app.draw(0.5, 0.6, 0.3, 0.2).sync()
    assert {label.x1: label.state for label in dataset.labels} == {10: "accepted", 60: "accepted", 50: "proposed"}


def test_an_undone_deletion_brings_a_models_box_back_as_a_models(folder):
    update(folder, "labels", LABEL, origin="model", state="proposed", score=0.7)
    before, shown = open_dataset(folder).hash, App(folder).editable
    App(folder).delete().sync()
    assert App(folder).set(boxes=shown.boxes).sync().hash == before


def test_another_spelling_of_a_class_is_that_class(folder):
    dataset = App(folder).draw(0.5, 0.5, 0.2, 0.2, label="Landslide ").sync()
    assert [category.name for category in dataset.categories] == ["landslide", "scar"]
    assert (len(dataset.labels.where(dataset.labels.has("image_id", [IMAGE]))), conflicts_of(dataset)) == (2, [])
