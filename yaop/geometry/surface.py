"""The ground's surface, read from an elevation model as it is needed."""

from functools import cache
from math import ceil, floor, log2

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS

from yaop.arrays import Floats, Floats32
from yaop.geometry import rays
from yaop.geometry.frame import LocalFrame
from yaop.geometry.grid import Grid
from yaop.geometry.paging import STRIDE, Pages
from yaop.geometry.pyramid import BLOCKS_UNDER_PAGES, SIDE, Block, Pyramid, Source

_SMOOTH_CELL_M = 8.0
"""Coarser terrain is subdivided by cubic interpolation, so that slopes do not look faceted.

The subdivision stops when the cells are this small, or 8 times smaller than they were.
"""
_MARGIN = 2
"""Cubic interpolation needs this many cells on each side of a point."""


def _subdivided(coarse: Floats32, times: int) -> Floats32:
    """Return a page of cells that are `times` finer, from a window of coarse cells with a margin around it."""
    position = (np.arange(STRIDE) + 0.5) / times - 0.5 + _MARGIN
    first = position.astype(np.intp)
    t = (position - first).astype(np.float32)[:, None]

    def along_rows(values: Floats32) -> Floats32:
        a, b, c, d = (values[first + step] for step in (-1, 0, 1, 2))
        line = b + t * (c - b)
        # This is the Catmull-Rom curve's distance from the straight line. Next to a gap, the line is used.
        bend = t * (t - 1) / 2 * ((1 - t) * (a - 2 * b + c) + t * (b - 2 * c + d))
        return np.asarray(line + np.where(np.isnan(bend), 0, bend))

    return along_rows(np.ascontiguousarray(along_rows(coarse.T).T))


def _repeat_edges(window: Floats32, start: int, end: int) -> None:
    """Repeat a raster's outermost rows once beyond its edges. It has the window's rows from `start` up to `end`.

    Heights are interpolated between the centres of cells, so a coarse raster would otherwise lose a wide rim.
    """
    for outer, inner in ((start - 1, start), (end, end - 1)):
        if 0 <= outer < len(window) and 0 <= inner < len(window):
            window[outer] = window[inner]


class Surface:
    """The terrain's heights in metres, which are NaN where there is no data. Threads may share it."""

    def __init__(self, source: Source, name: str, *, has_relief: bool = True, why_gaps: str | None = None) -> None:
        self.grid = source.grid
        self.name = name
        """Messages call the elevation model by this name."""
        self.has_relief = has_relief
        self.why_gaps = why_gaps
        """Why this model may lack heights, with the way out, if that is known."""
        self.pyramid = Pyramid(source, BLOCKS_UNDER_PAGES)
        self.finest = -min(max(ceil(log2(self.grid.cell_m / _SMOOTH_CELL_M)), 0), 3) if has_relief else 0
        """The finest level of the pyramid. It is below 0 if the terrain is subdivided."""
        self.pages = Pages(
            self._page, rays.height_page(np.full((STRIDE, STRIDE), np.nan, np.float32)), remote=source.remote
        )

    def _page(self, level: int, col: int, row: int) -> Block | None:
        if level >= 0:
            heights = self.pyramid.window(level, col * SIDE, row * SIDE, STRIDE)
            return None if heights is None else rays.height_page(heights)
        side = SIDE >> -level
        left, top = col * side - _MARGIN, row * side - _MARGIN
        if (coarse := self.pyramid.window(0, left, top, side + 2 * _MARGIN + 1)) is None:
            return None
        _repeat_edges(coarse, -top, self.grid.height - top)
        _repeat_edges(coarse.T, -left, self.grid.width - left)
        return rays.height_page(_subdivided(coarse, 1 << -level))

    def heights(self, lon: ArrayLike, lat: ArrayLike, *, cell_m: float = 0.0) -> Floats:
        """Return the ground's height at points. `cell_m` allows cells that coarse, so less of a fine model is read."""
        col, row = self.grid.to_cells(*np.broadcast_arrays(lon, lat))
        cols, rows = np.ravel(col), np.ravel(row)
        level = max(self.finest, floor(log2(cell_m / self.grid.cell_m))) if cell_m else self.finest
        inside = np.flatnonzero((cols >= 0) & (cols <= self.grid.width) & (rows >= 0) & (rows <= self.grid.height))
        # The outer half of the outermost cells takes the height at their centres.
        cols, rows = np.clip(cols, 0.5, self.grid.width - 0.500001), np.clip(rows, 0.5, self.grid.height - 0.500001)
        heights = np.full(len(cols), np.nan)
        if len(inside):
            # Points are looked up 64 pages at a time, because a kernel keeps every page that it uses in memory.
            pages = rows[inside] // (SIDE * 2.0**level) * 2**24 + cols[inside] // (SIDE * 2.0**level)
            order = np.argsort(pages, kind="stable")
            for batch in np.split(inside[order], np.flatnonzero(np.diff(pages[order]))[63::64] + 1):
                heights[batch] = self._sample(level, cols[batch], rows[batch])
        return heights.reshape(col.shape)

    def _sample(self, level: int, cols: Floats, rows: Floats) -> Floats:
        heights = np.full(len(cols), np.inf)
        self.pages.serve(lambda table: rays.sample(table, level, cols, rows, heights))
        return heights

    def height_near(self, lon: float, lat: float, within_m: float) -> float | None:
        """Return the height at a point. In a gap, return that of the nearest ground within `within_m`, or None."""
        if np.isfinite(height := self.heights(lon, lat)):
            return float(height)
        radii, angles = np.linspace(0, within_m, 33)[1:, None], np.linspace(0, 2 * np.pi, 32, endpoint=False)
        rings = self.heights(*LocalFrame(lon, lat).offset(radii * np.sin(angles), radii * np.cos(angles)))
        return next((float(np.nanmedian(ring)) for ring in rings if np.isfinite(ring).any()), None)

    def slope_aspect(self, lon: float, lat: float, radius_m: float) -> tuple[float, float] | None:
        """Return the slope and the downhill bearing, in degrees, of the plane that best fits a disc of ground."""
        east, north = np.mgrid[-1:1:17j, -1:1:17j].reshape(2, -1) * radius_m
        heights = self.heights(*LocalFrame(lon, lat).offset(east, north), cell_m=radius_m / 16)
        used = np.isfinite(heights) & (np.hypot(east, north) <= radius_m * 1.001)
        design = np.column_stack([east, north, np.ones_like(east)])[used]
        if used.sum() < 6:
            return None
        by_east, by_north, _ = np.linalg.lstsq(design, heights[used])[0]
        slope, aspect = np.degrees([np.arctan(np.hypot(by_east, by_north)), np.arctan2(-by_east, -by_north)])
        return float(slope), float(aspect % 360)


class _SeaLevel:
    remote = False

    def __init__(self) -> None:
        self.grid = Grid(CRS(4326), Affine(0.01, 0, -190, 0, -0.01, 91), 38000, 18200)
        self._block = np.zeros((SIDE, SIDE), np.float32)

    def has_level(self, level: int) -> bool:
        return True

    def read(self, level: int, col: int, row: int) -> Block:
        return self._block


@cache
def level_ground() -> Surface:
    """Return flat ground at sea level, for use without an elevation model. It suits only views from straight above."""
    return Surface(_SeaLevel(), "level ground", has_relief=False)
