"""Generating the terrain: rounded ridges with terraces, cut by a branching network of steep gullies."""

from dataclasses import dataclass

import cv2
import numpy as np

from yaop.arrays import Floats32
from yaop.demo.landscape.drainage import catchment, climb, route
from yaop.demo.landscape.noise import Shape, blurred, gradient, noise, ramp, resized

CELL_M = 1.5
"""The size of a pixel on the ground."""
TERRACE_M = 3.5
"""The height of one terrace."""
_COARSE = 8
"""Erosion runs on cells of this many pixels, because it is slow."""
_COARSE_M = CELL_M * _COARSE
_MARGIN = 25
"""The coarse cells that are eroded beyond each edge, and then cut off."""
_BASE_M = 1150
"""The elevation at which the streams leave the eroded grid."""


@dataclass
class Land:
    """Rasters of the same shape, with north up. `heights` is in metres, and the others are weights of ground cover."""

    heights: Floats32
    wet: Floats32
    terraced: Floats32
    bare: Floats32
    scrub: Floats32


def _eroded(rng: np.random.Generator, shape: Shape) -> tuple[Floats32, Floats32]:
    """Return heights in which streams with larger catchments are gentler, and the log10 of each cell's catchment."""
    heights = noise(rng, shape, 130, 5) * 30
    hardness = np.exp(0.22 * noise(rng, shape, 14, 3)).ravel()
    for _ in range(7):
        receiver, order = route(heights + noise(rng, shape, 2) * 0.8)
        cells = catchment(receiver, order)
        slope = np.minimum(0.62, 2.6 * cells**-0.52) * hardness
        heights = climb(receiver, order, slope * _COARSE_M, shape[1]).reshape(shape)
    return heights, np.log10(cells).reshape(shape)


def make_relief(rng: np.random.Generator, shape: Shape) -> Land:
    """Return land that has no landslides yet."""
    coarse = (shape[0] // _COARSE, shape[1] // _COARSE)
    # All water leaves at the grid's edge and cuts a trench there, so a margin is eroded too and then cut off.
    eroded = _eroded(rng, (coarse[0] + 2 * _MARGIN, coarse[1] + 2 * _MARGIN))
    sharp, flow = (field[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN].copy() for field in eroded)
    # Loess covers the ridges and rounds them. Below the shoulder of the slope, the gullies stay sharp.
    mantle = blurred(sharp, 5.5) - 0.5
    bend_x, bend_y = (noise(rng, shape, 40, 3) * (3 / _COARSE) for _ in range(2))
    bend_x += (np.arange(shape[1], dtype=np.float32) + 0.5) / _COARSE - 0.5
    bend_y += (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / _COARSE - 0.5

    def fine(field: Floats32) -> Floats32:
        # Sampling along bent lines hides the eight directions that water takes on a grid.
        bent = cv2.remap(field, bend_x, bend_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        return blurred(np.asarray(bent, np.float32), 1.2)

    top = blurred(resized(mantle, shape), 2)
    cut = np.maximum(top - fine(blurred(sharp, 0.55)), 0)
    gully = ramp(cut, 0, 2.5)
    heights = top - cut - 2 * gully + noise(rng, shape, 12, 3) * (0.08 + 0.3 * gully)
    sparse = np.ascontiguousarray(heights[::3, ::3])
    rills = ramp(np.log10(catchment(*route(sparse))).reshape(sparse.shape), 0.5, 2)
    heights -= blurred(resized(rills, shape), 1.1) * (0.3 + 3.2 * gully)

    farmed = ramp(noise(rng, shape, 170, 3) + 0.6 - 9 * np.maximum(np.hypot(*gradient(top, CELL_M)) - 0.27, 0), 0, 0.15)
    terraced = farmed * (1 - ramp(blurred(gully, 3), 0.02, 0.2))
    level, within = np.divmod(top / TERRACE_M, 1)
    heights += terraced * ((level + ramp(within, 0.72, 1)) * TERRACE_M - top + TERRACE_M / 3)
    wet = fine(blurred(ramp(flow, 1.3, 3.6), 0.8)) * 1.6 + ramp(cut, 3, 22) * 0.35
    blank = np.zeros(shape, np.float32)
    return Land(heights + _BASE_M, np.clip(wet, 0, 1), terraced, blank, blank.copy())
