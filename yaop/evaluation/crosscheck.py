"""COCO's figures from pycocotools itself, as an independent check of ours."""

import io
from contextlib import redirect_stdout
from typing import Any

from yaop.geometry.boxes import to_xywh
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth
from yaop.scoring.coco import FIGURES


def _indexed(truth: Truth, boxes: Boxes) -> Any:
    from pycocotools.coco import COCO

    keys = ("image_id", "category_id", "bbox", "area", "iscrowd", "score")
    columns = (boxes.image_id, boxes.category_id, to_xywh(boxes.xyxy), boxes.area, boxes.crowd, boxes.score)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    # Built directly, since `loadRes` fails on an empty list; numbered from 1, since a match with id 0 reads as none.
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in truth.images.column("id").tolist()],
        "categories": [{"id": category.id} for category in truth.categories],
        "annotations": [dict(zip(keys, row, strict=True), id=number) for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


def pycocotools_figures(truth: Truth, boxes: Boxes) -> dict[str, float]:
    """The twelve figures, under the keys of `Scores.coco`."""
    from pycocotools.cocoeval import COCOeval

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(truth, truth.boxes), _indexed(truth, boxes), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(zip(FIGURES, evaluation.stats.tolist(), strict=True))
