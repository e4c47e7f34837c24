"""Checking the outlines that a detector gave. A bad shape is mended and reported, and a bad mask is refused."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Ints
from yaop.errors import InputError, counted
from yaop.formats.predictions.raw_predictions import MAX_FRACTION, Place
from yaop.geometry.mending import MOST_POINTS, mend_outline
from yaop.geometry.run_coding import MOST_PIXELS, measure_runs
from yaop.geometry.tracing import run_lengths_of
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Objects, Outlines

if TYPE_CHECKING:
    from yaop.geometry.tracing import RunLengths


def measured_masks(outlines: Outlines, place: Place) -> tuple[Floats, Floats]:
    """Refuse malformed run lengths. Return the box and the area of each mask, and zeros for the other outlines."""
    counts = [one["counts"] if isinstance(one, dict) else b"" for one in outlines.stored.tolist()]
    sound, xyxy, area = measure_runs(counts, outlines.packed.mask_sizes)
    if (malformed := outlines.is_mask & ~sound).any():
        height, width = outlines.packed.mask_sizes[malformed.argmax()]
        raise InputError(
            f"{place(int(malformed.argmax()))}: the mask's counts are not the run lengths of an image {width:,} px "
            f"wide and {height:,} px high, or that image has over {MOST_PIXELS:,} pixels.\n"
            "Encode the mask again with pycocotools.mask.encode."
        )
    return xyxy, area


def _require_image_size(outlines: Outlines, sizes_px: Ints, place: Place) -> None:
    own = outlines.packed.mask_sizes[:, ::-1]
    if (wrong := outlines.is_mask & (own != sizes_px).any(axis=1) & sizes_px.all(axis=1)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{place(row)}: the mask is {own[row, 0]} px wide and {own[row, 1]} px high, but its image is "
            f"{sizes_px[row, 0]} px wide and {sizes_px[row, 1]} px high.\n"
            "Remove any padding from the masks, and resize them to their images."
        )


def _shapes(stored: Objects, rows: Ints, place: Place) -> Objects:
    """Parse WKB, and refuse what is not a polygon in pixels."""
    with np.errstate(invalid="ignore"):
        shapes = np.asarray(shapely.from_wkb(stored[rows], on_invalid="ignore"), object)
    kinds = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON
    if (other := ~np.isin(shapely.get_type_id(shapes), kinds)).any():
        raise InputError(f"{place(int(rows[other.argmax()]))}: the outline is not a polygon. Give one, or a mask.")
    points = shapely.get_coordinates(shapes)
    if len(points) and np.abs(points).max() <= MAX_FRACTION and (points % 1).any():
        raise InputError(
            f"{place(int(rows[0]))}: the outline looks normalised, as all the others do, and pixels are expected.\n"
            "Multiply x by the image's width and y by its height."
        )
    return shapes


def _mended(shape: BaseGeometry, size_px: list[int], place: str) -> "tuple[bytes | RunLengths, tuple[str, ...]]":
    width, height = size_px
    outline, faults = mend_outline(shape, place, (width, height) if width and height else None)
    if 0 < width * height <= MOST_PIXELS:
        # These are the pixels that pycocotools would score. Those of the mended shape can differ from them.
        return run_lengths_of(shape, height, width), faults
    if outline and shapely.envelope(outline).area > MOST_PIXELS and not width * height:
        raise InputError(f"{place}: the outline spans over {MOST_PIXELS:,} pixels. Correct or delete it.")
    return (outline or shapely.MultiPolygon()).wkb, faults


def checked_outlines(boxes: Boxes, sizes_px: Ints, place: Place) -> Boxes:
    """Return the boxes with valid outlines. `sizes_px` has the width and height of each box's image, or zeros.

    An outline with no area stays, as an empty one, because it is still a false positive.
    """
    if boxes.outline is None:
        return boxes
    _require_image_size(boxes.outline, sizes_px, place)
    stored, rows = boxes.outline.stored.copy(), np.flatnonzero(boxes.outline.packed.is_wkb)
    shapes = _shapes(stored, rows, place)
    # Shapes that pass these quick tests need no mending. An unknown size is taken to be the largest for a mask.
    bounds, limits = shapely.bounds(shapes), np.where(sizes_px[rows], sizes_px[rows], MOST_PIXELS**0.5)
    sound = ~((bounds[:, :2] < 0) | (bounds[:, 2:] > limits)).any(axis=1)
    sound &= shapely.get_num_coordinates(shapes) <= MOST_POINTS
    sound[sound] = shapely.is_valid(shapes[sound])
    faulty: dict[str, list[int]] = {}
    for row, shape in zip(rows[~sound].tolist(), shapes[~sound], strict=True):
        stored[row], faults = _mended(shape, sizes_px[row].tolist(), place(row))
        for fault in faults:
            faulty.setdefault(fault, []).append(row)
    for fault, found in faulty.items():
        others = f", as is true of {counted(len(found) - 1, 'other')}" if len(found) > 1 else ""
        log.warning(f"{place(found[0])}: the outline {fault}{others}. Only the area inside it and its image is kept.")
    return boxes if sound.all() else replace(boxes, outline=Outlines(stored))
