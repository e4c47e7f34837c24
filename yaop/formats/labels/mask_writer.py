"""Writing a mask for each image: 0 is the background, classes count from 1 in order of id, and 255 is ignored."""

from math import ceil, floor
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from yaop.errors import InputError
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.mask_classes import MaskLegend
from yaop.formats.labels.mask_layouts import LEGEND_FILE
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, corners
from yaop.formats.labels.tool_shapes import has_own_box, outline_pixels
from yaop.records.rows import Category, Label
from yaop.records.table import Table

if TYPE_CHECKING:
    from yaop.geometry.mask_patches import MaskPatch

IGNORED_VALUE = 255


def _window(patch: "MaskPatch") -> tuple[slice, slice]:
    left, top, right, bottom = patch.bounds
    return slice(top, bottom), slice(left, right)


def _losses(label: Label, patch: "MaskPatch", value: int, padded: NDArray[np.uint8]) -> dict[str, bool]:
    """Return what a mask cannot hold of a label that is about to be drawn. `padded` has a margin of one pixel."""
    import cv2

    if not patch.pixels.size:
        return {"Outlines that cover no whole pixel, and are not in their mask": True}
    left, top, right, bottom = patch.bounds
    near, own = padded[top : bottom + 2, left : right + 2], np.pad(patch.pixels, 1).astype(np.uint8, order="C")
    reach, under = cv2.dilate(own, np.ones((3, 3), np.uint8)) > 0, near[own > 0]
    return {
        "Outlines that touch another of their class, and are one patch with it": bool((near[reach] == value).any()),
        "Outlines that cover part of a larger one of another class": bool(
            ((under != 0) & (under != value) & (under != IGNORED_VALUE)).any()
        ),
        "Outlines whose parts are separate patches": cv2.connectedComponents(own, connectivity=8)[0] > 2,
        "Boxes that are not the box around their outline, which a mask cannot hold": has_own_box(
            label, patch.bounds, within_px=1
        ),
    }


def class_mask(
    image: ExportImage, categories: Table[Category] | None, notes: ConversionNotes | None = None
) -> NDArray[np.uint8]:
    """Return an image's mask. Outlines are drawn over ignored regions, and small outlines over large ones.

    With no `categories`, every class has the value 1.
    """
    import shapely

    values = {category.id: value for value, category in enumerate(categories or (), 1)}
    if len(values) >= IGNORED_VALUE:
        raise InputError(f"a mask holds {IGNORED_VALUE - 1} classes, and there are {len(values)}. Export as coco.")
    padded = np.zeros((image.row.height_px + 2, image.row.width_px + 2), np.uint8)
    mask, drawn = padded[1:-1, 1:-1], []
    if image.unmapped is not None:
        patch = outline_pixels(image.unmapped, image)
        mask[_window(patch)][patch.pixels] = IGNORED_VALUE
    for label in image.labels:
        if label.outline is None:
            x1, y1, x2, y2 = (max(value, 0) for value in corners(label))
            mask[floor(y1) : ceil(y2), floor(x1) : ceil(x2)] = IGNORED_VALUE
            continue
        patch = outline_pixels(shapely.from_wkb(label.outline), image)
        if label.crowd:
            mask[_window(patch)][patch.pixels] = IGNORED_VALUE
        else:
            drawn.append((label, patch))
    for label, patch in sorted(drawn, key=lambda pair: -np.count_nonzero(pair[1].pixels)):
        value = values.get(label.category_id, 1)
        if notes is not None:
            for finding, found in _losses(label, patch, value, padded).items():
                notes.add(finding, image.name, found)
        mask[_window(patch)][patch.pixels] = value
    return mask


def write_masks(out: ExportFolder) -> None:
    """Write `masks/SPLIT/NAME.png` for each labelled image, and the file that names the values."""
    import cv2

    if not any(image.row.reviewed for image in out.images):
        # Masks that are painted elsewhere often use 255 for landslides, so no legend must say that it is ignored.
        out.write_class_list()
        return
    for image in out.images:
        png = cv2.imencode(".png", class_mask(image, out.truth.categories, out.notes))[1]
        out.write(f"masks/{image.split}/{image.stem}.png", png.tobytes())
    legend = MaskLegend(dict(enumerate(out.truth.categories.column("name"), 1)), IGNORED_VALUE)
    out.write(LEGEND_FILE, msgspec.json.format(msgspec.json.encode(legend)))
