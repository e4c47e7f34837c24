"""Relief as imagery: an ordinary colour picture that is computed from an elevation model alone.

Red is the slope. Green and blue are the height above the near and the wider surroundings. None of them depends on a
direction, as hill shading does, so a flipped or turned picture is still a true picture of some terrain.
"""

from collections.abc import Iterable
from itertools import islice
from math import ceil, log2

import numpy as np
from affine import Affine

from yaop.arrays import Bools, Floats
from yaop.errors import InputError
from yaop.formats.rasters.raster_sources import files_of
from yaop.geometry.frame import LocalFrame
from yaop.geometry.grid import Grid
from yaop.geometry.pyramid import SIDE, Block
from yaop.geometry.surface import Surface
from yaop.progress import log
from yaop.records.rows import ReliefRecipe

_FINEST_CELL_M = 1.0
"""A finer DEM is averaged to about this cell size, because its finest detail is stones, bushes and noise."""
_NEAR_CELLS, _LEAST_NEAR_M, _WIDE_TIMES = 2, 4.0, 5
"""The near scale is two cells, but at least 4 m. The wide scale is five times the near one."""
_SAMPLED_BLOCKS = 24
"""The stretch is measured on at most this many blocks, so that a large DEM takes no longer than a small one."""
_PERCENTILE = 90
"""This percentile of each measure is drawn at three quarters of its channel's range."""
_USUAL = (0.6, 0.06, 0.06)
_LEAST = (0.05, 0.005, 0.005)
"""The stretch of a DEM that cannot be sampled, and the least stretch, which keeps the noise of a plain faint.

Each is a slope, and the two heights as fractions of their scales.
"""
_DARKEST = 16
"""No channel is darker than this, because black means no data."""


def _rise(heights: Floats) -> Floats:
    """Return the change in height from row to row. Beside a gap, it is taken from the side that has data."""
    steps = np.diff(heights, axis=0, prepend=np.nan, append=np.nan)
    sides = np.isfinite(steps[:-1]).astype(np.int8) + np.isfinite(steps[1:])
    steps = np.nan_to_num(steps)
    return np.asarray((steps[:-1] + steps[1:]) / np.maximum(sides, 1))


def _surroundings(heights: Floats, known: Bools, sigma_cells: Floats) -> Floats:
    """Return the height, at each cell, of the plane that best fits its surroundings, which have Gaussian weights.

    Away from gaps this is the weighted mean. Beside a gap the mean would draw an even slope as a ridge or a valley.
    """
    import cv2

    offsets = [np.arange(-ceil(3 * sigma), ceil(3 * sigma) + 1) / sigma for sigma in sigma_cells]
    bells = [bell / bell.sum() for bell in (np.exp(-(offset**2) / 2) for offset in offsets)]

    def moment(values: Floats, across: int, down: int) -> Floats:
        kernels = bells[0] * offsets[0] ** across, bells[1] * offsets[1] ** down
        return np.asarray(cv2.sepFilter2D(values, -1, *kernels))

    if known.all():
        return moment(heights, 0, 0)
    weights, heights = known.astype(np.float64), np.where(known, heights, 0)
    total = np.maximum(moment(weights, 0, 0), 1e-12)
    x, y, xx, xy, yy = (moment(weights, *powers) / total for powers in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2)))
    z, xz, yz = (moment(heights, *powers) / total for powers in ((0, 0), (1, 0), (0, 1)))
    # The small addition keeps the fit defined where the cells with data lie on one line.
    xx, xy, yy, xz, yz = xx - x * x + 1e-4, xy - x * y, yy - y * y + 1e-4, xz - x * z, yz - y * z
    return np.asarray(z - (x * (yy * xz - xy * yz) + y * (xx * yz - xy * xz)) / (xx * yy - xy * xy))


