"""Synthetic truth and predictions for the scorer's tests."""

import numpy as np
import shapely
from pycocotools import mask as coco_masks

from yaop.geometry.box_math import from_xywh
from yaop.geometry.tracing import mask_of
from yaop.records.boxes import Boxes
from yaop.records.rows import Category, Image, Label
from yaop.records.table import Table
from yaop.records.truth import Truth


def drawn_by_pycocotools(outline, height, width):
    """The mask of an outline. pycocotools draws each ring, and a polygon is what lies in an odd number of its rings."""
    mask = np.zeros((height, width), bool)
    for part in shapely.get_parts(outline):
        rings = [shapely.get_coordinates(ring).ravel().tolist() for ring in shapely.get_rings(part)]
        if rings:
            mask |= sum(map(mask_of, coco_masks.frPyObjects(rings, height, width))) % 2 == 1
    return mask


def truth_from(labels, image_ids=None, category_ids=None, *, site_ids=None, image_columns=None, side_px=640, **fields):
    image_ids = np.unique(labels.image_id) if image_ids is None else np.asarray(image_ids)
    category_ids = np.unique(labels.category_id) if category_ids is None else category_ids
    size = np.full(len(image_ids), side_px)
    images = Table.from_columns(
        Image,
        id=image_ids,
        name=[f"{image_id}.jpg" for image_id in image_ids],
        width_px=size,
        height_px=size,
        synthetic=size > 0,
        **(image_columns or {}),
    )
    table = Table.from_columns(
        Label,
        id=np.arange(len(labels)),
        image_id=labels.image_id,
        category_id=labels.category_id,
        crowd=labels.crowd,
        area=[None if np.isnan(area) else area for area in labels.area],
        outline=[None] * len(labels) if labels.outline is None else labels.outline.stored,
        origin=np.where(labels.unmapped, "unmapped", "imported"),
        site_id=site_ids or [None] * len(labels),
        **dict(zip(("x1", "y1", "x2", "y2"), labels.xyxy.T, strict=True)),
    )
    categories = Table.of(Category, [Category(id=int(number), name=f"class {number}") for number in category_ids])
    return Truth("synthetic", categories, images, labels=table, **fields)


def awkward_case(seed):
    """Crowds, tied scores, overlaps and areas exactly on the thresholds, empty images and classes, and crowded ones."""
    rng = np.random.default_rng(seed)
    image_ids = np.sort(rng.choice(2**49, rng.integers(1, 5), replace=False))
    category_ids = np.arange(rng.integers(1, 4)) * 1024
    shift = rng.choice([0.0, 0.1, 7.37])

    def draw(count):
        return np.column_stack(
            [rng.integers(0, 5, (count, 2)) * 8 + shift, rng.choice([16, 32, 40, 64, 96, 128], (count, 2))]
        )

    def owners(count):
        return {"image_id": rng.choice(image_ids, count), "category_id": rng.choice(category_ids, count)}

    label_xywh, box_xywh = draw(rng.choice([1, 6, 60])), draw(rng.choice([0, 3, 40, 260]))
    labels = Boxes.of(
        from_xywh(label_xywh),
        crowd=rng.random(len(label_xywh)) < 0.15,
        area=label_xywh[:, 2] * label_xywh[:, 3] * rng.choice([1, 0.5], len(label_xywh)),
        **owners(len(label_xywh)),
    )
    score = rng.random(len(box_xywh)).round(rng.choice([1, 2, 15]))
    boxes = Boxes.of(from_xywh(box_xywh), score=score, area=box_xywh[:, 2] * box_xywh[:, 3], **owners(len(box_xywh)))
    return truth_from(labels, image_ids, category_ids), boxes
