import shutil

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

from tests.builders import make_dataset
from tests.capture.scenes import degrees, outline, rendered_dataset
from yaop.curation.label_boxes import corners_of
from yaop.curation.labelling.proposals import accept_proposals
from yaop.curation.labelling.site_editing import outline_site, outline_site_in, record_visit, remove_site
from yaop.curation.undoing import undo_last_action
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.errors import InputError
from yaop.geometry.box_math import iou
from yaop.records.rows import Label, Site, stable_id
from yaop.records.table import Table


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    return open_dataset(rendered_dataset(tmp_path_factory.mktemp("scene")))


@pytest.fixture
def folder(surveyed, tmp_path):
    """The same views with no labels, and sites known only as points."""
    shutil.copytree(surveyed.root, tmp_path / "set")
    with edit_dataset(tmp_path / "set") as dataset:
        dataset.labels = Table.of(Label)
        dataset.sites = dataset.sites.upsert(replace(s, geometry=outline(s.name).centroid.wkb) for s in dataset.sites)
    return tmp_path / "set"


def true_boxes(surveyed):
    """Of the site on the plain, by the name of the image less its suffix."""
    labels = (label for label in surveyed.labels if surveyed.sites.by_id[label.site_id].name == "plain")
    return {surveyed.images.by_id[label.image_id].name.removesuffix(".jpg"): label for label in labels}


def draw(folder, surveyed, image, number=1):
    label = replace(true_boxes(surveyed)[image], id=number, origin="drawn", site_id=None, outline=None)
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([label])
    return label


def test_one_box_outlines_the_images_site_and_is_proposed_in_its_other_views(folder, surveyed):
    draw(folder, surveyed, "plain_0_45")
    outlined = outline_site(folder, 1)
    dataset = open_dataset(folder)
    found, true = shapely.from_wkb(dataset.sites.by_id[outlined.site].geometry), outline("plain")
    assert (outlined.name, len(dataset.sites)) == ("plain", 3)
    assert found.intersection(true).area / found.union(true).area > 0.85
    proposals = {label.image_id: label for label in dataset.labels if label.state == "proposed"}
    for name in ("plain_0_0", "plain_120_30", "plain_240_45"):
        true_box = true_boxes(surveyed)[name]
        assert iou(np.array(corners_of(proposals[true_box.image_id])), np.array(corners_of(true_box))) > 0.85
    assert accept_proposals(folder, sites=["plain"]).labels == outlined.proposed == len(proposals)


def test_a_drawn_box_joins_the_site_and_is_never_overwritten(folder, surveyed):
    draw(folder, surveyed, "plain_0_45")
    other = draw(folder, surveyed, "plain_0_0", 2)
    outlined = outline_site(folder, 1, new=True, name="Gully 7")
    outline_site(folder, 1)
    dataset = open_dataset(folder)
    assert (outlined.linked, dataset.sites.by_id[outlined.site].name, len(dataset.sites)) == (1, "Gully 7", 4)
    assert [x for x in dataset.labels if x.image_id == other.image_id] == [replace(other, site_id=outlined.site)]


def test_an_inventorys_outline_is_not_replaced_unasked(surveyed, tmp_path):
    folder, label = shutil.copytree(surveyed.root, tmp_path / "set"), true_boxes(surveyed)["plain_0_45"]
    with pytest.raises(InputError, match="outline from an inventory"):
        outline_site(folder, label.id)
    assert open_dataset(folder).hash == surveyed.hash
    assert outline_site(folder, label.id, overwrite=True).site == label.site_id


def test_an_image_with_no_camera_cannot_be_outlined_but_can_be_flagged(tmp_path):
    folder, label = make_dataset(tmp_path, images=2), stable_id("img-000.jpg", 0)
    with pytest.raises(InputError, match="no camera"):
        outline_site(folder, label)
    assert record_visit(folder, label, "rejected", reason=" Earthwork ", day="2024/5/17").labels_changed == 1
    truth = truth_of(open_dataset(folder))
    assert ([x.id for x in truth.rejected], list(truth.reasons.values())) == ([label], ["earthworks"])
    assert len(truth.labels) == 1


def test_a_verdict_can_be_taken_back_on_the_same_day(tmp_path):
    folder = make_dataset(tmp_path, images=1, sites=True)
    for status in ("confirmed", "inaccessible", "confirmed", "confirmed"):
        record_visit(folder, "Site 0", status)
    dataset = open_dataset(folder)
    assert (len(dataset.visits), truth_of(dataset).statuses) == (3, {"site-000": "confirmed"})


