"""Ground that nobody mapped, or that has no data, as an ignored region of an image."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools
from yaop.geometry.regions import fraction_inside
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label, stable_id
from yaop.records.table import Table


def unmapped_region(image_id: int, category_id: int, outline_px: BaseGeometry) -> Label:
    """Return the label that marks this part of an image as neither landslide nor background.

    An image has at most one such label, and it applies to every class. It has a `category_id` only because every
    label must have one.
    """
    x1, y1, x2, y2 = outline_px.bounds
    return Label(
        id=stable_id("unmapped", image_id),
        image_id=image_id,
        category_id=category_id,
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        origin="unmapped",
        crowd=True,
        area=outline_px.area,
        outline=outline_wkb(outline_px),
    )


def on_unmapped_ground(labels: Table[Label]) -> Bools:
    """Return which projected boxes lie mostly in their image's unmapped region, and so count neither way.

    A detector cannot be wrong there, so it must not be able to be right there either.
    """
    regions = labels.where(labels.has("origin", ["unmapped"]) & labels.has("state", ["accepted"]))
    found = labels.has("origin", ["projected"]) & labels.has("image_id", regions.column("image_id"))
    if found.any():
        boxes = labels.where(found)
        by_image = dict(zip(regions.column("image_id"), shapely.from_wkb(regions.column("outline")), strict=True))
        xyxy = np.column_stack([boxes.column(corner) for corner in ("x1", "y1", "x2", "y2")])
        found = found.copy()
        found[found] = (
            fraction_inside(xyxy, np.array([by_image[one] for one in boxes.column("image_id")], object)) > 0.5
        )
    return found
