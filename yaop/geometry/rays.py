"""The one ray caster: rendering, visibility and footprints all come from `trace`.

A page of heights is followed by the highest point of each square of 4, 16, 64 and 256 cells, so a ray crosses open
air in a few steps. Inside a cell the surface is bilinear, and the meeting is solved exactly.
"""

from math import floor, inf, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from yaop.arrays import Floats, Floats32, Ints
from yaop.geometry.paging import STRIDE, expect_around, find_page, peek
from yaop.geometry.pyramid import SHIFT, SIDE
from yaop.kernels import kernel

_PEAKS_END = STRIDE * STRIDE
_PEAKS_AT = (0, _PEAKS_END, _PEAKS_END + 64 * 64, _PEAKS_END + 64 * 64 + 16 * 16, _PEAKS_END + 64 * 64 + 16 * 16 + 16)
_NUDGE = 1e-5
"""In cells. It puts a point on a boundary into the cell that the ray is entering."""
_SEAM_M = 0.01

Triple = tuple[float, float, float]
Ray = tuple[Triple, Triple, Triple]
"""Column, row and height, each as a polynomial in depth."""


class Detail(NamedTuple):
    """Which level of the terrain a view uses at each depth."""

    level: int
    scale: float
    """2 to the power of minus `level`."""
    until_m: float
    """Beyond this depth, the level rises by one with every doubling."""
    chord_m: float
    """The longest stretch of a ray that is taken as straight."""
    far_m: float


def height_page(heights: Floats32) -> Floats32:
    """A square of STRIDE heights, followed by its peaks."""
    peaks = np.fmax(heights[:-1], heights[1:])
    peaks = np.fmax(np.fmax(peaks[:, :-1], peaks[:, 1:]), -np.inf)
    parts = [heights.ravel()]
    while len(peaks) > 1:
        for _ in range(2):
            peaks = np.maximum(peaks[::2], peaks[1::2])
            peaks = np.maximum(peaks[:, ::2], peaks[:, 1::2])
        parts.append(peaks.ravel())
    return np.concatenate(parts, dtype=np.float32)


@kernel(_nrt=False, forceinline=True, fastmath={"contract"})
def polynomial(coefficients: Floats, axis: int, x: float, y: float) -> Triple:
    """One coordinate along a pixel's ray; see `GridRays`."""
    c = coefficients[axis]
    return c[0], c[1] * x + (c[2] * y + c[3]), (c[4] * x + (c[5] * y + c[7])) * x + ((c[6] * y + c[8]) * y + c[9])


@kernel(_nrt=False, forceinline=True)
def ray_through(coefficients: Floats, x: float, y: float) -> Ray:
    """The ray of one pixel position."""
    return polynomial(coefficients, 0, x, y), polynomial(coefficients, 1, x, y), polynomial(coefficients, 2, x, y)


@kernel(_nrt=False, forceinline=True, fastmath={"contract"})
def at(terms: Triple, depth: float) -> float:
    """A coordinate at some depth."""
    return terms[0] + depth * (terms[1] + depth * terms[2])


@kernel(_nrt=False, forceinline=True)
def detail_at(detail: Detail, depth: float) -> tuple[int, float, float]:
    """The level at a depth, its scale, and the depth at which it ends."""
    level, scale, until = detail.level, detail.scale, detail.until_m
    while depth >= until:
        level, scale, until = level + 1, scale / 2, until * 2
    return level, scale, until


@kernel(_nrt=False, forceinline=True)
def _cell(page: int, col: int, row: int) -> tuple[float, float, float, float]:
    """A cell's surface, as the coefficients of 1, u, v and uv."""
    address = page + 4 * ((row & SIDE - 1) * STRIDE + (col & SIDE - 1))
    expect_around(address)
    h00, h10 = np.float64(peek(address, np.float32)), np.float64(peek(address + 4, np.float32))
    h01, h11 = peek(address + 4 * STRIDE, np.float32), peek(address + 4 * STRIDE + 4, np.float32)
    return h00, h10 - h00, h01 - h00, h11 - h10 - (h01 - h00)


@kernel(_nrt=False, forceinline=True, fastmath={"contract"})
def plane_at(table: Ints, level: int, scale: float, col0: float, row0: float) -> Triple:
    """At a position in level 0's cells: the height, and its rise for each column and each row.

    The height is NaN for no data, and infinite if its page is not loaded.
    """
    x, y = col0 * scale - 0.5, row0 * scale - 0.5
    col, row = floor(x), floor(y)
    page = find_page(table, level, col >> SHIFT, row >> SHIFT)
    if page == 0:
        return inf, 0.0, 0.0
    base, by_u, by_v, twist = _cell(page, col, row)
    u, v = x - col, y - row
    return base + by_u * u + (by_v + twist * u) * v, (by_u + twist * v) * scale, (by_v + twist * u) * scale


