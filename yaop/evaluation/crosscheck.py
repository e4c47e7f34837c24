"""Compute COCO's figures with pycocotools, as an independent check of yaop's own."""

import io
from contextlib import redirect_stdout
from typing import Any

from yaop.geometry.box_math import to_xywh
from yaop.metrics.coco_figures import FIGURES
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth


def _indexed(truth: Truth, boxes: Boxes) -> Any:
    from pycocotools.coco import COCO

    keys = ("image_id", "category_id", "bbox", "area", "iscrowd", "score")
    columns = (boxes.image_id, boxes.category_id, to_xywh(boxes.xyxy), boxes.area, boxes.crowd, boxes.score)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    annotations = [dict(zip(keys, row, strict=True)) for row in rows]
    # COCO's crowds belong to one class, so unmapped ground is listed once for each class.
    if boxes.unmapped.any():
        copies: list[dict[str, Any]] = []
        for row, outline, unmapped in zip(annotations, boxes.shapes, boxes.unmapped, strict=True):
            copies += (
                [row | {"category_id": one.id, "outline": outline} for one in truth.categories] if unmapped else [row]
            )
        annotations = copies
    # `loadRes` is avoided because it fails on an empty list. The ids start at 1 because id 0 would read as no match.
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in truth.images.column("id").tolist()],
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


def pycocotools_figures(truth: Truth, boxes: Boxes) -> dict[str, float]:
    """Return COCO's twelve figures, under the keys of `Scores.coco`."""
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

    # pycocotools prints its progress, and has no option to turn that off.
    with redirect_stdout(io.StringIO()):
        evaluation = ByShape(_indexed(truth, truth.boxes), _indexed(truth, boxes), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(zip(FIGURES, evaluation.stats.tolist(), strict=True))
