"""A survey's units of work: rectangles of ground, each with the views that are aimed into it."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np
import shapely
from msgspec import Struct
from shapely.geometry.base import BaseGeometry

from yaop.capture.grids import metres_per_degree
from yaop.geometry.camera import ground_sample_m
from yaop.records.rows import View

Bounds = tuple[float, float, float, float]

_VIEWS_EACH = 54
_MAP_PX = 4096


class Block(Struct, frozen=True):
    """The blocks of a survey tile its area."""

    name: str
    bounds: Bounds
    views: list[View]
    map_px: int
    """The width of its piece of the map."""


class Searched(Struct, frozen=True):
    """What came of a block."""

    drawn: list[int]
    """The positions of those of its views that showed ground."""
    bounds: bytes
    """For each of those, the four floats of `ground_bounds`."""
    sightings: bytes
    """An array of `SIGHTING`, whose views are positions in `drawn`."""
    ground: bytes
    """The ground that was looked at, as WKB."""
    backdrop: bytes | None
    """The block from above, as a JPEG."""


def split_into_blocks(area: BaseGeometry, views: Sequence[View]) -> list[Block]:
    """Row by row, there and back, so that each block follows a neighbour whose tiles are still in memory."""
    west, south, east, north = area.bounds
    corner, span = np.array([west, south]), np.array([east - west, north - south])
    span_m = span * metres_per_degree(area)
    side_m = sqrt(area.area / span.prod() * span_m.prod() * _VIEWS_EACH / len(views))
    counts = np.maximum(np.round(span_m / side_m), 1).astype(np.int64)
    step, places = span / counts, np.array([(view.lon, view.lat) for view in views])
    aimed = defaultdict(list)
    for view, cell in zip(views, ((places - corner) // step).clip(0, counts - 1).astype(int).tolist(), strict=True):
        aimed[tuple(cell)].append(view)
    pixel_m = max(span_m.max() / _MAP_PX, ground_sample_m(views[0]))
    map_px, blocks = max(ceil(span_m[0] / counts[0] / pixel_m), 32), []
    shapely.prepare(area)
    for row in range(counts[1]):
        for col in range(counts[0])[:: -1 if row % 2 else 1]:
            (x1, y1), (x2, y2) = (corner + step * [(col, row), (col + 1, row + 1)]).tolist()
            if (col, row) in aimed or area.intersects(shapely.box(x1, y1, x2, y2)):
                blocks.append(Block(f"r{row:03}c{col:03}", (x1, y1, x2, y2), aimed[col, row], map_px))
    return blocks
