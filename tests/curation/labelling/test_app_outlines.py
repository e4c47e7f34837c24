"""Outlines on their way to the App and back, with no browser."""

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

from tests.builders import make_dataset
from tests.curation.labelling.test_merging import IMAGE, LABEL, NEW, App, update
from tests.curation.labelling.test_working_copy import opened
from yaop.curation.label_boxes import corners_of, shape_fields
from yaop.curation.labelling.edit_merging import conflicts_of
from yaop.curation.labelling.snapshots import AppOutline
from yaop.dataset.store import open_dataset
from yaop.geometry.tracing import traced
from yaop.records.outline_column import outline_wkb

BOX = (10, 20, 40, 60)
DIAMOND = shapely.Polygon([(10, 40), (25, 20), (40, 40), (25, 60)])
_Y, _X = np.mgrid[:100, :100]
_RADIUS = np.hypot(_X - 30, _Y - 40)
TRACED = traced((_RADIUS < 20) & (_RADIUS > 6) | (np.hypot(_X - 70, _Y - 40) < 8))
"""A ring and a disc beside it, with a point at every pixel."""


def outline_of(label):
    return shapely.from_wkb(label.outline)


def boxed_dataset(path, **options):
    folder = make_dataset(path, images=1, size=100, **options)
    update(folder, "labels", LABEL, **shape_fields(BOX))
    return folder


def with_outline(folder, outline, **fields):
    update(folder, "labels", LABEL, outline=outline_wkb(outline), **fields)
    return folder


@pytest.fixture
def folder(tmp_path):
    return boxed_dataset(tmp_path)


def rings(*shapes_px):
    return tuple(tuple((x / 100, y / 100) for x, y in points) for points in shapes_px)


def drawn(app, *shapes_px):
    return app.set(outlines=app.editable.outlines | {NEW: AppOutline(points=rings(*shapes_px))})


def changed(app, **fields):
    ((key, outline),) = app.editable.outlines.items()
    return app.set(outlines={key: replace(outline, **fields)})


def test_a_traced_outline_is_shown_with_few_points_and_keeps_its_bytes_while_its_label_changes(folder):
    app = App(with_outline(folder, TRACED, outline_state="proposed", outlined_by="sam"))
    (shown,) = app.editable.outlines.values()
    assert (shown.state, len(shown.points)) == ("proposed", 3)
    assert sum(map(len, shown.points)) < shapely.get_num_coordinates(TRACED) / 4
    label = changed(app, state="accepted").change(crowd=True).sync().labels.by_id[LABEL]
    assert (label.outline, label.outline_state, label.outlined_by) == (outline_wkb(TRACED), None, "sam")
    assert corners_of(label) == BOX


def test_dragging_one_point_changes_only_its_two_edges(folder):
    app = App(with_outline(folder, TRACED))
    (shown,) = app.editable.outlines.values()
    ring = min(shown.points, key=min)
    at = ring.index(min(ring))
    moved = (*ring[:at], (0.02, ring[at][1]), *ring[at + 1 :])
    points = tuple(moved if each == ring else each for each in shown.points)
    label = changed(app, points=points).sync().labels.by_id[LABEL]
    touched = shapely.MultiPoint(np.multiply([ring[at - 1], moved[at], ring[(at + 1) % len(ring)]], 100)).convex_hull
    difference = outline_of(label) ^ TRACED
    assert difference.area > 20 and touched.buffer(3).covers(difference)
    assert corners_of(label) == BOX


def test_a_deleted_point_is_not_taken_for_hidden_detail(folder):
    zigzag = shapely.Polygon([(10, 60), *((10 + 2 * step, 20 + 2 * (step % 2)) for step in range(31)), (70, 60)])
    app = App(with_outline(folder, zigzag))
    ((ring,),) = (outline.points for outline in app.editable.outlines.values())
    tooth = next(point for point in ring if point[1] == 0.22)
    label = changed(app, points=(tuple(point for point in ring if point != tooth),)).sync().labels.by_id[LABEL]
    assert outline_of(label).area > zigzag.area


def test_a_new_outline_joins_the_box_that_it_fits_and_leaves_it_where_it_is(folder):
    (label,) = drawn(App(folder), [(12, 22), (44, 22), (30, 58)]).sync().labels
    assert corners_of(label) == BOX and outline_of(label).area == 576


def test_the_class_of_a_new_outline_counts_only_for_a_new_label(folder):
    on_box, apart = rings([(12, 22), (44, 22), (30, 58)]), rings([(60, 60), (90, 60), (60, 90)])
    outlines = {key * 24: AppOutline(label="scar", points=points) for key, points in (("e", on_box), ("f", apart))}
    dataset = App(folder).set(outlines=outlines).sync()
    names = {label.id == LABEL: dataset.categories.by_id[label.category_id].name for label in dataset.labels}
    assert names == {True: "landslide", False: "scar"}


def test_the_box_of_a_drawn_outline_follows_it(folder):
    app = App(with_outline(folder, DIAMOND))
    (label,) = changed(app, points=rings([(10, 40), (25, 20), (70, 40), (25, 60)])).sync().labels
    assert corners_of(label) == (10, 20, 70, 60)


def test_an_outline_that_is_drawn_again_takes_the_place_of_the_deleted_one(folder):
    dataset = drawn(App(with_outline(folder, DIAMOND)).set(outlines={}), [(10, 20), (40, 20), (10, 60)]).sync()
    assert [(outline_of(label).area, label.outline_state) for label in dataset.labels] == [(600, None)]
    assert conflicts_of(dataset) == []


