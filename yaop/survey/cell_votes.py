"""Laying the views' outlines on a grid of ground cells, and recording what each view says about each cell."""

from dataclasses import dataclass
from math import cos, radians

import numpy as np
import shapely

from yaop.arrays import Floats, Ints
from yaop.geometry.camera import ground_sample_m
from yaop.geometry.mask_patches import MaskPatch
from yaop.records.outline_column import Objects
from yaop.records.rows import View
from yaop.survey.evidence import DEGREE_M, Evidence

TILE = 512
"""The grid is fused in square tiles of this many cells, so memory does not depend on the size of a landslide."""
_SIDE = TILE + 1
"""A tile also has the first row and column of the next tiles, which tell what continues there."""
_SMALLEST_WEIGHT = 1e-6
"""A vote on the very edge of a frame has this weight, so that it still decides where no other view reaches."""


@dataclass(frozen=True, eq=False)
class CellGrid:
    """Cells about as wide as a view's pixel. Columns count east from longitude 0, and rows north from the equator."""

    step_deg: Floats

    @staticmethod
    def of(evidence: Evidence) -> "CellGrid":
        step = float(np.median([ground_sample_m(view) for view in evidence.views])) / DEGREE_M
        return CellGrid(np.array([step / cos(radians(np.median(evidence.bounds[:, 1::2]))), step]))

    def cell_bounds(self, bounds: Floats) -> Ints:
        """Return the first column and row of some bounds in degrees, and the column and row just beyond them."""
        return np.asarray(bounds // np.tile(self.step_deg, 2) + (0, 0, 1, 1), np.int64)

    def in_degrees(self, shapes: Objects) -> Objects:
        return np.asarray(shapely.transform(shapes, lambda cells: cells * self.step_deg))

    def tiles(self, envelopes: Floats) -> dict[tuple[int, int], list[int]]:
        """Return which of these envelopes reach each tile, by the tile's first column and row, from the south-west."""
        reaching: dict[tuple[int, int], list[int]] = {}
        for index, (west, south, east, north) in enumerate(((self.cell_bounds(envelopes) - 1) // TILE).tolist()):
            for row in range(south, north + 1):
                for col in range(west, east + 1):
                    reaching.setdefault((col * TILE, row * TILE), []).append(index)
        return dict(sorted(reaching.items(), key=lambda tile: tile[0][::-1]))


@dataclass(frozen=True, eq=False)
class Votes:
    """A vote for each pair of a view and a cell that it sees, on the cells of one tile that lie in some outline."""

    cell_at: Ints
    """The tile as an image, with the number of each such cell and -1 elsewhere."""
    cell: Ints
    view: Ints
    """Views are numbered within the tile, and `views` gives their indices in the evidence."""
    outline: Ints
    """The view's outline that holds the cell, or -1 if none does. `rows` gives each outline's row in the evidence."""
    weight: Floats
    views: Ints
    rows: Ints


def _painted(patches: list[tuple[int, MaskPatch]]) -> Ints:
    """Return one view's outlines as an image of their numbers, or -1. They must be sorted by falling confidence."""
    image = np.full((_SIDE, _SIDE), -1, np.int64)
    for number, patch in patches:
        left, top, right, bottom = patch.bounds
        window = image[top:bottom, left:right]
        free = patch.pixels & (window < 0)
        # An outline that lies mostly in more confident ones is another guess at the same landslide.
        if 2 * np.count_nonzero(free) > np.count_nonzero(patch.pixels):
            window[free] = number
    return image


def _weights(view: View, pixels: Floats, depths: Floats) -> Floats:
    """Return the weights of a view's votes. They fall towards the frame's edge, and on ground beyond the range."""
    across, down = 1 - np.abs(2 * pixels[:, 0] / view.width_px - 1), 1 - np.abs(2 * pixels[:, 1] / view.height_px - 1)
    return np.asarray(across * down * np.minimum(view.range_m / depths, 1) ** 2 + _SMALLEST_WEIGHT)


def cast_votes(evidence: Evidence, grid: CellGrid, corner: tuple[int, int], rows: Ints) -> Votes:
    """Return the votes in the tile that starts at `corner`. `rows` are its outlines, sorted by falling confidence."""
    in_tile = shapely.transform(evidence.boxes[rows].shapes, lambda degrees: degrees / grid.step_deg - corner)
    by_view: dict[int, list[tuple[int, MaskPatch]]] = {}
    covered = np.zeros((_SIDE, _SIDE), bool)
    for number, (view, shape) in enumerate(zip(evidence.boxes.image_id[rows].tolist(), in_tile, strict=True)):
        if (patch := MaskPatch.of_shape(shape).within((0, 0, _SIDE, _SIDE))).pixels.size:
            by_view.setdefault(view, []).append((number, patch))
            left, top, right, bottom = patch.bounds
            covered[top:bottom, left:right] |= patch.pixels
    places = np.flatnonzero(covered)
    cell_at = np.full((_SIDE, _SIDE), -1, np.int64)
    cell_at.ravel()[places] = np.arange(len(places))
    lon, lat = ((np.arange(_SIDE)[:, None] + 0.5 + corner) * grid.step_deg).T
    points = evidence.ground_points(lon[places % _SIDE], lat[places // _SIDE])
    views = np.union1d(evidence.views_of(np.array([lon[0], lat[0], lon[-1], lat[-1]])), evidence.boxes.image_id[rows])
    windows = (grid.cell_bounds(evidence.bounds[views]) - np.tile(corner, 2)).clip(0).tolist()
    nothing = np.empty(0, np.int64)
    columns: list[tuple[Ints, Ints, Ints, Floats]] = [(nothing, nothing, nothing, np.empty(0))]
    for number, (view, (left, top, right, bottom)) in enumerate(zip(views.tolist(), windows, strict=True)):
        window = cell_at[top:bottom, left:right]
        if len(cells := window[window >= 0]):
            pixels, depths, seen = evidence.project(view, points[cells])
            cells, weights = cells[seen], _weights(evidence.views[view], pixels, depths)[seen]
            outlines = _painted(by_view.get(view, [])).ravel()[places[cells]]
            columns.append((cells, np.full_like(cells, number), outlines, weights))
    cell, view_number, outline, weight = map(np.concatenate, zip(*columns, strict=True))
    return Votes(cell_at, cell, view_number, outline, weight, views, rows)
