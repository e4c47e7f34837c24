"""Painting the orthophoto: grass, scrub, crops and bare loess, lit by the sun. Colours are RGB."""

import numpy as np

from yaop.arrays import Floats32, Pixels
from yaop.demo.landscape.hills import CELL_M, TERRACE_M, Land
from yaop.demo.landscape.noise import blurred, gradient, noise, ramp

_DRY_GRASS, _GREEN_GRASS = (150, 137, 104), (104, 113, 78)
_LOESS, _TREES = (205, 183, 143), (58, 76, 52)
_CROPS = np.array([(170, 153, 116), (161, 147, 108), (131, 136, 90), (146, 143, 98), (177, 160, 123), (122, 130, 86)])


def _sunlight(east: Floats32, south: Floats32) -> Floats32:
    facing = (0.72 - 0.42 * east - 0.55 * south) / np.sqrt(1 + east * east + south * south)
    return np.asarray(0.42 + 0.8 * np.maximum(facing, 0), np.float32)


def paint(rng: np.random.Generator, land: Land) -> Pixels:
    """Return the orthophoto of some land."""
    shape = (land.heights.shape[0], land.heights.shape[1])
    east, south = gradient(land.heights, CELL_M)
    steepness, patches, grain = np.hypot(east, south), noise(rng, shape, 90, 6), noise(rng, shape, 2.2)
    # Slopes that face north stay damp, so they are greener.
    damp = 0.2 * patches + 0.8 * land.wet + 0.55 * blurred(south, 4) + land.scrub
    bare = np.clip(land.bare + 0.6 * ramp(steepness - 0.6 * damp + 0.07 * grain, 0.62, 1.25), 0, 1)
    trees = ramp(damp + 0.3 * grain - 1.5 * bare, 0.42, 0.7) * (1 - land.terraced)
    tread = land.terraced * ramp(steepness, 0.42, 0.18)
    parcel = np.floor(noise(rng, shape, 130) * 1.4).astype(np.int32)
    field = (np.rint(land.heights / TERRACE_M - 1 / 3).astype(np.int32) * 7 + parcel * 13) % 61
    crops = _CROPS[rng.integers(len(_CROPS), size=61)].astype(np.float32)
    light = _sunlight(*gradient(land.heights + 1.1 * trees, CELL_M)) * (1 + 0.03 * grain * (1 - 0.6 * tread))

    layers = ((ramp(damp, -0.45, 0.55), _GREEN_GRASS), (bare, _LOESS), (0.9 * trees, _TREES))
    pixels = np.empty((*shape, 3), np.uint8)
    for band in range(3):
        colour = np.full(shape, _DRY_GRASS[band], np.float32)
        for share, tint in layers:
            colour += share * (tint[band] - colour)
        colour += tread * (crops[field, band] - colour)
        pixels[..., band] = np.clip(colour * light, 0, 255)
    return pixels
