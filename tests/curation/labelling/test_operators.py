"""The operators, called as the App calls them but with no browser."""

from urllib.parse import unquote

import numpy as np
import shapely
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import rendered_dataset
from tests.curation.labelling.test_working_copy import change_image, draw, names_in, opened, sample_named
from yaop.curation.labelling.proposals import load_proposals
from yaop.curation.labelling.site_editing import record_visit
from yaop.curation.qa.findings import Finding, finding_id
from yaop.curation.qa.last_run import remember_run
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import stable_id
from yaop.records.unmapped import unmapped_region


def choices(operate, name):
    return [choice.label for choice in operate.fields[name].view.choices]


def propose(folder, name, *scores):
    boxes = [[10 * index, 0, 10 * index + 5, 5] for index in range(len(scores))]
    load_proposals(folder, Predictions(Boxes.of(boxes, image_id=stable_id(name), score=list(scores))))


def accepted_scores(folder):
    return {label.score for label in open_dataset(folder).labels if label.score and label.state == "accepted"}


def test_saved_views_follow_visits_reviews_and_findings(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=3, sites=True)
    record_visit(folder, "site-000", "rejected", reason="erosion")
    record_visit(folder, "site-001", "confirmed")
    change_image(folder, "img-001.jpg", reviewed=False)
    with edit_dataset(folder) as dataset:
        label = dataset.labels.by_id[stable_id("img-002.jpg", 0)]
        dataset.labels = dataset.labels.upsert([replace(label, x2=500)])
    yaop.qa(folder)
    with opened(folder) as session:
        assert names_in(session, "rejected") == ["img-000.jpg"]
        assert names_in(session, "unlabelled") == ["img-001.jpg"]
        assert names_in(session, "unverified") == ["img-002.jpg"]
        assert names_in(session, "QA: out_of_frame") == ["img-002.jpg"]
        sample = sample_named(session, "img-002.jpg")
        assert sample.name in names_in(session, "QA findings")
        finding = next(each.finding for each in sample.findings.classifications if each.label == "out_of_frame")
        operate(session, "decide_finding", sample, finding=finding, verdict="dismissed", reason="meant")
        operate(session, "run_qa")
        assert "out_of_frame" not in session.samples.distinct("findings.classifications.label")
    assert open_dataset(folder).decisions.by_id[finding].reason == "meant"


def test_operators_take_one_unsynced_box_to_confirmed_truth_in_every_view(fo, tmp_path, operate):
    folder = rendered_dataset(tmp_path, sites=False)
    with opened(folder) as session:
        main = sample_named(session, "plain_0_0.jpg")
        assert operate(session, "outline_site", main) == "Draw a box, an outline or a single point first."
        draw(fo, session, "plain_120_30.jpg", (0.42, 0.43, 0.16, 0.14))
        assert "is proposed in 5 other views" in operate(session, "outline_site", main, overwrite=True, shape="ellipse")
        assert {"plain_0_0.jpg", "plain_0_45.jpg", "plain_240_45.jpg"} <= set(names_in(session, "proposals"))
        assert "Accepted 1" in operate(session, "settle_proposals", sample_named(session, "plain_0_45.jpg"))
        assert "Accepted 2" in operate(session, "settle_proposals", main, scope="group")
        assert "in the future" in operate(session, "record_visit", main, date="2999-01-01")
        operate(session, "record_visit", main)
        assert [
            name for name in names_in(session, "unverified") + names_in(session, "unlabelled") if "plain" in name
        ] == []
        assert operate(session, "mark_reviewed", view="unlabelled", scope="grid") == "Marked 8 images."
    dataset = open_dataset(folder)
    assert sum(label.state == "accepted" for label in dataset.labels) == 4
    assert [visit.status for visit in dataset.visits] == ["confirmed"]


