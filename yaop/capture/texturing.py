"""Colouring each pixel from the imagery at its place on the ground.

A pixel's depth picks the level whose texels are between a half and a whole pixel wide. Where the ground slants away,
the pixel covers a long patch, and is the mean of several samples along it; so far slopes neither shimmer nor blur.
"""

from math import sqrt

import numpy as np

from yaop.arrays import Floats, Floats32, Ints, Mask, Pixels
from yaop.geometry.paging import STRIDE, find_page, peek
from yaop.geometry.pyramid import SHIFT, SIDE
from yaop.geometry.rays import at, polynomial
from yaop.kernels import kernel

_FRACTION = 8
"""Bits of a position that lie below the texel."""
_ONE = 1 << _FRACTION
_LANES = 0x00FF00FF00FF00FF
_HALVES = 0x0080008000800080
_ONE_SAMPLE = 1.25
"""The length of patch, in texels, that a single sample still serves."""
_MOST_SAMPLES = 8


@kernel(_nrt=False, forceinline=True)
def _blend(page: int, x: int, y: int) -> int:
    """Bilinear red, blue, green and alpha, in 16 bits each. Four channels share each multiplication."""
    address = page + 4 * ((y >> _FRACTION & SIDE - 1) * STRIDE + (x >> _FRACTION & SIDE - 1))
    upper, lower = peek(address, np.int64), peek(address + 4 * STRIDE, np.int64)
    right, down = x & _ONE - 1, y & _ONE - 1
    even = (upper & _LANES) * (_ONE - down) + (lower & _LANES) * down + _HALVES >> 8 & _LANES
    odd = (upper >> 8 & _LANES) * (_ONE - down) + (lower >> 8 & _LANES) * down + _HALVES >> 8 & _LANES
    first, second = even & 0xFFFFFFFF | odd << 32, even >> 32 | odd >> 32 << 32
    return first * (_ONE - right) + second * right + _HALVES >> 8 & _LANES  # type: ignore[no-any-return]


@kernel(_nrt=False, forceinline=True)
def _samples(length_2: float) -> int:
    return min(max(int(sqrt(length_2) + 2 - _ONE_SAMPLE), 1), _MOST_SAMPLES)


@kernel(_nrt=False, forceinline=True, fastmath={"contract"})
def _place(coefficients: Floats, near: Floats32, y: int, cols: Floats, rows: Floats) -> None:
    """Where a row of pixels falls in the imagery; NaN where it meets no ground."""
    for x in range(len(cols)):
        depth = 1 / np.float64(near[x]) if near[x] > 0 else np.nan
        cols[x] = at(polynomial(coefficients, 0, x + 0.5, y + 0.5), depth)
        rows[x] = at(polynomial(coefficients, 1, x + 0.5, y + 0.5), depth)


@kernel(_nrt=False, fastmath={"contract"})
def _patch(table: Ints, level: int, col: float, row: float, sides: tuple[float, float, float, float]) -> int:
    """The mean over a parallelogram with these sides in level 0's texels, or -1 if a page is missing."""
    scale = 1 / (1 << level)
    across_2, down_2 = (sides[0] ** 2 + sides[1] ** 2) * scale**2, (sides[2] ** 2 + sides[3] ** 2) * scale**2
    if max(across_2, down_2) > _MOST_SAMPLES**2:
        level, scale, across_2, down_2 = level + 1, scale / 2, across_2 / 4, down_2 / 4
    columns, lines, unit = _samples(across_2), _samples(down_2), scale * _ONE
    # At a skyline the next pixel is far away, and the ground between is hidden: the patch stays short.
    across, down = unit / max(columns, sqrt(across_2) / 2), unit / max(lines, sqrt(down_2) / 2)
    ax, ay, bx, by = int(sides[0] * across), int(sides[1] * across), int(sides[2] * down), int(sides[3] * down)
    first_x = int(col * unit) - (_ONE + ax * (columns - 1) + bx * (lines - 1) >> 1)
    first_y = int(row * unit) - (_ONE + ay * (columns - 1) + by * (lines - 1) >> 1)
    total, page, page_col, page_row = 0, 0, 0, 0
    for i in range(columns):
        x, y = first_x + i * ax, first_y + i * ay
        for _ in range(lines):
            if page == 0 or x >> _FRACTION + SHIFT != page_col or y >> _FRACTION + SHIFT != page_row:
                page_col, page_row = x >> _FRACTION + SHIFT, y >> _FRACTION + SHIFT
                page = find_page(table, level, page_col, page_row)
                if page == 0:
                    return -1
            total += _blend(page, x, y)
            x, y = x + bx, y + by
    share = np.int64(np.float32(65536) / np.float32(columns * lines))
    even, odd = (total & 0xFFFF0000FFFF) * share, (total >> 16 & 0xFFFF0000FFFF) * share
    return (even + 0x800000008000 >> 16 & 0xFF000000FF) | (odd + 0x800000008000 & 0xFF000000FF0000)  # type: ignore[return-value]


@kernel(_nrt=False, fastmath={"contract"})
def paint(
    table: Ints,
    coefficients: Floats,
    texels_per_m: float,
    near: Floats32,
    places: Floats,
    image: Pixels,
    drawn: Mask,
    done: Mask,
) -> bool:
    """Colour every row that is not yet done, and say whether all now are.

    `texels_per_m` is a pixel's width in texels for each metre of depth. `places` is room for two rows' positions.
    """
    height, width = drawn.shape
    finished, placed = True, -1
    for y in range(height):
        if done[y]:
            continue
        other = y + 1 if y + 1 < height else y - 1
        here, there = places[y & 1], places[other & 1]
        if placed != y:
            _place(coefficients, near[y], y, here[0], here[1])
        _place(coefficients, near[other], other, there[0], there[1])
        here[0, width], here[1, width], placed = here[0, width - 2], here[1, width - 2], other
        cols, rows, next_cols, next_rows = here[0], here[1], there[0], there[1]
        nearness, line, covered = near[y], image[y], drawn[y]
        page, page_col, page_row, done[y] = 0, 0, 0, True
        for x in range(width):
            col, row, colour = cols[x], rows[x], 0
            if nearness[x] > 0:
                ax, ay, bx, by = cols[x + 1] - col, rows[x + 1] - row, next_cols[x] - col, next_rows[x] - row
                across_2, down_2 = ax * ax + ay * ay, bx * bx + by * by
                if across_2 < _ONE_SAMPLE**2 and down_2 < _ONE_SAMPLE**2:
                    u, v = int(col * _ONE) - _ONE // 2, int(row * _ONE) - _ONE // 2
                    if page == 0 or u >> _FRACTION + SHIFT != page_col or v >> _FRACTION + SHIFT != page_row:
                        page_col, page_row = u >> _FRACTION + SHIFT, v >> _FRACTION + SHIFT
                        page = find_page(table, 0, page_col, page_row)
                    colour = _blend(page, u, v) if page else -1
                else:
                    level = 0
                    while nearness[x] * (2 << level) <= texels_per_m:
                        level += 1
                    ax, ay = (ax, ay) if across_2 > 0 else (0.0, 0.0)
                    bx, by = (bx, by) if down_2 > 0 else (0.0, 0.0)
                    colour = _patch(table, level, col, row, (ax, ay, bx, by))
                if colour < 0:
                    done[y] = finished = False
            line[x, 0], line[x, 1], line[x, 2] = colour & 255, colour >> 32 & 255, colour >> 16 & 255
            covered[x] = colour >> 55
    return finished