def test_deleting_an_outline_keeps_its_box(folder):
    (label,) = App(with_outline(folder, DIAMOND)).set(outlines={}).sync().labels
    assert (label.state, label.outline_state) == ("accepted", "dismissed")


def test_moving_a_proposed_box_accepts_the_box_but_not_its_outline(folder):
    app = App(with_outline(folder, DIAMOND, state="proposed", origin="model"))
    (label,) = app.change(bounding_box=(0.1, 0.2, 0.35, 0.4)).sync().labels
    assert (label.state, label.outline_state, label.outline) == ("accepted", "proposed", outline_wkb(DIAMOND))


def test_an_outline_that_both_sides_changed_stays_and_ours_becomes_a_proposal(folder):
    app = changed(App(with_outline(folder, DIAMOND)), points=rings([(10, 20), (40, 20), (10, 60)]))
    with_outline(folder, shapely.box(*BOX))
    dataset = app.sync()
    areas = {label.state: outline_of(label).area for label in dataset.labels}
    assert (areas, len(conflicts_of(dataset))) == ({"accepted": 1200, "proposed": 600}, 1)


@pytest.mark.parametrize(
    ("points", "told"),
    [
        ([(60, 60), (70, 70)], "no area"),
        ([(160, 60), (170, 70), (160, 80)], "no area"),
        ([(60, 60), (70, 70), (float("nan"), 80)], "not a position"),
        ([(60 + index / 5000, 60 + index % 2) for index in range(100_001)], "the limit is 100,000"),
    ],
    ids=["line", "outside", "nan", "huge"],
)
def test_a_shape_that_cannot_be_mended_is_a_conflict(folder, points, told):
    dataset = drawn(App(folder), points).sync()
    assert len(dataset.labels) == 1 and told in conflicts_of(dataset)[0].message


def test_a_sync_mends_shapes_and_names_all_that_stays_behind_each_time(fo, folder, caplog):
    with opened(with_outline(folder, TRACED)) as session:
        sample = session.samples.first()
        bow_tie = fo.Polyline(points=rings([(60, 70), (120, 90), (120, 70), (60, 90)]))
        sample.outlines.polylines += [bow_tie, fo.Polyline(points=rings([(5, 5)]))]
        mask = np.array([[1, 1], [1, 0]], bool)
        sample.labels.detections.append(fo.Detection(bounding_box=[0, 0.8, 0.2, 0.2], mask=mask, tags=["odd"], age=3))
        sample["crown"] = fo.Keypoints(keypoints=[fo.Keypoint(points=[(0.5, 0.5)])])
        sample["weather"] = fo.Classification(label="fog")
        sample.findings.classifications.append(fo.Classification(label="mine"))
        sample.save()
        session.sync()
    assert "img-000.jpg: the outline in the box 60 70 100 90 crosses itself, and was mended" in caplog.text
    assert "reaches outside its image, and was mended" in caplog.text
    for thing in ('field "crown"', 'field "weather"', 'tag "odd" on 1 label', 'attribute "age"', "1 single point"):
        assert caplog.text.count(thing) == 2
    labels = open_dataset(folder).labels
    assert labels.by_id[LABEL].outline == outline_wkb(TRACED)
    assert sorted(round(outline_of(label).area) for label in labels.without([LABEL])) == [300, 333]


def test_proposed_outlines_are_counted_held_back_in_test_accepted_and_undone(fo, tmp_path, operate):
    folder = boxed_dataset(tmp_path, split="test")
    before = open_dataset(with_outline(folder, DIAMOND, outline_state="proposed", outlined_by="sam")).hash
    with opened(folder) as session:
        assert len(session.samples.load_saved_view("proposals")) == 1
        assert "Held back 1 " in operate(session, "settle_proposals")
        assert operate(session, "settle_proposals", held_out=True).startswith("Accepted 0 boxes and 1 outline")
        assert "accept 0 boxes and 1 outline in 1 image" in operate.notices
        assert session.samples.values("outlines.polylines.state") == [["accepted"]]
        assert corners_of(open_dataset(folder).labels.by_id[LABEL]) == BOX
        assert "1 label and 0 images" in operate(session, "undo_action")
    assert open_dataset(folder).hash == before


def test_without_the_models_extra_the_outline_is_an_ellipse_that_plain_accepting_leaves(
    fo, folder, operate, monkeypatch
):
    for module in ("outlining.assistant", "labelling.outline_operator"):
        monkeypatch.setattr(f"yaop.curation.{module}.has_extra", lambda extra: False)
    with opened(folder) as session:
        sample = session.samples.first()
        assert operate(session, "outline_site", sample).startswith("Changed 1 label")
        assert "will be an ellipse" in operate.notices
        operate(session, "settle_proposals", sample)
        assert "leaves 1 ellipse" in operate.notices
    (label,) = open_dataset(folder).labels
    assert (label.outline_state, label.outlined_by, label.image_id) == ("proposed", "ellipse", IMAGE)
    assert outline_of(label).area == pytest.approx(np.pi * 15 * 20, rel=0.01)


def test_deleting_the_field_of_outlines_deletes_no_outline_and_any_missing_field_comes_back(fo, folder):
    before = open_dataset(with_outline(folder, DIAMOND)).hash
    with opened(folder) as session:
        session.samples.delete_sample_field("outlines")
        session.sync()
        assert session.samples.count("outlines.polylines") == 1
        session.samples.delete_sample_field("findings")
        session.sync()
        assert session.samples.has_field("findings")
    assert open_dataset(folder).hash == before
