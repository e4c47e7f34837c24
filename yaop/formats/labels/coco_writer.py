"""Writing COCO's JSON, with the dataset's own image and category ids."""

from typing import Any

import msgspec
import numpy as np

from yaop.formats.labels.outgoing import Outgoing, Page, pages_of
from yaop.geometry.boxes import to_xywh
from yaop.records.truth import Truth


def _document(truth: Truth, pages: list[Page]) -> dict[str, Any]:
    category_ids = truth.categories.column("id").tolist()
    boxes = [(page, box) for page in pages for box in page.boxes]
    bboxes = to_xywh(np.array([box.corners for _, box in boxes]).reshape(-1, 4)).tolist()
    return {
        "info": {"description": "Exported by yaop", "version": truth.version or ""},
        "licenses": [],
        "categories": [{"id": row.id, "name": row.name, "supercategory": ""} for row in truth.categories],
        "images": [
            {"id": page.id, "file_name": page.name, "width": page.width_px, "height": page.height_px} for page in pages
        ],
        # Numbered from 1, since pycocotools never matches an annotation whose id is 0.
        "annotations": [
            {
                "id": number,
                "image_id": page.id,
                "category_id": category_ids[box.class_index],
                "bbox": bbox,
                "area": box.area,
                "iscrowd": int(box.crowd),
                "segmentation": [],
            }
            for number, ((page, box), bbox) in enumerate(zip(boxes, bboxes, strict=True), 1)
        ],
    }


def coco_document(truth: Truth) -> dict[str, Any]:
    """The truth as one COCO file's content. Ignored regions are crowds."""
    return _document(truth, pages_of(truth))


def write_coco(out: Outgoing) -> None:
    """Write `annotations/instances_SPLIT.json` for each split."""
    for subset, pages in out.subsets().items():
        out.write(f"annotations/instances_{subset}.json", msgspec.json.encode(_document(out.truth, pages)))