def test_unmapped_ground_is_shown_by_its_shape_and_only_marking_one_image_lifts_it(fo, tmp_path, operate):
    folder, shape = make_dataset(tmp_path, images=2, size=100), shapely.box(0, 0, 80, 100) - shapely.box(20, 20, 60, 60)
    region = unmapped_region(stable_id("img-000.jpg"), 1, shape)
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([region])
    with opened(folder) as session:
        sample = sample_named(session, "img-000.jpg")
        lines = shapely.MultiLineString([np.multiply(line, 100) for line in sample.unmapped_ground.polylines[0].points])
        assert shape.buffer(0.01).covers(lines) and lines.buffer(0.01).covers(shape.boundary)
        assert len(sample.labels.detections) == 1

        session.samples.clear_sample_fields(["labels", "unmapped_ground"])
        operate(session, "mark_reviewed", scope="all", mark="unlabelled")
        operate(session, "mark_reviewed", scope="all")
        operate(session, "settle_proposals", scope="all", verdict="dismiss")
        assert open_dataset(folder).labels.rows == [region]
        assert session.samples.count("unmapped_ground.polylines") == 1

        assert operate(session, "mark_reviewed", sample) == "Marked 1 image."
        assert session.samples.count("unmapped_ground.polylines") == 0
    assert open_dataset(folder).labels.rows == [replace(region, state="dismissed")]


def test_a_saved_view_the_sidebar_and_hidden_boxes_all_limit_what_is_accepted(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=1)
    propose(folder, "img-000.jpg", 0.9, 0.8, 0.7, 0.6)
    at_most = {"labels.detections.confidence": {"range": [None, 0.85], "exclude": False, "isMatching": False}}
    with opened(folder) as session:
        session.samples.save_view("sure", session.samples.filter_labels("labels", fo.ViewField("confidence") > 0.65))
        sample = session.samples.first()
        hidden = [box.id for box in sample.labels.detections if box.confidence == 0.8]
        operate(session, "settle_proposals", sample, "sure", {"yaop": {"filters": [at_most], "hidden": hidden}})
        assert accepted_scores(folder) == {0.7}
        operate(session, "settle_proposals", view="sure", request={"filters": at_most})
        assert "accept 1 box in 1 image" in operate.notices
    assert accepted_scores(folder) == {0.7, 0.8}


def test_proposals_that_arrive_after_the_last_sync_are_not_accepted_unseen(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=2)
    propose(folder, "img-000.jpg", 0.9)
    with opened(folder) as session:
        propose(folder, "img-001.jpg", 0.8)
        assert operate(session, "settle_proposals", scope="all") == "Accepted 1 box; 1 box left."
    assert accepted_scores(folder) == {0.9}


def test_a_models_boxes_in_test_are_held_back_in_a_selection_but_not_in_an_open_image(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=1, split="test")
    propose(folder, "img-000.jpg", 0.9)
    with opened(folder) as session:
        sample = session.samples.first()
        assert "Held back 1 " in operate(session, "settle_proposals", request={"selected": [sample.id]})
        assert operate(session, "settle_proposals", sample) == "Accepted 1 box; 0 boxes left."


def test_marking_says_what_it_changes_and_can_be_undone(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=2, reviewed=False)
    before = open_dataset(folder).hash
    with opened(folder) as session:
        operate(session, "mark_reviewed")
        assert "mark 2 images, with 2 accepted labels, as reviewed" in operate.notices
        assert "0 labels and 2 images" in operate(session, "undo_action")
        assert "no action to undo" in operate(session, "undo_action")
    assert open_dataset(folder).hash == before


