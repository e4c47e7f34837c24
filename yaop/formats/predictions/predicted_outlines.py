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


def mask_rows(stored: Objects) -> Ints:
    """Return the rows of the outlines that are run lengths."""
    return np.flatnonzero([type(outline) is dict for outline in stored.tolist()])


def measured_masks(stored: Objects, place: Place) -> tuple[Floats, Floats]:
    """Refuse malformed run lengths. Return the box and the area of each mask, and zeros for the other outlines."""
    rows = mask_rows(stored)
    masks: list[RunLengths] = stored[rows].tolist()
    measures = measure_runs([mask["counts"] for mask in masks], [mask["size"] for mask in masks])
    if not measures.sound.all():
        row = int(rows[measures.sound.argmin()])
        height, width = stored[row]["size"]
        raise InputError(
            f"{place(row)}: the mask's counts are not the run lengths of an image {width:,} px wide and {height:,} px "
            f"high, or that image has over {MOST_PIXELS:,} pixels.\nEncode the mask again with pycocotools.mask.encode."
        )
    xyxy, area = np.zeros((len(stored), 4)), np.zeros(len(stored))
    xyxy[rows], area[rows] = measures.xyxy, measures.area
    return xyxy, area


def _require_image_size(stored: Objects, rows: Ints, sizes_px: Ints, place: Place) -> None:
    own = np.array([mask["size"] for mask in stored[rows].tolist()], np.int64).reshape(-1, 2)[:, ::-1]
    if (wrong := (own != sizes_px[rows]).any(axis=1) & sizes_px[rows].all(axis=1)).any():
        row, (width, height) = int(rows[wrong.argmax()]), own[wrong.argmax()]
        raise InputError(
            f"{place(row)}: the mask is {width} px wide and {height} px high, but its image is {sizes_px[row, 0]} px "
            f"wide and {sizes_px[row, 1]} px high.\nRemove any padding from the masks, and resize them to their images."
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
    stored = boxes.outline.stored.copy()
    _require_image_size(stored, masks := mask_rows(stored), sizes_px, place)
    rows = np.setdiff1d(np.flatnonzero(boxes.has_outline), masks, assume_unique=True)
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
    return replace(boxes, outline=Outlines(stored))
