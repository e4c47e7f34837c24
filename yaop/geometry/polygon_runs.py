"""Drawing polygons as runs of pixels, straight from their WKB. The pixels are those that pycocotools draws.

pycocotools rounds each point to a fifth of a pixel, and walks along every edge in such steps. A run starts or ends
wherever that walk crosses the middle of a pixel column. Here only those crossings are computed, which is what makes
it possible to draw all the labels each time that they are scored.
"""

import numpy as np

from yaop.arrays import Ints
from yaop.geometry.run_coding import Edges, Text
from yaop.kernels import kernel

LONGEST_SIDE_PX = (1 << 20) - 1
"""A crossing is one integer: 20 bits for its column, 20 for its row and 23 for the number of its polygon."""
_COLUMN_SHIFT, _ROW_SHIFT = 43, 23
_POLYGON, _MULTIPOLYGON = 3, 6


@kernel(inline="always")
def _word(wkb: Text, at: int) -> int:
    """Return the little-endian 32-bit number at a position, or -1 if the bytes end before it does."""
    if at + 4 > len(wkb):
        return -1
    return int(
        np.int64(wkb[at]) | np.int64(wkb[at + 1]) << 8 | np.int64(wkb[at + 2]) << 16 | np.int64(wkb[at + 3]) << 24
    )


@kernel(inline="always")
def _fifths(px: float) -> int:
    return int(5 * px + 0.5) if abs(px) < 1e8 else 0


@kernel(inline="always")
def _row_at(x: int, left: int, left_y: int, right: int, right_y: int) -> int:
    """Return the upper y of the step in which an edge goes from `x` to `x + 1`. All are in fifths of a pixel."""
    if left_y == right_y:
        return left_y
    if right - left >= abs(right_y - left_y):
        slope = (right_y - left_y) / (right - left)
        return int(left_y + slope * (x - left + (slope < 0)) + 0.5)
    # A steep edge is walked downwards. The estimate is corrected, so that it is rounded as the walk would be.
    falls = right_y > left_y
    top_x, top = (left, left_y) if falls else (right, right_y)
    slope = (right - left) / (right_y - left_y)
    steps = max(int((x + 0.5 - top_x) / slope) - 1, 0)
    while (int(top_x + slope * (steps + 1) + 0.5) <= x) == falls:
        steps += 1
    return top + steps


@kernel()
def find_crossings(wkb: Text, height: int, width: int, crossings: Ints) -> int:
    """Return how often an outline crosses the middle of a column, and fill in `crossings` unless it is empty.

    The result is -1 if the bytes are not a flat polygon or multipolygon in little-endian WKB.
    """
    count, at, parts = 0, 0, 1
    if _word(wkb, 1) == _MULTIPOLYGON:
        at, parts = 9, _word(wkb, 5)
    for part in range(parts):
        if _word(wkb, at + 1) != _POLYGON or part >> _ROW_SHIFT:
            return -1
        rings, at = _word(wkb, at + 5), at + 9
        for _ in range(rings):
            size, at = 16 * _word(wkb, at), at + 4
            if not 0 <= size <= len(wkb) - at:
                return -1
            points, at = wkb[at : at + size].view(np.float64), at + size
            for point in range(np.uint64(2), np.uint64(len(points)), np.uint64(2)):
                left, right = _fifths(points[point - 2]), _fifths(points[point])
                first, end = max(min(left, right) + 2, 0) // 5, min(max(left + 2, right + 2, 0) // 5, width)
                if len(crossings) and first < end:
                    left_y, right_y = _fifths(points[point - 1]), _fifths(points[point + 1])
                    if left > right:
                        left, left_y, right, right_y = right, right_y, left, left_y
                    for column in range(first, end):
                        row = min(max(_row_at(5 * column + 2, left, left_y, right, right_y) + 2, 0) // 5, height)
                        crossings[count + column - first] = column << _COLUMN_SHIFT | row << _ROW_SHIFT | part
                count += max(end - first, 0)
    return count if at == len(wkb) else -1


@kernel()
def _sorted_by(crossings: Ints, shift: int) -> Ints:
    """Return the crossings in the stable order of their rows or columns, by a counting sort."""
    low, high = LONGEST_SIDE_PX, 0
    for crossing in crossings:
        low, high = min(low, crossing >> shift & LONGEST_SIDE_PX), max(high, crossing >> shift & LONGEST_SIDE_PX)
    ends, result = np.zeros(high - low + 2, np.int64), np.empty_like(crossings)
    for crossing in crossings:
        ends[np.uint64((crossing >> shift & LONGEST_SIDE_PX) - low + 1)] += 1
    for value in range(1, len(ends)):
        ends[value] += ends[value - 1]
    for crossing in crossings:
        bucket = np.uint64((crossing >> shift & LONGEST_SIDE_PX) - low)
        result[np.uint64(ends[bucket])] = crossing
        ends[bucket] += 1
    return result


@kernel()
def draw_edges(wkb: Text, height: int, width: int, edges: Edges) -> int:
    """Write the positions at which an outline's runs start and end, and return their number.

    `edges` must have exactly the length that `find_crossings` gives.
    """
    if not len(edges):
        return 0
    crossings = np.empty(len(edges), np.int64)
    find_crossings(wkb, height, width, crossings)
    # Rounding can make two polygons overlap, so a pixel is inside as long as it is inside any of them.
    inside = np.zeros((crossings[-1] & (1 << _ROW_SHIFT) - 1) + 1, np.int64)
    for shift in (_ROW_SHIFT, _COLUMN_SHIFT):
        crossings = _sorted_by(crossings, shift)
    count = depth = 0
    for crossing in crossings:
        position = (crossing >> _COLUMN_SHIFT) * height + (crossing >> _ROW_SHIFT & LONGEST_SIDE_PX)
        part = np.uint64(crossing & (1 << _ROW_SHIFT) - 1)
        inside[part] ^= 1
        depth += 2 * inside[part] - 1
        if depth == inside[part]:
            if count and edges[count - 1] == position:
                count -= 1
            else:
                edges[count] = position
                count += 1
    return count - count % 2
