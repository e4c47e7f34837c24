"""`score` and `compare` by outlines. Every expected area is worked by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yaop
from tests.metrics.cases import truth_from
from yaop.records.outline_column import Outlines

SQUARE = shapely.box(0, 0, 20, 20)
CORNER = SQUARE - shapely.box(5, 5, 20, 20)
"""An L of 175 px, with the same box as the square."""


def outlined(*shapes, **columns):
    return yaop.Boxes.of(shapely.bounds(shapes), outline=shapes, **columns)


def by_outlines(labels, found, images=1, **options):
    truth = truth_from(labels, np.arange(images), [1])
    return yaop.score(truth, found, shapes="outlines", **{"resamples": 0} | options)


def test_a_perfect_box_around_another_shape_is_right_only_as_a_box():
    truth, found = truth_from(outlined(CORNER)), outlined(SQUARE)
    boxes, outlines = (yaop.score(truth, found, shapes=shapes) for shapes in ("boxes", "outlines"))
    assert (boxes.f1, boxes.area, "area_iou" in boxes.intervals) == (1, None, False)
    assert (outlines.f1, outlines.errors["localisation"]) == (0, 1)
    assert vars(outlines.area) == {"iou": 175 / 400, "precision": 175 / 400, "recall": 1, "f1": 350 / 575}
    assert all(low <= outlines.headline[name] <= high for name, (low, high) in outlines.intervals.items())


def test_area_is_pooled_over_images_and_counts_each_pixel_once():
    labels = outlined(SQUARE, shapely.box(0, 0, 10, 10), image_id=[0, 1])
    found = outlined(SQUARE, shapely.box(10, 0, 30, 20), shapely.box(0, 0, 99, 99), score=[0.9, 0.8, 0.1])
    area = by_outlines(labels, found, images=2).area
    assert (area.iou, area.precision, area.recall) == (400 / 700, 400 / 600, 400 / 500)


def test_a_true_box_with_no_outline_is_an_ignored_region_and_is_counted():
    labels = yaop.Boxes.join([outlined(CORNER), yaop.Boxes.of([[40, 0, 60, 20]])])
    scores = by_outlines(labels, outlined(CORNER, shapely.box(45, 0, 65, 10)))
    assert (scores.tp, scores.fp, scores.fn, scores.ignored_regions, scores.without_outline) == (1, 0, 0, 1, 1)
    assert scores.area.iou == 175 / 225
    assert any("1 box with no accepted outline" in caveat for caveat in scores.caveats)


def test_unmapped_ground_is_ignored_by_its_shape():
    collar = shapely.box(0, 0, 96, 96) - shapely.box(20, 20, 76, 76)
    labels = outlined(collar, shapely.box(20, 20, 30, 30), crowd=[True, False], unmapped=[True, False])
    scores = by_outlines(labels, outlined(shapely.box(18, 20, 30, 30), SQUARE, shapely.box(50, 50, 60, 60)))
    assert (scores.tp, scores.fp, scores.area.iou, scores.without_outline) == (1, 1, 0.5, 0)


def test_a_prediction_with_no_outline_is_never_a_filled_rectangle():
    found = yaop.Boxes.join([yaop.Boxes.of([SQUARE.bounds]), outlined(shapely.box(0, 0, 2, 20))])
    scores = by_outlines(outlined(SQUARE), found)
    assert (scores.tp, scores.fp, scores.area.recall) == (0, 2, 0.1)
    assert any("1 box with no outline" in caveat for caveat in scores.caveats)


def test_boxes_alone_stop_with_the_way_out():
    bare = yaop.Boxes.of([SQUARE.bounds])
    with pytest.raises(yaop.InputError, match=r"no prediction has an outline.*\n.*--shapes boxes"):
        by_outlines(outlined(SQUARE), bare)
    with pytest.raises(yaop.InputError, match=r"no label .* has an accepted outline.*\n.*yaop outline"):
        by_outlines(bare, outlined(SQUARE))
    with pytest.raises(yaop.InputError, match='"boxes" or "outlines"'):
        yaop.score(bare, bare, shapes="masks")
    assert by_outlines(outlined(SQUARE), yaop.Boxes.of([])).area.iou == 0


@pytest.mark.parametrize("shapes", ["boxes", "outlines"])
def test_false_alarms_are_counted_on_images_with_no_label_of_any_kind(shapes):
    truth = truth_from(outlined(SQUARE, SQUARE, image_id=[0, 1], crowd=[False, True]), np.arange(6))
    found = outlined(*[shapely.box(50, 50, 60, 60)] * 5, image_id=[0, 1, 2, 2, 3], score=[1, 1, 1, 1, 0.1])
    free = yaop.score(truth, found, shapes=shapes, resamples=0).landslide_free
    assert vars(free) == {"images": 4, "with_false_alarm": 1, "share": 0.25}


def test_the_threshold_for_outlines_has_the_best_area_iou_and_not_the_best_f1():
    large = shapely.box(100, 100, 300, 300)
    truth = truth_from(outlined(SQUARE, large))
    found = outlined(SQUARE, shapely.box(100, 100, 180, 300), shapely.box(400, 0, 600, 200), score=[0.9, 0.5, 0.1])
    assert yaop.choose_threshold(truth, found) == 0.7
    assert yaop.choose_threshold(truth, found, shapes="outlines") == 0.3
    test = replace(truth, name="test")
    assert yaop.score(test, found, shapes="outlines", val=found, val_truth=truth, resamples=0).min_score == 0.3


def test_compare_tests_the_area_figures():
    image_id = np.arange(12)
    truth = truth_from(outlined(*[CORNER] * 12, image_id=image_id))
    exact, loose = (outlined(*[shape] * 12, image_id=image_id) for shape in (CORNER, SQUARE))
    tests = yaop.compare(truth, exact, loose, shapes="outlines").differences
    assert (tests["area_iou"].difference, tests["area_iou"].significant) == (pytest.approx(1 - 175 / 400), True)
    assert (tests["area_recall"].difference, tests["area_recall"].significant) == (0, False)
    assert not yaop.compare(truth, exact, loose).differences["f1"].significant


def test_masks_and_polygons_in_memory_need_no_image_size():
    mask = np.zeros((30, 50), bool)
    mask[:20, :10] = True
    half = yaop.Boxes.of([[0, 0, 10, 20]], outline=Outlines.of_masks([mask]))
    for labels, found in (
        (outlined(SQUARE), half),
        (half, outlined(SQUARE)),
        (outlined(SQUARE), outlined(*half.shapes)),
    ):
        assert yaop.score(labels, found, shapes="outlines", resamples=0).area.iou == 0.5
    with pytest.raises(yaop.InputError, match=r"the mask is 50x30 px, but the image is 30x50 px"):
        yaop.score(half, replace(half, outline=Outlines.of_masks([mask.T])), shapes="outlines")


def test_the_report_draws_outlines_only_when_they_are_scored(tmp_path):
    truth, found = truth_from(outlined(CORNER)), outlined(shapely.box(0, 0, 20, 2))
    for shapes in ("boxes", "outlines"):
        yaop.score(truth, found, shapes=shapes, resamples=0, report=tmp_path / f"{shapes}.html")
    boxes, outlines = ((tmp_path / f"{name}.html").read_text(encoding="utf-8") for name in ("boxes", "outlines"))
    for sign in ('class="outline"', "Area IoU", f"the nearest detection has IoU {40 / 175:.2f}"):
        assert sign in outlines
        assert sign not in boxes


@pytest.mark.parametrize("with_boxes", [False, True])
def test_the_command_gives_pycocotools_figures_for_the_same_files(tmp_path, cli, with_boxes):
    rng = np.random.default_rng(0)

    def entry(corners):
        [runs] = coco_masks.frPyObjects([corners.ravel().tolist()], 150, 200)
        text = {"size": runs["size"], "counts": runs["counts"].decode()}
        return {"category_id": 1, "segmentation": text, "bbox": coco_masks.toBbox(runs).tolist()}, coco_masks.area(runs)

    labels, results = [], []
    for number in range(1, 31):
        corners = (rng.uniform(5, 20, 2) + np.array([[0, 0], [1, 0.1], [0.4, 1]]) * rng.uniform(20, 125)).round(2)
        label, area = entry(corners)
        polygon = {"segmentation": [corners.ravel().tolist()]} if number % 2 else {}
        labels.append(
            label | polygon | {"id": number, "image_id": number, "area": int(area), "iscrowd": number % 10 == 0}
        )
        results.append(entry(corners + rng.normal(0, 4, (3, 2)))[0] | {"image_id": number, "score": rng.random()})
        if not with_boxes:
            del results[-1]["bbox"]
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 200, "height": 150} for number in range(1, 31)]
    truth = {"info": {}, "images": images, "annotations": labels, "categories": [{"id": 1, "name": "landslide"}]}
    (tmp_path / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
    (tmp_path / "results.json").write_text(json.dumps(results), encoding="utf-8")
    scores = cli("score", tmp_path / "truth.json", tmp_path / "results.json", "--shapes", "outlines", "--json").json
    coco = COCO(tmp_path / "truth.json")
    evaluation = COCOeval(coco, coco.loadRes(results), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert list(scores["coco"].values()) == pytest.approx(evaluation.stats.tolist(), abs=1e-9)
    assert list(scores["area"]) == ["iou", "precision", "recall", "f1"]
    assert scores["intervals"]["area_iou"][0] < scores["area"]["iou"] < scores["intervals"]["area_iou"][1]
