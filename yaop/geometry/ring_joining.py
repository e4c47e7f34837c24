"""Joining an outline's holes and parts into one ring, for formats that hold only one."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Ints

_NEIGHBOURS = 6


def _bridges(points: Floats, ring: Ints) -> list[list[int]]:
    """Return pairs of points that connect all the rings by short lines."""
    from scipy.cluster.hierarchy import DisjointSet
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(points).query(points, k=_NEIGHBOURS)[1])
    # Points that follow each other along an axis connect the rings that are too far apart to be neighbours.
    sweeps = [np.lexsort(points.T), np.lexsort(points.T[::-1])]
    starts = np.concatenate([np.repeat(np.arange(len(points)), _NEIGHBOURS), *(sweep[:-1] for sweep in sweeps)])
    pairs = np.column_stack([starts, np.concatenate([nearest.ravel(), *(sweep[1:] for sweep in sweeps)])])
    pairs = np.sort(pairs[ring[pairs[:, 0]] != ring[pairs[:, 1]]])
    pairs = pairs[np.argsort(np.hypot(*(points[pairs[:, 0]] - points[pairs[:, 1]]).T), kind="stable")]
    shortest = pairs[np.sort(np.unique(ring[pairs] @ [len(points), 1], return_index=True)[1])]
    joined = DisjointSet(range(ring[-1] + 1))
    return [
        pair for pair, rings in zip(shortest.tolist(), ring[shortest].tolist(), strict=True) if joined.merge(*rings)
    ]


def joined_ring(outline_px: BaseGeometry) -> Floats:
    """Return the points of one ring that encloses the same area as an outline with holes or several parts.

    The ring goes to each further ring and back along the same line, which encloses nothing. The lines are kept short,
    because some tools draw them one pixel wide. `mend_outline` turns such a ring back into its holes and parts.
    """
    # Normalising makes a hole run the other way round from its polygon.
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(outline_px)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    is_last = np.diff(ring, append=-1) != 0
    points, ring = points[~is_last], ring[~is_last]
    if len(rings) == 1:
        return np.asarray(points)
    following = np.arange(1, len(points) + 1)
    following[np.diff(ring, append=-1) != 0] = np.flatnonzero(np.diff(ring, prepend=-1))
    shown, after = list(range(len(points))), following.tolist()
    for one, other in _bridges(points, ring):
        # Each end of a bridge leads to a copy of the other end, which goes on around that other ring.
        after += [after[other], after[one]]
        after[one], after[other] = len(shown), len(shown) + 1
        shown += [other, one]
    order = [0]
    while step := after[order[-1]]:
        order.append(step)
    return np.asarray(points[np.array(shown)[order]])
