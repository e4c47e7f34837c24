"""Making a source's outlines fit to be stored in a dataset."""

from dataclasses import replace

import numpy as np

from yaop.formats.labels.drawn_shapes import mended
from yaop.formats.labels.labelset import ConversionNotes, LabelSet
from yaop.formats.labels.outgoing import DECIMALS
from yaop.formats.labels.rescaling import upright_size
from yaop.records.outline_column import Outlines, outline_wkb


def tidy_outlines(found: LabelSet, notes: ConversionNotes) -> None:
    """Round the outlines as boxes are rounded, cut them at their images' edges, and remove the empty ones.

    Truth that is read straight from files skips this, since moving a point can change the pixels that are scored.
    """
    boxes = found.boxes
    if not len(rows := np.flatnonzero(boxes.has_outline)):
        return
    import shapely

    given = boxes[rows].shapes
    shapes = shapely.transform(given, lambda points: points.round(DECIMALS) + 0.0)
    sizes = np.array(list(map(upright_size, found.entries))).reshape(-1, 2)[boxes.image_id[rows]]
    extent = shapely.bounds(shapes)
    inside = (extent[:, :2] >= 0).all(axis=1) & ((extent[:, 2:] <= sizes) | (sizes == 0)).all(axis=1)
    # Rounding can make a valid outline invalid. Checking one is slow, so it is done only if a point has moved.
    moved = ~shapely.equals_identical(given, shapes)
    moved[moved] = ~shapely.is_valid(shapes[moved])
    for index in np.flatnonzero(moved | ~inside):
        entry = found.entries[boxes.image_id[rows[index]]]
        place = f"{entry.place}, at {boxes.xyxy[rows[index], :2].round(1).tolist()} in {entry.name or entry.path}"
        shapes[index] = mended(shapes[index], place, notes, upright_size(entry) if sizes[index].all() else None)
    is_own_area = np.isclose(boxes.area[rows], shapely.area(given), rtol=1e-9, atol=0)
    boxes.area[rows[is_own_area]] = shapely.area(shapely.normalize(shapes[is_own_area]))
    stored = np.full(len(boxes), None)
    stored[rows] = [None if shape is None else outline_wkb(shape) for shape in shapes]
    found.boxes = replace(boxes, outline=Outlines(stored))