class Relief:
    """The relief picture of a surface. It is a source of imagery, and computes each block when it is read."""

    def __init__(self, surface: Surface, recipe: ReliefRecipe) -> None:
        self.surface, self.recipe, self.remote = surface, recipe, surface.pyramid.source.remote
        fine = surface.grid
        self._level = max(round(log2(recipe.cell_m / fine.cell_m)), 0)
        times = 1 << self._level
        size = ceil(fine.width / times), ceil(fine.height / times)
        self.grid = Grid(fine.crs, fine.transform @ Affine.scale(times), *size, fine.name)

    def has_level(self, level: int) -> bool:
        return False

    def measures(self, col: int, row: int) -> Floats | None:
        """Return a block's slopes, and its heights above the near and wide surroundings. NaN means no data."""
        if self.surface.pyramid.block(self._level, col, row) is None:
            return None
        middle = min((col + 0.5) * SIDE, self.grid.width), min((row + 0.5) * SIDE, self.grid.height)
        lon, lat = self.grid.to_degrees(middle[0] + np.array([0, 1, 0]), middle[1] + np.array([0, 0, 1]))
        steps_m = LocalFrame(lon[0], lat[0]).to_local(lon[1:], lat[1:])[:, :2]
        cell_m = np.hypot(*steps_m.T)
        # The margin holds all the ground that affects the block, so blocks meet without seams.
        margin = ceil(3 * self.recipe.wide_m / cell_m.min()) + 1
        window = self.surface.pyramid.window(self._level, col * SIDE - margin, row * SIDE - margin, SIDE + 2 * margin)
        assert window is not None
        heights, known = window.astype(np.float64), ~np.isnan(window)
        gradient = np.tensordot(np.linalg.inv(steps_m), [_rise(heights.T).T, _rise(heights)], 1)
        scales_m = self.recipe.near_m, self.recipe.wide_m
        above = (heights - _surroundings(heights, known, np.maximum(scale / cell_m, 0.5)) for scale in scales_m)
        return np.stack([np.where(known, np.hypot(*gradient), np.nan), *above], -1)[margin:-margin, margin:-margin]

    def read(self, level: int, col: int, row: int) -> Block | None:
        if (measures := self.measures(col, row)) is None:
            return None
        # The curve flattens and never clips, so ground that is steeper than the recipe expects keeps some contrast.
        shares = np.tanh(np.nan_to_num(measures) / self.recipe.stretch)
        shares[..., 1:] = (shares[..., 1:] + 1) / 2
        rgba = np.full((SIDE, SIDE, 4), 255, np.uint8)
        rgba[..., :3] = np.rint(_DARKEST + (255 - _DARKEST) * shares)
        rgba[np.isnan(measures[..., 0])] = 0
        return rgba


def _rounded(value: float) -> float:
    """Round to two digits, so that the recipe is easy to read, and is the same on every machine."""
    return float(f"{value:.2g}")


def _measured_recipe(surface: Surface) -> ReliefRecipe:
    cell_m = max(surface.grid.cell_m, _FINEST_CELL_M)
    near_m = _rounded(max(_NEAR_CELLS * cell_m, _LEAST_NEAR_M))
    scales = np.array([1, near_m, _WIDE_TIMES * near_m])

    def recipe(stretch: Floats) -> ReliefRecipe:
        rounded = tuple(map(_rounded, stretch))
        return ReliefRecipe(cell_m=_rounded(cell_m), near_m=near_m, wide_m=_WIDE_TIMES * near_m, stretch=rounded)

    relief = Relief(surface, recipe(scales * _USUAL))
    if not files_of(surface.pyramid.source):
        return relief.recipe
    cols, rows = ceil(relief.grid.width / SIDE), ceil(relief.grid.height / SIDE)
    order = map(int, np.random.default_rng(0).permutation(cols * rows))
    blocks = (relief.measures(index % cols, index // cols) for index in order)
    with_data = (block[~np.isnan(block[..., 0])][::7].copy() for block in blocks if block is not None)
    values = np.concatenate([np.empty((0, 3)), *islice(with_data, _SAMPLED_BLOCKS)])
    if not len(values):
        raise InputError(f"{surface.name} has no heights, so it has no relief to draw. Check --dem.")
    return recipe(np.maximum(np.percentile(np.abs(values), _PERCENTILE, axis=0), scales * _LEAST))


def open_relief(surface: Surface, recorded: Iterable[ReliefRecipe] = ()) -> Relief:
    """Draw a surface with the `recorded` recipe that best fits its cell size, or else with one measured from it."""
    cell_m = surface.grid.cell_m
    recipe = min(recorded, key=lambda each: abs(log2(each.cell_m / cell_m)), default=None)
    if recipe and cell_m > recipe.near_m:
        log.warning(
            f"{surface.name} has cells of {cell_m:.3g} m, but the earlier relief was drawn from cells of "
            f"{recipe.cell_m:g} m. The new pictures lack that detail, so use a finer elevation model if you have one."
        )
    return Relief(surface, recipe or _measured_recipe(surface))


def recipe_words(recipe: ReliefRecipe) -> str:
    """Describe a recipe, for messages and model cards."""
    stretch = "a slope of {:g} and heights of {:g} and {:g} m".format(*recipe.stretch)
    return f"relief at scales of {recipe.near_m:g} and {recipe.wide_m:g} m, stretched to {stretch}"
