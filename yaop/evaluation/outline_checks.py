"""Check that outlines can be scored, and draw them on the pixels of their images."""

from dataclasses import replace
from typing import get_args

import numpy as np

from yaop.arrays import Ints
from yaop.errors import InputError
from yaop.geometry.mask_runs import MaskRuns
from yaop.geometry.polygon_runs import LONGEST_SIDE_PX
from yaop.metrics.mask_pairs import Masks
from yaop.metrics.ranking import numbered
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines, Shapes
from yaop.records.truth import Truth


def require_known_shapes(shapes: Shapes) -> None:
    """Stop unless `shapes` is one of its two values."""
    if shapes not in get_args(Shapes):
        raise InputError(f'--shapes must be "boxes" or "outlines", but it is "{shapes}".')


def labels_without_outline(truth: Truth) -> int:
    """Return how many true boxes have no outline. They are ignored regions when outlines are scored."""
    return int((~truth.boxes.crowd & ~truth.boxes.has_outline).sum())


def require_outlines(truth: Truth, boxes: Boxes, source: object = "the predictions") -> None:
    """Stop if there are true boxes or predictions, and none of them has an outline."""
    if 0 < labels_without_outline(truth) == (~truth.boxes.crowd).sum():
        raise InputError(
            f"no label on the chosen images of {truth.name} has an accepted outline, so outlines cannot be scored.\n"
            "Import polygons or masks, or propose outlines with `yaop outline` and accept them. To score the boxes, "
            "use --shapes boxes."
        )
    if len(boxes) and not boxes.has_outline.any():
        raise InputError(
            f"{source}: no prediction has an outline, and a box is never taken for one.\n"
            "Predict with a model that gives masks or polygons. To score the boxes, use --shapes boxes."
        )


def _with_regions_for_boxes(labels: Boxes) -> Boxes:
    """Return the labels, of which each that has no outline has become an ignored region with its box as its shape."""
    import shapely

    if not (bare := ~labels.has_outline).any():
        return labels
    stored = np.full(len(labels), None) if labels.outline is None else labels.outline.stored.copy()
    stored[bare] = Outlines.of_shapes(np.asarray(shapely.box(*labels.xyxy[bare].T))).stored
    return replace(labels, crowd=labels.crowd | bare, outline=Outlines(stored))


def image_sizes(truth: Truth, boxes: Boxes) -> Ints:
    """Return the height and width of each image. An unknown size is that of its masks, or holds all its polygons."""
    import shapely

    sizes = np.column_stack([truth.images.column("height_px"), truth.images.column("width_px")])
    unknown = truth.images.where(sizes.min(axis=1) < 1)
    if len(unknown):
        every = Boxes.join([_with_regions_for_boxes(truth.boxes.on(unknown)), boxes.on(unknown)])
        every = every[every.has_outline]
        image = np.searchsorted(truth.images.column("id"), every.image_id)
        if every.outline is not None:
            is_mask = every.outline.is_mask
            reach = np.nan_to_num(shapely.bounds(every[~is_mask].shapes)[:, :1:-1])
            np.maximum.at(sizes, image[~is_mask], np.ceil(reach).astype(np.int64))
            sizes[image[is_mask]] = every.outline.packed.mask_sizes[is_mask]
    return sizes.clip(min=1)


def _masks(truth: Truth, sizes: Ints, boxes: Boxes, noun: str) -> MaskRuns:
    outlines = Outlines(np.full(len(boxes), None)) if boxes.outline is None else boxes.outline
    image = numbered(boxes.image_id, truth.images.column("id"), "image")
    own_sizes = sizes.take(image, axis=0)

    def place(row: int) -> str:
        return f'{noun} {row + 1:,}, on "{truth.images.column("name")[image[row]]}" of {truth.name}'

    if (wrong := (outlines.packed.mask_sizes != own_sizes) & outlines.is_mask[:, None]).any():
        row = int(wrong.any(axis=1).argmax())
        (height, width), (image_height, image_width) = outlines.stored[row]["size"], own_sizes[row]
        raise InputError(
            f"{place(row)}: the mask is {width}x{height} px, but the image is {image_width}x{image_height} px. "
            "Resize each mask to its image."
        )
    masks = outlines.masks(own_sizes)
    if len(damaged := np.flatnonzero(np.isnan(masks.area))):
        raise InputError(f"{place(int(damaged[0]))}: the outline is not a polygon or a mask. Make it again.")
    return masks


def labels_and_masks(truth: Truth, boxes: Boxes) -> tuple[Boxes, Masks]:
    """Return the labels as they count when outlines are scored, and the masks of both sides.

    A label that states no area takes that of its mask. A prediction with no outline has an empty mask.
    """
    labels, sizes = _with_regions_for_boxes(truth.boxes), image_sizes(truth, boxes)
    if (huge := (sizes.max(axis=1) > LONGEST_SIDE_PX) | (sizes.prod(axis=1, dtype=float) >= 2**32)).any():
        raise InputError(
            f'"{truth.images.column("name")[huge][0]}" of {truth.name} is too large for masks, which hold about '
            "65,000 by 65,000 px. Cut it into tiles."
        )
    masks = Masks(_masks(truth, sizes, labels, "label"), _masks(truth, sizes, boxes, "prediction"))
    stated = truth.labels.column("area")
    return replace(labels, area=np.where(np.isnan(stated), masks.labels.area, stated)), masks