def test_a_duplicate_is_named_shown_and_dropped_and_no_verdict_is_preselected(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=2)
    change_image(folder, "img-001.jpg", pixels=open_dataset(folder).images.by_id[stable_id("img-000.jpg")].pixels)
    before, names = open_dataset(folder).hash, ("img-000.jpg", "img-001.jpg")
    found = [("blurred", 0.9, names[:1]), ("duplicate", 0.5, names), ("centre_bias", 0.1, ())]
    findings = [Finding(finding_id(kind), kind, priority, images, "Look.") for kind, priority, images in found]
    remember_run(open_dataset(folder), findings, [], set(names))
    with opened(folder) as session:
        assert operate(session, "decide_finding") == "Required property"
        assert choices(operate, "finding") == ["Centre bias in the whole dataset: Look."]
        sample = sample_named(session, names[0])
        assert operate(session, "decide_finding", sample, "QA: duplicate") == "Required property"
        assert choices(operate, "finding")[0] == "Duplicate in img-000.jpg and img-001.jpg: Look."
        assert {field.view.label for name, field in operate.fields.items() if "picture" in name} == {
            f"{name}, in train" for name in names
        }
        operate(session, "decide_finding", sample, "QA: duplicate", verdict="drop:img-001.jpg")
        assert (session.samples.values("name"), len(open_dataset(folder).labels)) == ([names[0]], 1)
        operate(session, "undo_action")
    assert open_dataset(folder).hash == before


def test_a_partial_overlap_shows_the_shared_ground_and_python_removes_an_image_too(fo, tmp_path, operate):
    folder, names = make_dataset(tmp_path, images=2, size=100), ("img-000.jpg", "img-001.jpg")
    regions = (60.0, 0.0, 100.0, 100.0), (0.0, 0.0, 40.0, 100.0)
    found = Finding(finding_id("overlap"), "overlap", 0.5, names, "Look.", regions=regions)
    remember_run(open_dataset(folder), [found], [], set(names))
    with opened(folder) as session:
        operate(session, "decide_finding", sample_named(session, names[1]))
        assert session.samples.values("finding_boxes.detections.bounding_box") == [[[0.6, 0, 0.4, 1]], [[0, 0, 0.4, 1]]]
    first, second = (unquote(field.default) for name, field in operate.fields.items() if "picture" in name)
    assert 'x="60.0" y="0.0" width="40.0"' in first and 'x="0.0" y="0.0" width="40.0"' in second
    assert "loses the rest of its ground" in operate.notices
    assert yaop.remove_images(folder, names[0]).labels == 1
    assert open_dataset(folder).images.column("name").tolist() == [names[1]]


def test_undo_takes_back_the_fix_of_a_finding_and_its_decision(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=1)
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.with_column("x2", [500.0])
    before, (finding,) = open_dataset(folder).hash, yaop.qa(folder).findings
    with opened(folder) as session:
        assert operate(session, "decide_finding", session.samples.first(), verdict="fixed") == "The finding is fixed."
        assert open_dataset(folder).labels.rows[0].x2 < 500
        assert "1 label and 0 images" in operate(session, "undo_action")
        assert session.samples.values("findings.classifications.finding") == [[finding.id]]
    assert open_dataset(folder).hash == before


def test_the_box_that_is_selected_in_annotate_decides_the_site(fo, tmp_path, operate):
    folder = make_dataset(tmp_path, images=3, sites=True)
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.with_column("image_id", [stable_id("img-000.jpg")] * 3)
    with opened(folder) as session:
        sample = sample_named(session, "img-000.jpg")
        (box,) = (box for box in sample.labels.detections if box.site == "site-002")
        editing = {"yaop": {"editing": box.id}}
        assert "not a date" in operate(session, "record_visit", sample, request=editing, date="soon")
        operate(session, "record_visit", sample, request=editing)
        assert choices(operate, "subject") == ["Site 2", "Site 0", "Site 1"]
        assert operate(session, "remove_site", sample, request=editing) == "Removed Site 2 and 0 labels."
        assert "leaves 1 other label as proposals" in operate.notices
    dataset = open_dataset(folder)
    assert [visit.site_id for visit in dataset.visits] == [site.id for site in dataset.sites if site.withdrawn]
    assert [visit.site_id for visit in dataset.visits] == ["site-002"]
