"""The columns in which yaop's Parquet predictions keep outlines. Masks stay run lengths, and shapes stay WKB."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from yaop.formats.predictions.raw_predictions import Place
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

OUTLINE_SCHEMA = pa.schema(
    {
        "outline_wkb": pa.binary(),
        "mask_counts": pa.binary(),
        "mask_height": pa.int32(),
        "mask_width": pa.int32(),
        # COCO sorts a result into a size by this area, which is the mask's if the result came with no box.
        "coco_area": pa.float64(),
    }
)


def outline_columns(boxes: Boxes) -> dict[str, pa.Array]:
    """Return the columns for the boxes' outlines. There are none if no box has one."""
    if boxes.outline is None or not boxes.has_outline.any():
        return {}
    stored = boxes.outline.stored.tolist()
    masks = [outline if isinstance(outline, dict) else None for outline in stored]
    columns = (
        [None if mask else outline for outline, mask in zip(stored, masks, strict=True)],
        [mask and mask["counts"] for mask in masks],
        *([mask and mask["size"][axis] for mask in masks] for axis in (0, 1)),
        boxes.area,
    )
    return {field.name: pa.array(values, field.type) for field, values in zip(OUTLINE_SCHEMA, columns, strict=True)}


def with_outline_columns(boxes: Boxes, table: pa.Table, place: Place) -> Boxes:
    """Give the boxes the outlines in those of the columns that a table has."""
    from yaop.formats.predictions.predicted_outlines import measured_masks

    shapes, counts, heights, widths, area = (
        table[field.name].cast(field.type) if field.name in table.schema.names else pa.nulls(len(boxes), field.type)
        for field in OUTLINE_SCHEMA
    )
    sizes = map(
        cache(list[int]), zip(*(np.asarray(side.fill_null(0)).tolist() for side in (heights, widths)), strict=True)
    )
    outlines = Outlines.of_stored(
        shape or None if text is None else {"size": size, "counts": text}
        for shape, text, size in zip(shapes.to_numpy(False), counts.to_numpy(False), sizes, strict=True)
    )
    measured_masks(outlines, place)
    area = area.to_numpy(False)
    return replace(boxes, area=np.where(area >= 0, area, boxes.area), outline=outlines)
