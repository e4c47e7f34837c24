"""The one conversion between outlines and COCO's `segmentation`. Both ways keep the pixels that pycocotools draws."""

from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats
from yaop.errors import InputError
from yaop.formats.labels.drawn_shapes import polygon_through
from yaop.formats.labels.labelset import ConversionNotes
from yaop.geometry.mask_patches import MaskPatch
from yaop.geometry.mending import MOST_POINTS, mend_outline, require_drawable, require_short
from yaop.geometry.run_coding import MOST_PIXELS, decode_runs, encode_runs, measure_runs
from yaop.geometry.tracing import RunLengths, run_lengths_of


class SegmentationError(InputError):
    """A `segmentation` is neither polygons nor run lengths."""


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


def _runs(segmentation: Any, place: str) -> RunLengths:
    try:
        given = msgspec.convert(segmentation, _Runs, strict=False)
        counts = given.counts.encode() if isinstance(given.counts, str) else encode_runs(given.counts)
        if measure_runs([counts], given.size).sound[0]:
            return {"size": list(given.size), "counts": counts}
    except (msgspec.ValidationError, OverflowError):
        pass
    raise SegmentationError(
        f"{place}: the segmentation's counts are not run lengths that add up to its size. Export the file again."
    )


def _rings(segmentation: Any, place: str) -> list[Floats]:
    try:
        # Some tools write a single polygon with no list around it, as numbers or as pairs.
        is_bare = all(not isinstance(one, list) or np.shape(one[:3]) == (2,) for one in segmentation)
        rings = [np.array(ring, np.float64).reshape(-1, 2) for ring in ([segmentation] if is_bare else segmentation)]
    except (TypeError, ValueError, OverflowError):
        raise SegmentationError(
            f"{place}: the segmentation is neither run lengths nor lists of x and y. Correct or remove it."
        ) from None
    return [ring for ring in rings if len(ring)]


def _as_drawn(outline: BaseGeometry, given: BaseGeometry) -> BaseGeometry:
    """Return a mended outline if it has the pixels that pycocotools draws of the given one, or else those pixels."""
    width, height = (int(max(side, 0)) + 2 for side in given.bounds[2:])
    if height * width > MOST_PIXELS:
        return outline
    drawn = run_lengths_of(given, height, width)
    same = run_lengths_of(outline, height, width)["counts"] == drawn["counts"]
    return outline if same else MaskPatch.of_runs(drawn).shape()


def read_segmentation(segmentation: Any, place: str, notes: ConversionNotes) -> bytes | RunLengths | None:
    """Return a segmentation as an entry of `Outlines.stored`, or None if there is none.

    The result is valid, and may be empty, since pycocotools counts an object that has no pixels.
    """
    if isinstance(segmentation, dict) and segmentation:
        return _runs(segmentation, place)
    if not segmentation or not (rings := _rings(segmentation, place)):
        return None
    if len(rings) > 1:
        require_drawable(np.concatenate(rings), place)
    parts = [polygon_through(ring, place) for ring in rings]
    outline: BaseGeometry = parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)
    require_short(outline, place)
    if not outline.is_valid:
        mended = [mend_outline(part, place) for part in parts]
        crosses = any("crosses itself" in part.faults for part in mended)
        notes.add("Outlines that cross themselves, and were mended to the pixels that COCO draws", place, crosses)
        areas = [part.outline for part in mended if part.outline is not None]
        outline = _as_drawn(shapely.union_all(areas) if areas else shapely.MultiPolygon(), outline)
    return bytes(shapely.to_wkb(outline))


def segmentation_box(segmentation: Any, place: str) -> tuple[list[float], float]:
    """Return x1, y1, x2 and y2 around a segmentation, and its area. The area of polygons is NaN."""
    if isinstance(segmentation, dict):
        runs = _runs(segmentation, place)
        measures = measure_runs([runs["counts"]], runs["size"])
        return measures.xyxy[0].tolist(), float(measures.area[0])
    if not (rings := _rings(segmentation, place)):
        raise SegmentationError(f"{place} has no segmentation.")
    points = np.concatenate(rings)
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()], np.nan


def segmentation_of(
    stored: bytes | RunLengths, height_px: int, width_px: int, *, crowd: bool = False
) -> list[list[float]] | dict[str, Any]:
    """Return an entry of `Outlines.stored` as polygons, or as run lengths if it is a mask, a crowd or has holes."""
    if not isinstance(stored, dict):
        outline = shapely.from_wkb(stored)
        parts = shapely.get_parts(outline)
        is_plain = 0 < shapely.get_num_coordinates(outline) <= MOST_POINTS
        # A crowd that covers no pixel stays a polygon, because its run lengths would hold nothing.
        is_mask = crowd and len(decode_runs(run_lengths_of(outline, height_px, width_px)["counts"])) > 1
        if is_plain and not is_mask and not shapely.get_num_interior_rings(parts).any():
            return [shapely.get_coordinates(part)[:-1].ravel().tolist() for part in parts]
        stored = run_lengths_of(outline, height_px, width_px)
    return {"size": list(stored["size"]), "counts": stored["counts"].decode()}
