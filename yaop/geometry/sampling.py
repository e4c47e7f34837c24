"""Finding the shape of a region from a test of single points, such as whether a pixel's ray meets a site."""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.geometry.tracing import traced

Box = tuple[float, float, float, float]

_STEP = 4
"""Points are first tested this many cells apart, to save time. Where neighbours disagree, every cell is tested."""
_SMOOTHING = 0.9
"""A traced edge is straightened by up to this many cells, which removes the steps of the grid."""
_SPECK = 0.002
"""Parts and holes smaller than this fraction of a region are dropped."""


def sampled_grid(
    test: Callable[[Floats], NDArray[np.generic]], shape: tuple[int, int], edge: Floats | None = None
) -> NDArray[np.generic]:
    """Return the result of a test for each cell of a grid. The test takes positions (x, y) that are counted in cells.

    `edge` has positions at which the result is known to change, so that a thin part between two tests is not missed.
    """
    # The first points include the right and bottom edges, so every block of cells has one at all four corners.
    rows, cols = (np.minimum(np.arange(0, size + _STEP, _STEP), size) for size in shape)
    coarse = test(np.stack(np.meshgrid(cols, rows), -1).astype(np.float64))
    corners = np.stack([coarse[:-1, :-1], coarse[1:, :-1], coarse[:-1, 1:], coarse[1:, 1:]])
    mixed = (corners != corners[0]).any(axis=0)
    if edge is not None:
        x, y = np.clip(edge // _STEP, 0, np.array(mixed.shape[::-1]) - 1).astype(np.intp).T
        mixed[y, x] = True
    grid, mixed = (blocks.repeat(_STEP, 0).repeat(_STEP, 1)[: shape[0], : shape[1]] for blocks in (corners[0], mixed))
    y, x = np.nonzero(mixed)
    if len(x):
        grid[y, x] = test(np.column_stack([x, y]).astype(np.float64) + 0.5)
    return np.ascontiguousarray(grid)


def sampled_region(test: Callable[[Floats], Bools], box: Box, cell: float, edge: Floats | None = None) -> BaseGeometry:
    """Return the part of a box in which a test of positions is true, to within about one `cell`. It may be empty."""
    origin, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
    counts = np.ceil(size / cell).astype(int)
    scale = size / counts
    edge = None if edge is None else (edge - origin) / scale
    mask = sampled_grid(lambda cells: test(origin + cells * scale), (counts[1], counts[0]), edge).astype(bool)
    # The shape is simplified while its corners are whole numbers, so every machine keeps the same corners.
    region = shapely.simplify(without_specks(traced(mask), _SPECK * mask.sum()), _SMOOTHING)
    region = shapely.transform(region, lambda cells: origin + cells * scale)
    return region if region.is_valid else shapely.make_valid(region, method="structure", keep_collapsed=False)


def without_specks(region: BaseGeometry, least_area: float) -> BaseGeometry:
    """Return a region without the parts and the holes that are smaller than `least_area`."""
    if isinstance(region, shapely.Polygon) and not region.interiors:
        return region
    parts = [
        shapely.Polygon(part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= least_area])
        for part in shapely.get_parts(region)
        if part.area and part.area >= least_area
    ]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)
