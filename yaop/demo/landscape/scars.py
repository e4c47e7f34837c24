"""Cutting old landslides into the terrain, and earthworks that a detector could mistake for them."""

from dataclasses import dataclass

import numpy as np

from yaop.arrays import Floats, Floats32
from yaop.demo.landscape.hills import CELL_M, Land
from yaop.demo.landscape.noise import blurred, gradient, noise, ramp

_WINDOW_PX = 110
"""Half the side of the square in which one scar is carved."""
_SPACING_M = 165
"""The least distance between the centres of two scars."""


@dataclass(frozen=True)
class Scar:
    """A landslide or an earthwork."""

    outline: Floats
    """The outline's points, as columns and rows of the land's rasters."""
    is_landslide: bool


def _slide(rng: np.random.Generator, land: Land, along: Floats32, across: Floats32, reach: Floats32) -> None:
    """Carve a landslide into some land.

    `along` runs from -1 at the crown to 1 at the toe, and `across` from -1 to 1 between the flanks. `reach` is 0 at the
    centre and 1 on the outline.
    """
    shape = (reach.shape[0], reach.shape[1])
    inside, upper, freshness = ramp(reach, 1, 0.84), ramp(along, 0.45, -0.55), rng.uniform(0.45, 1)
    # The two grooves start together under the back wall and part to follow the flanks.
    grooves = np.exp(-(((reach - 0.8) / 0.09) ** 2)) * ramp(np.abs(across), 0.1, 0.55) * ramp(along, 0.85, 0.4)
    hummocks = noise(rng, shape, 7, 2)
    land.heights += inside * (blurred(land.heights, 6) - land.heights)
    land.heights += inside * (0.55 * hummocks - rng.uniform(6, 11) * upper) - 3 * grooves
    land.heights += 3 * ramp(reach, 1.05, 0.4) * (1 - upper)
    wall = ramp(reach, 1.02, 0.96) * ramp(reach + 0.05 * hummocks - 0.2 * along, 0.72, 0.9) * ramp(along, 0.2, -0.4)
    land.terraced *= ramp(reach, 1, 1.1)
    land.bare += freshness * (wall + inside * (0.15 + 0.45 * ramp(hummocks, 0.1, 1.2)))
    land.scrub += 0.9 * grooves * (1 - wall) + inside * rng.uniform(-0.35, 0.1)


def _earthwork(rng: np.random.Generator, land: Land, along: Floats32, reach: Floats32) -> None:
    """Cut a level pad into the slope. Its cut face looks like a landslide's back wall."""
    pad = ramp(reach, 1, 0.7)
    land.heights += pad * (land.heights[_WINDOW_PX, _WINDOW_PX] - 2 - land.heights)
    land.terraced *= ramp(reach, 1, 1.1)
    face = ramp(reach, 1.02, 0.95) * ramp(reach, 0.62, 0.75) * ramp(along, 0.4, -0.3)
    land.bare += rng.uniform(0.5, 1) * (face + 0.55 * pad)
    land.scrub -= pad


def _carve(rng: np.random.Generator, land: Land, row: int, column: int, downhill: float, is_landslide: bool) -> Scar:
    window = np.s_[row - _WINDOW_PX : row + _WINDOW_PX, column - _WINDOW_PX : column + _WINDOW_PX]
    near = Land(*(raster[window] for raster in vars(land).values()))
    length_px = rng.uniform(34, 68) * (1 if is_landslide else 0.65) / CELL_M
    width_px = length_px * (rng.uniform(0.55, 0.9) if is_landslide else rng.uniform(1, 1.4))
    bearings = np.linspace(-np.pi, np.pi, 49)
    rim = 1 + sum(rng.normal(0, 0.16 / lobes) * np.cos(lobes * bearings + rng.uniform(0, 7)) for lobes in range(2, 8))
    if not is_landslide:
        rim = rim * (np.cos(bearings) ** 4 + np.sin(bearings) ** 4) ** -0.25

    y, x = np.mgrid[-_WINDOW_PX:_WINDOW_PX, -_WINDOW_PX:_WINDOW_PX]
    turned = (x + 1j * y) * np.exp(-1j * downhill)
    along, across = (turned.real / length_px).astype(np.float32), (turned.imag / width_px).astype(np.float32)
    reach = (np.hypot(along, across) / np.interp(np.arctan2(across, along), bearings, rim)).astype(np.float32)
    if is_landslide:
        _slide(rng, near, along, across, reach)
    else:
        _earthwork(rng, near, along, reach)
    edge = rim * (length_px * np.cos(bearings) + 1j * width_px * np.sin(bearings)) * np.exp(1j * downhill)
    return Scar(np.column_stack([edge.real + column + 0.5, edge.imag + row + 0.5])[:-1], is_landslide)


def carve_scars(rng: np.random.Generator, land: Land, centres: Floats, radius_m: float, each: int) -> list[Scar]:
    """Carve up to `each` scars on the steepest slopes near each centre (column, row). One in four is an earthwork."""
    east, south = gradient(blurred(np.ascontiguousarray(land.heights[::8, ::8]), 2.5), 8 * CELL_M)
    limits = np.array(land.heights.shape[::-1]) - _WINDOW_PX
    scars: list[Scar] = []
    for centre in centres:
        spots = np.clip(centre + rng.uniform(-1, 1, (600, 2)) * radius_m / CELL_M, _WINDOW_PX, limits).astype(int)
        rises = (east + 1j * south)[spots[:, 1] // 8, spots[:, 0] // 8]
        taken = np.empty((0, 2))
        for index in np.argsort(-np.abs(rises)):
            if len(taken) < each and (np.hypot(*(taken - spots[index]).T) > _SPACING_M / CELL_M).all():
                taken = np.vstack([taken, spots[index]])
                column, row = spots[index].tolist()
                scars.append(_carve(rng, land, row, column, float(np.angle(-rises[index])), len(scars) % 4 != 3))
    return scars
