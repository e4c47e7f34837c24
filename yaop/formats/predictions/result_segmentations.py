"""The `segmentation` of COCO's results: compressed run lengths, plain run lengths, or polygons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.predictions.raw_predictions import Place
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

if TYPE_CHECKING:
    from yaop.geometry.tracing import RunLengths

_Count = Annotated[int, Meta(ge=0, le=2**32)]


class CocoMask(Struct, gc=False):
    """A `segmentation` that is run lengths."""

    size: tuple[_Count, _Count]
    counts: str | list[_Count]


Segmentation = CocoMask | list[Any] | None
"""Run lengths, or a list of polygons."""


def with_segmentations(boxes: Boxes, segmentations: Sequence[Segmentation], place: Place) -> Boxes:
    """Give the boxes their outlines. A box of NaN, from an entry with no bbox, becomes the box around its outline."""
    import shapely

    from yaop.formats.labels.coco_segmentations import read_segmentation
    from yaop.formats.predictions.predicted_outlines import measured_masks
    from yaop.geometry.run_coding import encode_runs

    def stored(row: int, given: Segmentation) -> "bytes | RunLengths | None":
        if not isinstance(given, CocoMask):
            return read_segmentation(given, place(row), notes)
        # Masks are checked all at once below, which is many times faster.
        counts = given.counts.encode() if isinstance(given.counts, str) else encode_runs(given.counts)
        return {"size": size_list(given.size), "counts": counts}

    # Masks of one size share a list, since Python's garbage collector slows down with each new one.
    notes, size_list = ConversionNotes(), cache(list[int])
    outlines = Outlines.of_stored(map(stored, range(len(boxes)), segmentations))
    for line in notes.lines():
        log.warning(line)
    xyxy, area = measured_masks(outlines, place)
    if not (boxless := np.isnan(boxes.xyxy).all(axis=1) & outlines.present).any():
        return replace(boxes, outline=outlines)
    drawn = outlines.packed.is_wkb
    shapes = outlines[drawn].shapes
    xyxy[drawn], area[drawn] = np.nan_to_num(shapely.bounds(shapes)), shapely.area(shapes)
    # pycocotools' loadRes takes every area from the bbox, or every one from the mask if the first entry has no bbox.
    area = np.where(outlines.present if boxless[0] else boxless, area, boxes.area)
    return replace(boxes, xyxy=np.where(boxless[:, None], xyxy, boxes.xyxy), area=area, outline=outlines)


def segmentations_of(boxes: Boxes, sizes_px: Mapping[int, tuple[int, int]]) -> list[Segmentation]:
    """Return run lengths for each outline, or polygons if the size of its image is unknown or too large."""
    if boxes.outline is None:
        return [None] * len(boxes)
    import shapely

    from yaop.geometry.ring_joining import joined_ring
    from yaop.geometry.run_coding import MOST_PIXELS
    from yaop.geometry.tracing import run_lengths_of

    def segmentation(outline: "bytes | RunLengths | None", size_px: tuple[int, int]) -> Segmentation:
        if isinstance(outline, bytes):
            shape = shapely.from_wkb(outline)
            if not 0 < math.prod(size_px) <= MOST_PIXELS:
                return [joined_ring(part).ravel().tolist() for part in shapely.get_parts(shape) if part.area] or [
                    [0] * 6
                ]
            outline = run_lengths_of(shape, size_px[1], size_px[0])
        return outline and CocoMask((outline["size"][0], outline["size"][1]), outline["counts"].decode())

    return list(map(segmentation, boxes.outline.stored, (sizes_px.get(one, (0, 0)) for one in boxes.image_id.tolist())))
