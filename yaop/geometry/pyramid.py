"""A raster as cached square blocks at every power-of-two scale. Level 0 is the raster's own, and 1 is half as fine."""

from collections.abc import Callable
from functools import cache
from threading import Condition
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from yaop.geometry.grid import Grid

SHIFT = 8
SIDE = 1 << SHIFT
"""A block has 256 cells each way, which is the usual size of map tiles and of a GeoTIFF's own tiles."""
CACHED_BLOCKS = 320
"""A cache keeps this many blocks, which is about 80 MB of heights or colours."""
BLOCKS_UNDER_PAGES = 32
"""A pyramid that is read through cached pages keeps only this many, since only neighbouring pages share blocks."""

Block = NDArray[Any]
"""A square of float32 heights with NaN for no data, or of premultiplied uint8 RGBA with zeros for no data."""
Loader = Callable[[int, int, int], Block | None]


class Source(Protocol):
    """Anything that reads the blocks of a raster. It must be safe to call from any thread."""

    @property
    def grid(self) -> Grid: ...

    @property
    def remote(self) -> bool:
        """Whether reading mostly waits for a network, so that several blocks should be requested at once."""

    def has_level(self, level: int) -> bool:
        """Return whether the source can read this level directly. Otherwise it is averaged from the finer level."""

    def read(self, level: int, col: int, row: int) -> Block | None:
        """Return the block in that column and row of blocks, or None if it has no data."""


def remembered(load: Loader, capacity: int = CACHED_BLOCKS) -> Loader:
    """Wrap a loader in a cache of the latest blocks. If several threads ask for one block, only one loads it."""
    return cached(LRUCache(capacity), condition=Condition())(load)


def empty_like(block: Block, rows: int = SIDE, cols: int = SIDE) -> Block:
    """Return an array of no data, of the same type as this block."""
    if block.ndim == 2:
        return np.full((rows, cols), np.nan, np.float32)
    return np.zeros((rows, cols, 4), np.uint8)


def has_data(block: Block) -> NDArray[np.bool_]:
    """Return which cells of a block have data."""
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
    """A raster at every scale. Its cache bounds the memory that it uses, however large the raster is."""

    def __init__(self, source: Source, capacity: int = CACHED_BLOCKS) -> None:
        """`capacity` is for each level, so that the fine blocks under a coarse one do not push out its neighbours."""
        self.source = source
        self._cache_of = cache(lambda level: remembered(self._load, capacity))

    def block(self, level: int, col: int, row: int) -> Block | None:
        """Return one block of a level, or None if it has no data."""
        return self._cache_of(level)(level, col, row)

    def _load(self, level: int, col: int, row: int) -> Block | None:
        grid, span = self.source.grid, SIDE << level
        if not (0 <= col * span < grid.width and 0 <= row * span < grid.height):
            return None
        if level == 0 or self.source.has_level(level):
            return self.source.read(level, col, row)
        finer = self.window(level - 1, 2 * SIDE * col, 2 * SIDE * row, 2 * SIDE)
        return None if finer is None else _halved(finer)

    def window(self, level: int, left: int, top: int, side: int) -> Block | None:
        """Return a square window of one level's cells, or None if it has no data."""
        whole = None
        for row in range(top >> SHIFT, (top + side - 1 >> SHIFT) + 1):
            for col in range(left >> SHIFT, (left + side - 1 >> SHIFT) + 1):
                if (block := self.block(level, col, row)) is not None:
                    whole = empty_like(block, side, side) if whole is None else whole
                    x, y = col * SIDE - left, row * SIDE - top
                    part = block[max(-y, 0) : side - y, max(-x, 0) : side - x]
                    whole[max(y, 0) : y + SIDE, max(x, 0) : x + SIDE] = part
        return whole
