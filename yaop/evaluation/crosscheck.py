"""Compute COCO's figures with pycocotools, as an independent check of yaop's own."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from yaop.evaluation.outline_checks import image_sizes
from yaop.geometry.box_math import to_xywh
from yaop.metrics.coco_figures import FIGURES
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth


def _add_masks(annotations: list[dict[str, Any]], boxes: Boxes, sizes: dict[int, Any], *, are_labels: bool) -> None:
    """Give each annotation its mask, and each label that states no area that of its mask.

    pycocotools draws the outlines itself, except those with holes, which COCO's polygons cannot hold.
    """
    import shapely
    from pycocotools import mask as coco_masks

    from yaop.geometry.tracing import run_lengths_of

    stored = np.full(len(boxes), None) if boxes.outline is None else boxes.outline.stored
    for row, xyxy, outline in zip(annotations, boxes.xyxy, stored, strict=True):
        if outline is None:
            row["iscrowd"] = are_labels
        runs = outline
        if not isinstance(outline, dict):
            shape = shapely.from_wkb(outline) if outline else shapely.box(*xyxy) if are_labels else shapely.Polygon()
            parts, size = shapely.get_parts(shape), sizes[row["image_id"]]
            if shape.is_empty or shapely.get_num_interior_rings(parts).any():
                runs = run_lengths_of(shape, *size)
            else:
                rings = [shapely.get_coordinates(part).ravel().tolist() for part in parts]
                runs = coco_masks.merge(coco_masks.frPyObjects(rings, *size))
        row["segmentation"] = runs
        if np.isnan(row["area"]):
            row["area"] = float(coco_masks.area(runs))


def _indexed(truth: Truth, boxes: Boxes, sizes: dict[int, Any], shapes: Shapes, *, are_labels: bool) -> Any:
    from pycocotools.coco import COCO

    area = truth.labels.column("area") if are_labels and shapes == "outlines" else boxes.area
    keys = ("image_id", "category_id", "bbox", "area", "iscrowd", "score")
    columns = (boxes.image_id, boxes.category_id, to_xywh(boxes.xyxy), area, boxes.crowd, boxes.score)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    annotations = [dict(zip(keys, row, strict=True)) for row in rows]
    if shapes == "outlines":
        _add_masks(annotations, boxes, sizes, are_labels=are_labels)
    # COCO's crowds belong to one class, so unmapped ground is listed once for each class.
    if boxes.unmapped.any():
        copies: list[dict[str, Any]] = []
        outlines = iter(boxes[boxes.unmapped].shapes)
        for row, unmapped in zip(annotations, boxes.unmapped, strict=True):
            shaped = {"outline": next(outlines)} if unmapped and shapes == "boxes" else {}
            copies += [row | shaped | {"category_id": one.id} for one in truth.categories] if unmapped else [row]
        annotations = copies
    # `loadRes` is avoided because it fails on an empty list. The ids start at 1 because id 0 would read as no match.
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id, "height": height, "width": width} for image_id, (height, width) in sizes.items()],
        "categories": [{"id": category.id} for category in truth.categories],
        "annotations": [row | {"id": number} for number, row in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def _share_inside(bbox: list[float], outline: Any) -> float:
    import shapely

    x, y, width, height = bbox
    box = shapely.box(x, y, x + width, y + height)
    return float(box.intersection(outline).area / box.area) if box.area else 0.0


def pycocotools_figures(truth: Truth, boxes: Boxes, shapes: Shapes = "boxes") -> dict[str, float]:
    """Return COCO's twelve `bbox` or `segm` figures, under the keys of `Scores.coco`."""
    from pycocotools.cocoeval import COCOeval

    class ByShape(COCOeval):  # type: ignore[misc]
        """pycocotools measures a crowd by its bounding box. This measures unmapped ground by its outline."""

        def computeIoU(self, image_id: int, category_id: int) -> Any:
            overlaps = super().computeIoU(image_id, category_id)
            for column, label in enumerate(self._gts[image_id, category_id]):
                if "outline" in label and len(overlaps):
                    found = sorted(self._dts[image_id, category_id], key=lambda box: -box["score"])[: len(overlaps)]
                    overlaps[:, column] = [_share_inside(box["bbox"], label["outline"]) for box in found]
            return overlaps

    outlines = shapes == "outlines"
    by_image = image_sizes(truth, boxes).tolist() if outlines else [(0, 0)] * len(truth.images)
    sizes = dict(zip(truth.images.column("id").tolist(), by_image, strict=True))
    # pycocotools prints its progress, and has no option to turn that off.
    with redirect_stdout(io.StringIO()):
        labels = _indexed(truth, truth.boxes, sizes, shapes, are_labels=True)
        found = _indexed(truth, boxes, sizes, shapes, are_labels=False)
        evaluation = ByShape(labels, found, "segm" if outlines else "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(zip(FIGURES, evaluation.stats.tolist(), strict=True))
