"""Demand paging, so that a kernel reads only the tiles that its rays reach.

A page is a block with one more row and column, for interpolation. A kernel finds a page's address in a hash table.
If the page is not there, the kernel notes the wish and gives up on that ray; `Pages.serve` loads it and calls again.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from yaop.arrays import Ints
from yaop.geometry.pyramid import CACHED_BLOCKS, SIDE, Block, Loader, remembered
from yaop.kernels import kernel

STRIDE = SIDE + 1
_BITS = 28
_BIAS = 1 << _BITS - 1
_FIELD = (1 << _BITS) - 1
_LEVEL_BIAS = 16
_PROBES = 32
_FETCHERS = 6
_directions = cycle((1, -1))


@intrinsic  # type: ignore[untyped-decorator]
def peek(_: Any, address: Any, kind: Any) -> Any:
    """In a kernel, `peek(address, np.float32)` is the number of that type at that address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer), align=1)

    return kind.dtype(address, kind), emit


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    """Ask the processor to cache an address, which need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = context.get_value_type(types.voidptr), context.get_value_type(types.int32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        # To be read, at every level of the cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return types.void(address), emit


@kernel(_nrt=False, forceinline=True)
def expect_around(address: int) -> None:
    """Start fetching the cells two rows above and below a square, where the next rays would wait for memory."""
    _prefetch(address - 8 * STRIDE)
    _prefetch(address + 12 * STRIDE)


@kernel(_nrt=False, forceinline=True)
def find_page(table: Ints, level: int, col: int, row: int) -> int:
    """The address of a page, or 0 once the wish for it is noted."""
    key = (level + _LEVEL_BIAS) << 2 * _BITS | (row + _BIAS & _FIELD) << _BITS | col + _BIAS & _FIELD
    for probe in range(_PROBES):
        slot = np.uint64(col + row * 97 + level * 1259 + probe * 61 & len(table) - 1)
        if table[slot, 0] == key:
            return table[slot, 1]  # type: ignore[no-any-return]
        if table[slot, 0] == 0:
            table[slot, 0] = key
            break
    return 0


class _Table(threading.local):
    """One thread's hash table of keys and addresses, and the pages that it keeps alive."""

    def __init__(self) -> None:
        self.clear(4096)

    def clear(self, size: int) -> None:
        self.slots = np.zeros((size, 2), np.int64)
        self.held: list[Block] = []
        self.direction = next(_directions)
        """Threads often want the same pages. Starting at opposite ends, they share the work instead of waiting."""


class Pages:
    """The pages of one raster. Any number of threads may serve kernels from it."""

    def __init__(self, load: Loader, empty: Block, *, remote: bool) -> None:
        self._remote = remote
        self._load = remembered(load)
        self._empty = empty
        self._table = _Table()

    def _page(self, key: int) -> Block:
        level, row, col = (key >> 2 * _BITS) - _LEVEL_BIAS, (key >> _BITS & _FIELD) - _BIAS, (key & _FIELD) - _BIAS
        page = self._load(level, col, row)
        return self._empty if page is None else page

    def _pages(self, keys: list[int]) -> list[Block]:
        # Every further thread has a heap of its own, over which the cached pages would spread.
        if not self._remote:
            return list(map(self._page, keys))
        with ThreadPoolExecutor(_FETCHERS) as pool:
            return list(pool.map(self._page, keys))

    def serve(self, finished: Callable[[Ints], bool]) -> None:
        """Call a kernel with the table until it says that it lacked no page."""
        table = self._table
        if len(table.held) > CACHED_BLOCKS // 2:
            table.clear(len(table.slots))
        while not finished(table.slots):
            wanted = np.flatnonzero((table.slots[:, 0] != 0) & (table.slots[:, 1] == 0))
            if not len(wanted):
                table.clear(4 * len(table.slots))
                continue
            # Row by row, which suits a file that is stored in strips.
            wanted = wanted[np.argsort(table.slots[wanted, 0])][:: table.direction]
            try:
                pages = self._pages(table.slots[wanted, 0].tolist())
            except BaseException:
                table.clear(len(table.slots))
                raise
            table.held += pages
            table.slots[wanted, 1] = [page.ctypes.data for page in pages]