@kernel(_nrt=False, fastmath={"contract"})
def trace(table: Ints, detail: Detail, ray: Ray, start: float, stop: float) -> float:
    """The depth at which a ray first meets the ground.

    It is infinite if the ray meets none, NaN if a page is not loaded, and negative if the ray starts underground or
    comes out of a gap in the data beneath the surface, where what it would meet is unknown.
    """
    level, scale, until = detail_at(detail, start)
    near, shift = start, SHIFT if start == 0 else 0
    while near < stop:
        far = min(stop, until, near + detail.chord_m)
        length = far - near
        x, y, z = at(ray[0], near) * scale - 0.5, at(ray[1], near) * scale - 0.5, at(ray[2], near)
        dx = (ray[0][1] + ray[0][2] * (near + far)) * scale + 1e-30
        dy = (ray[1][1] + ray[1][2] * (near + far)) * scale + 1e-30
        dz = ray[2][1] + ray[2][2] * (near + far)
        per_x, per_y, east, south = 1 / dx, 1 / dy, int(dx > 0), int(dy > 0)
        nudged_x, nudged_y = x + (2 * east - 1) * _NUDGE, y + (2 * south - 1) * _NUDGE
        s, col, row = 0.0, floor(nudged_x), floor(nudged_y)
        page = find_page(table, level, col >> SHIFT, row >> SHIFT)
        while s < length:
            if page == 0:
                return nan
            leave_x = (((col >> shift) + east << shift) - x) * per_x
            leave = min(leave_x, (((row >> shift) + south << shift) - y) * per_y, length)
            descend = False
            if shift:
                index = ((row & SIDE - 1) >> shift << SHIFT - shift) + ((col & SIDE - 1) >> shift)
                peak = peek(page + 4 * (_PEAKS_AT[shift >> 1] + index), np.float32)
                if z + dz * s <= peak:
                    shift -= 2
                    continue
                if z + dz * leave <= peak:
                    leave, descend = max(s, (peak - z) / dz), True
            else:
                base, by_u, by_v, twist = _cell(page, col, row)
                u, v = x + dx * s - col, y + dy * s - row
                gap = z + dz * s - (base + by_u * u + (by_v + twist * u) * v)
                if gap <= 0:
                    # Where the level changes, the surface steps a little; anywhere else it has no open side.
                    return near + s if gap > -_SEAM_M or (s == 0 and near > start) else -1.0
                closing = (by_u + twist * v) * dx + (by_v + twist * u) * dy - dz
                divisor = closing + sqrt(closing * closing + 4 * twist * dx * dy * gap)
                if 2 * gap <= divisor * (leave - s):
                    return near + s + 2 * gap / divisor
            s = leave
            next_col, next_row = floor(nudged_x + dx * s), floor(nudged_y + dy * s)
            crossed = (col ^ next_col) | (row ^ next_row)
            col, row = next_col, next_row
            if crossed >> SHIFT:
                page = find_page(table, level, col >> SHIFT, row >> SHIFT)
            if descend:
                shift -= 2
            elif shift < SHIFT and crossed >> shift + 2:
                shift += 2
        near = far
        if near >= until:
            level, scale, until = level + 1, scale / 2, until * 2
    return inf


@kernel(_nrt=False)
def cast(table: Ints, detail: Detail, coefficients: Floats, pixels: Floats, spans: Floats, depths: Floats) -> bool:
    """`trace`, over its span of depths, for every pixel whose depth is still NaN. Says whether none is left."""
    finished = True
    for i in range(len(pixels)):
        if isnan(depths[i]):
            ray = ray_through(coefficients, pixels[i, 0], pixels[i, 1])
            depths[i] = trace(table, detail, ray, spans[i, 0], spans[i, 1])
            finished &= not isnan(depths[i])
    return finished


@kernel(_nrt=False)
def sample(table: Ints, level: int, cols: Floats, rows: Floats, heights: Floats) -> bool:
    """The height of every point whose height is still infinite. Says whether none is left."""
    finished = True
    for i in range(len(heights)):
        if heights[i] == inf:
            heights[i] = plane_at(table, level, 2.0**-level, cols[i], rows[i])[0]
            finished &= heights[i] != inf
    return finished
