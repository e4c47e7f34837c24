"""Following the edges of a mask's pixels, to make polygons that cover exactly those pixels."""

import numpy as np
import shapely
from numpy.typing import NDArray

from yaop.arrays import Bools, Ints

_CORNERS = np.array([0, 1, 1, 0, 1, 0, 2, 1, 1, 2, 0, 1, 0, 1, 1, 0])
"""How many corners lie at a point, by the four pixels around it. The bits are above left, above right, below left and
below right, from the lowest. Two pixels that touch only at the point make two corners."""
_RISING, _FALLING = 6, 9


def _partners(order: Ints) -> Ints:
    """Return the other end of each corner's edge, given an order in which the two ends of an edge are neighbours."""
    partners = np.empty_like(order)
    partners[order] = order.reshape(-1, 2)[:, ::-1].ravel()
    return partners


def _rings(following: list[int]) -> tuple[list[int], list[int]]:
    """Return the edges in the order of their rings, and where each ring starts. Edge N joins corners 2N and 2N + 1."""
    entered, starts, seen = list[int](), [], [False] * (len(following) // 2)
    for corner in range(0, len(following), 2):
        if not seen[corner // 2]:
            starts.append(len(entered))
        while not seen[corner // 2]:
            seen[corner // 2] = True
            entered.append(corner)
            corner = following[corner]
    return entered, starts


def pixel_polygons(mask: Bools, left: int = 0, top: int = 0) -> NDArray[np.object_]:
    """Return a valid polygon, with its holes, for each group of true pixels that are joined by their sides.

    `left` and `top` place the mask in its image. A polygon starts at the top-left corner of its first pixel.
    """
    import cv2

    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.uint8)
    padded[1:-1, 1:-1] = mask
    across = padded[:, :-1] + 2 * padded[:, 1:]
    patterns = across[:-1] + 4 * across[1:]
    at = np.flatnonzero((patterns != 0) & (patterns != 15))
    at = np.repeat(at, _CORNERS[patterns.ravel()[at]])
    if not len(at):
        return np.empty(0, object)
    # In this order, each pair of corners is the left and the right end of a horizontal edge.
    (y, x), pattern = np.divmod(at, patterns.shape[1]), patterns.ravel()[at]
    groups = cv2.connectedComponents(padded, connectivity=4)[1]
    # A ring must not touch itself. So where two pixels of one group meet at a point, it turns around the background.
    joined = np.where(pattern == _FALLING, groups[y, x] == groups[y + 1, x + 1], groups[y, x + 1] == groups[y + 1, x])
    is_left_end = np.arange(len(at)) % 2 == 0
    goes_down = is_left_end ^ joined ^ (pattern == _RISING)
    vertical = _partners(np.lexsort((goes_down, y, x)))
    entered, starts = map(np.array, _rings(vertical[np.arange(len(at)) ^ 1].tolist()))
    corners = np.column_stack([entered, entered ^ 1]).ravel()
    ring = np.repeat(np.arange(len(starts)), 2 * np.diff(starts, append=len(entered)))
    rings = shapely.linearrings(x[corners] + left, y[corners] + top, indices=ring)
    # A ring's first edge has its group's pixel either above or below. A group's first ring is its outer one.
    first = entered[starts]
    group = np.maximum(groups[y[first], x[first] + 1], groups[y[first] + 1, x[first] + 1])
    order = np.argsort(group, kind="stable")
    return np.asarray(shapely.polygons(np.asarray(rings)[order], indices=group[order] - 1))
