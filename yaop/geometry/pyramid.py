"""A raster as cached square blocks at every power-of-two scale. Level 0 is the raster's own, and 1 is half as fine."""

from collections.abc import Callable
from threading import Condition
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from yaop.geometry.grid import Grid

SHIFT = 8
SIDE = 1 << SHIFT
CACHED_BLOCKS = 320

Block = NDArray[Any]
"""Float32 heights with NaN for no data, or uint8 RGBA, premultiplied, with zeros for no data."""
Loader = Callable[[int, int, int], Block | None]


class Source(Protocol):
    """Reads a raster, from any thread."""

    @property
    def grid(self) -> Grid: ...

    @property
    def remote(self) -> bool:
        """Whether reading is mostly waiting, so that several blocks are best asked for at once."""

    def has_level(self, level: int) -> bool:
        """Whether a level above 0 is better read than averaged from the one below."""

    def read(self, level: int, col: int, row: int) -> Block | None:
        """The block in that column and row of blocks, or None if it is empty."""


def remembered(load: Loader, capacity: int = CACHED_BLOCKS) -> Loader:
    """Keep the latest blocks, and let only one thread load each."""
    return cached(LRUCache(capacity), condition=Condition())(load)


def empty_like(block: Block, rows: int = SIDE, cols: int = SIDE) -> Block:
    """No data, of the same kind as this block."""
    if block.ndim == 2:
        return np.full((rows, cols), np.nan, np.float32)
    return np.zeros((rows, cols, 4), np.uint8)


def has_data(block: Block) -> NDArray[np.bool_]:
    """Which cells of a block have data."""
    return ~np.isnan(block) if block.ndim == 2 else block[..., 3] > 0


def _halved(block: Block) -> Block:
    import cv2

    def mean(values: Block) -> Block:
        return cv2.resize(values, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    if block.ndim == 3 or (known := has_data(block)).all():
        return mean(block)
    share = mean(known.astype(np.float32))
    return np.asarray(mean(np.where(known, block, 0)) / np.where(share >= 0.5, share, np.nan))


class Pyramid:
    """Memory is bounded by the cache, however large the raster."""

    def __init__(self, source: Source, capacity: int = CACHED_BLOCKS) -> None:
        self.source = source
        self.block = remembered(self._load, capacity)

    def _load(self, level: int, col: int, row: int) -> Block | None:
        grid, span = self.source.grid, SIDE << level
        if not (0 <= col * span < grid.width and 0 <= row * span < grid.height):
            return None
        if level == 0 or self.source.has_level(level):
            return self.source.read(level, col, row)
        finer = self.window(level - 1, 2 * SIDE * col, 2 * SIDE * row, 2 * SIDE)
        return None if finer is None else _halved(finer)

    def window(self, level: int, left: int, top: int, side: int) -> Block | None:
        """A square of a level's cells, or None if it is empty."""
        whole = None
        for row in range(top >> SHIFT, (top + side - 1 >> SHIFT) + 1):
            for col in range(left >> SHIFT, (left + side - 1 >> SHIFT) + 1):
                if (block := self.block(level, col, row)) is not None:
                    whole = empty_like(block, side, side) if whole is None else whole
                    x, y = col * SIDE - left, row * SIDE - top
                    part = block[max(-y, 0) : side - y, max(-x, 0) : side - x]
                    whole[max(y, 0) : y + SIDE, max(x, 0) : x + SIDE] = part
        return whole
