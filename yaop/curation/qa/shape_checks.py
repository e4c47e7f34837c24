"""Find outlines that are not valid shapes, that leave their image, or that do not belong to their box."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from yaop.arrays import Bools, Floats
from yaop.curation.qa.findings import Finding, Suggestion, corners, finding_id, label_key
from yaop.curation.qa.scope import Scope
from yaop.geometry.box_math import clip, iou
from yaop.geometry.mending import mend_outline

_FITS_IOU = 0.5
"""An outline belongs to a box if its own bounds would match that box at the usual threshold."""
_SLACK_PX = 2
"""On a small landslide, a difference of this many pixels lowers the IoU without being a fault."""


def fits_box(bounds: Floats, xyxy: Floats) -> Bools:
    """Return whether outlines that have these bounds belong to these boxes."""
    return np.asarray((iou(bounds, xyxy) >= _FITS_IOU) | (np.abs(bounds - xyxy).max(axis=-1) <= _SLACK_PX))


def bad_outlines(scope: Scope) -> Iterator[Finding]:
    """Yield the faults of accepted outlines. A proposed one is not truth, and a person will see it anyway."""
    chosen = scope.boxes.has_outline & scope.labels.has("outline_state", [None])
    boxes, labels = scope.boxes[chosen], scope.labels.where(chosen)
    sizes, bounds = scope.sizes_of(boxes), np.nan_to_num(shapely.bounds(boxes.shapes))
    broken = ~shapely.is_valid(boxes.shapes) | (shapely.area(boxes.shapes) == 0)
    # If the box leaves the image too, `out_of_frame` reports it.
    inside, box_inside = clip(bounds, *sizes.T), clip(boxes.xyxy, *sizes.T)
    outside = (np.abs(bounds - inside).max(axis=1) > 1) & (np.abs(boxes.xyxy - box_inside).max(axis=1) <= 1)
    # A projected box reaches every speck of its site that is seen, and its outline has only what fills pixels.
    faulty = broken | outside | ~(fits_box(inside, box_inside) | labels.has("origin", ["projected"]))
    for row, label in zip(np.flatnonzero(faulty).tolist(), labels.where(faulty), strict=True):
        name, category = scope.images.by_id[label.image_id].name, scope.class_name(label.category_id)
        if broken[row] or outside[row]:
            mended, faults = mend_outline(boxes.shapes[row], name, tuple(sizes[row]))
            message, priority = f"An outline {' and '.join(faults)}.", 0.9
            suggestion = Suggestion(name, corners(label), category, mended.wkt if mended else None)
        else:
            overlap = float(iou(inside[row], box_inside[row]))
            message = f"An outline does not fit its box: the box around it has an IoU of {overlap:.2f} with that box."
            priority, suggestion = 0.9 - overlap / 2, Suggestion(name, corners(bounds[row]), category)
        found = scope.label_finding("bad_outline", priority, [label], message, "replace", suggestion)
        yield replace(
            found, id=finding_id("bad_outline", label_key(label), hashlib.sha256(label.outline or b"").digest())
        )
