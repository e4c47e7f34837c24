"""Scoring by outlines, against pycocotools and against counts of pixels."""

import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.metrics.cases import drawn_by_pycocotools, truth_from
from yaop.evaluation.crosscheck import pycocotools_figures
from yaop.evaluation.judgement import Judgement
from yaop.geometry.tracing import filled
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

SIDE = 160


def awkward_outline(rng):
    """Rectangles whose overlaps and areas lie on the thresholds, rings, triangles, pairs of parts and slivers."""
    x, y = rng.integers(0, 4, 2) * 8 + rng.choice([0, 0, 0.3])
    width, height = rng.choice([16, 32, 40, 64, 96, 128], 2)
    whole = shapely.box(x, y, x + width, y + height)
    forms = [
        whole,
        whole - whole.buffer(-6),
        whole - whole.centroid.buffer(5),
        shapely.Polygon([(x, y), (x + width, y + 3), (x + 5, y + height)]),
        whole - shapely.box(x + 6, 0, x + 10, SIDE + 9),
        shapely.box(x, y, x + 0.1, y + height),
    ]
    return forms[rng.choice(len(forms), p=[0.4, 0.15, 0.15, 0.1, 0.15, 0.05])]


def outlined_case(seed, *, with_gaps):
    """With gaps, there is unmapped ground, and some labels and predictions have no outline."""
    rng = np.random.default_rng(seed)
    image_ids, category_ids = np.arange(1, rng.integers(2, 5)), np.arange(1, rng.integers(2, 4))

    def draw(count, **columns):
        shapes = np.array([awkward_outline(rng) for _ in range(count)], object)
        owners = {"image_id": rng.choice(image_ids, count), "category_id": rng.choice(category_ids, count)}
        xyxy = shapely.bounds(shapes)
        shapes[rng.random(count) < 0.15 * with_gaps] = None
        return Boxes.of(xyxy, outline=shapes, **owners, **columns)

    count = rng.choice([1, 6, 30])
    labels = draw(count, crowd=rng.random(count) < 0.15, area=np.nan)
    unmapped = labels.crowd & labels.has_outline & (rng.random(count) < 0.5 * with_gaps)
    truth = truth_from(replace(labels, unmapped=unmapped), image_ids, category_ids, side_px=SIDE)
    count = rng.choice([3, 40, 130])
    boxes = draw(count, score=rng.random(count).round(rng.choice([1, 15])))
    as_masks = boxes.has_outline & (rng.random(count) < 0.5)
    stored = boxes.outline.stored.copy()
    stored[as_masks] = Outlines.of_masks(filled(shape, SIDE, SIDE) for shape in boxes[as_masks].shapes).stored
    return truth, replace(boxes, outline=Outlines(stored))


def stock_figures(truth, boxes):
    """pycocotools as its users run it, with `loadRes`."""

    def rows(own, **columns):
        for row, stored in enumerate(own.outline.stored):
            if not isinstance(stored, dict):
                [stored] = Outlines.of_masks([drawn_by_pycocotools(shapely.from_wkb(stored), SIDE, SIDE)]).stored
            yield {"image_id": own.image_id[row], "category_id": own.category_id[row], "segmentation": stored} | {
                name: column[row] for name, column in columns.items()
            }

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        areas = [filled(shape, SIDE, SIDE).sum() for shape in truth.boxes.shapes]
        coco.dataset = {
            "info": {},
            "images": [{"id": image.id, "height": SIDE, "width": SIDE} for image in truth.images],
            "categories": [{"id": category.id} for category in truth.categories],
            "annotations": list(rows(truth.boxes, id=range(1, 99), iscrowd=truth.boxes.crowd, area=areas)),
        }
        coco.createIndex()
        found = coco.loadRes(list(rows(boxes, score=boxes.score)))
        evaluation = COCOeval(coco, found, "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats.tolist(), [row["area"] for row in found.dataset["annotations"]]


@pytest.mark.parametrize("seed", range(20))
def test_the_twelve_figures_equal_those_of_stock_pycocotools(seed):
    truth, boxes = outlined_case(seed, with_gaps=False)
    expected, areas = stock_figures(truth, boxes)
    figures = Judgement(truth, replace(boxes, area=np.array(areas, float)), "outlines").coco
    assert list(figures.values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(20, 35))
def test_the_cross_check_agrees_with_unmapped_ground_and_missing_outlines(seed):
    truth, boxes = outlined_case(seed, with_gaps=True)
    expected = pycocotools_figures(truth, boxes, "outlines")
    assert Judgement(truth, boxes, "outlines").coco == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(35, 45))
def test_the_area_at_every_threshold_equals_a_count_of_pixels(seed):
    truth, boxes = outlined_case(seed, with_gaps=True)
    labels = truth.boxes
    true, ignored = np.zeros((2, len(truth.images) + 1, SIDE, SIDE), bool)
    for image, xyxy, crowd, shape in zip(labels.image_id, labels.xyxy, labels.crowd, labels.shapes, strict=True):
        (ignored if crowd or shape is None else true)[image] |= filled(shape or shapely.box(*xyxy), SIDE, SIDE)
    best = np.full(true.shape, -1.0)
    for image, score, shape in zip(boxes.image_id, boxes.score, boxes.shapes, strict=True):
        if shape:
            best[image] = np.maximum(best[image], np.where(filled(shape, SIDE, SIDE), score, -1))
    on_true, on_false = best[true & ~ignored], best[~true & ~ignored]
    judgement = Judgement(truth, boxes, "outlines")
    curve = judgement.area_gains.curve()
    assert curve.score.tolist() == sorted(set(boxes.score), reverse=True)
    for score, *counts in zip(*curve, strict=True):
        assert counts == [(on_true >= score).sum(), (on_false >= score).sum(), (on_true < score).sum()]
    ious = curve.tp_px / np.maximum(curve.tp_px + curve.fp_px + curve.fn_px, 1)
    assert not ious.any() or judgement.area(judgement.best_threshold).iou == pytest.approx(ious.max())