@pytest.mark.parametrize(
    ("day", "cause"), [("01/02/2024", "ambiguous"), ("soon", "not a date"), ("2999-01-01", "future")]
)
def test_a_doubtful_date_is_refused(tmp_path, day, cause):
    with pytest.raises(InputError, match=cause):
        record_visit(make_dataset(tmp_path, images=1, sites=True), "site-000", "confirmed", day=day)


def test_a_box_around_a_neighbours_point_outlines_the_neighbour(folder, surveyed):
    label = draw(folder, surveyed, "plain_0_0")
    south = next(site for site in surveyed.sites if site.name == "south")
    with edit_dataset(folder) as dataset:
        image = dataset.images.by_id[label.image_id]
        dataset.images = dataset.images.upsert([replace(image, view=replace(image.view, target=south.id))])
    outlined = outline_site(folder, 1)
    assert (outlined.name, outlined.moved_m) == ("plain", 0)


def test_accepting_one_site_does_not_make_background_of_another_that_has_no_box_yet(folder, surveyed):
    with edit_dataset(folder) as dataset:
        dataset.images = dataset.images.with_column("reviewed", [False] * len(dataset.images))
        beside = Site(id="beside", name="beside", geometry=shapely.Point(degrees(-290, -380)).wkb)
        dataset.sites = dataset.sites.upsert([beside])
    draw(folder, surveyed, "plain_0_45")
    outline_site(folder, 1)
    assert accept_proposals(folder, images=["plain_0_0.jpg"]).images_reviewed == 0
    record_visit(folder, "beside", "rejected", reason="erosion")
    assert accept_proposals(folder, images=["plain_120_30.jpg"]).images_reviewed == 1


def test_a_box_at_the_edge_is_a_new_site_and_is_never_outlined_twice(folder, surveyed):
    label = replace(draw(folder, surveyed, "plain_0_0"), x1=5, y1=5, x2=35, y2=35)
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([label, replace(label, id=2, x1=6)])
    before = open_dataset(folder)
    outline_site(folder, 1)
    outlined = outline_site(folder, 1, new=True, name="Gully 7")
    assert open_dataset(folder).sites.without([outlined.site]).rows == before.sites.rows
    for choice in ({"new": True}, {"site": "plain"}):
        with pytest.raises(InputError, match='"Gully 7" already has its outline'):
            outline_site(folder, 2, **choice)


def test_undoing_an_outline_puts_the_site_back(folder, surveyed):
    draw(folder, surveyed, "plain_0_45")
    before = open_dataset(folder).hash
    assert outline_site(folder, 1, site="south").moved_m > 200
    undo_last_action(folder)
    assert open_dataset(folder).hash == before


def test_undoing_keeps_a_new_site_that_was_visited_since(folder, surveyed):
    label = draw(folder, surveyed, "plain_0_45")
    record_visit(folder, site := outline_site(folder, 1, new=True).site, "confirmed")
    undo_last_action(folder)
    dataset = open_dataset(folder)
    assert (dataset.labels.rows, site in dataset.sites.by_id, len(dataset.visits)) == ([label], True, 1)


def test_a_removed_site_loses_its_boxes_and_keeps_its_visits(surveyed, tmp_path):
    folder = shutil.copytree(surveyed.root, tmp_path / "set")
    record_visit(folder, "plain", "inaccessible")
    before = open_dataset(folder)
    assert remove_site(folder, "plain").labels == len(true_boxes(surveyed))
    dataset = open_dataset(folder)
    assert (true_boxes(dataset), dataset.visits.rows) == ({}, before.visits.rows)
    undo_last_action(folder)
    assert open_dataset(folder).hash == before.hash


def test_outlining_in_memory_counts_the_labels_that_would_change(folder, surveyed):
    draw(folder, surveyed, "plain_0_45")
    draw(folder, surveyed, "plain_0_0", 2)
    before = open_dataset(folder)
    preview = outline_site_in(open_dataset(folder), 1)
    assert open_dataset(folder).hash == before.hash
    assert outline_site(folder, 1) == preview
    assert preview.changed == len(set(open_dataset(folder).labels) - set(before.labels)) == preview.proposed + 2


def test_an_ellipse_does_not_replace_a_persons_outline_unasked(folder, surveyed):
    drawn = draw(folder, surveyed, "plain_0_45")
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([replace(drawn, outline=true_boxes(surveyed)["plain_0_45"].outline)])
    outline_site(folder, 1)
    draw(folder, surveyed, "plain_0_0", 2)
    with pytest.raises(InputError, match="that a person drew or accepted"):
        outline_site(folder, 2)
