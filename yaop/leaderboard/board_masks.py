"""Outlines as boards and submissions store them, which is always as COCO's run lengths.

They are the very pixels that are scored, and the work of scoring them is bounded by the size of their file. A short
polygon from a stranger could fill the memory when it is drawn.
"""

from dataclasses import replace

import numpy as np

from yaop.errors import InputError
from yaop.formats.predictions.checks import entries_of
from yaop.formats.predictions.predicted_outlines import measured_masks
from yaop.geometry.run_coding import MOST_PIXELS
from yaop.geometry.tracing import RunLengths, run_lengths_of
from yaop.records.boxes import Boxes
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Outlines, Shapes


def masks_of(boxes: Boxes, images: ImageSet) -> list[RunLengths | None]:
    """Return the run lengths of each box's outline, or None for a box that has none."""
    import shapely

    if boxes.outline is None:
        return [None] * len(boxes)
    masks = []
    for stored, image_id in zip(boxes.outline.stored, boxes.image_id.tolist(), strict=True):
        image = images.images.by_id[image_id]
        is_polygon = isinstance(stored, bytes)
        masks.append(
            run_lengths_of(shapely.from_wkb(stored), image.height_px, image.width_px) if is_polygon else stored
        )
    return masks


def as_submitted(boxes: Boxes, images: ImageSet, shapes: Shapes) -> Boxes:
    """Return predictions with run lengths for a board of outlines, or with no outlines for a board of boxes."""
    outline = Outlines.of_stored(masks_of(boxes, images)) if shapes == "outlines" else None
    return with_measured_areas(replace(boxes, outline=outline))


def with_measured_areas(boxes: Boxes) -> Boxes:
    """Return predictions with the areas of their masks, or of their boxes if there are no masks.

    COCO's figures leave out a false positive whose area is huge, so an area that a submitter states is never used.
    """
    if boxes.outline is None:
        return replace(boxes, area=np.prod(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2], axis=1))
    return replace(boxes, area=measured_masks(boxes.outline, entries_of("predictions"))[1])


def require_mask_sizes(images: ImageSet) -> None:
    """Stop unless every image has a known size that run lengths can describe."""
    for image in images.images:
        if not 0 < image.width_px * image.height_px <= MOST_PIXELS:
            raise InputError(
                f'{images.name}: the image "{image.name}" is {image.width_px} by {image.height_px} pixels, and a mask '
                f"must have 1 to {MOST_PIXELS:,}. Import the image's file, or cut it into tiles."
            )
