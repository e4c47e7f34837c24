"""A short order in which to visit some places. It knows straight lines, not roads."""

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.kernels import kernel


def on_globe(lon_lat: Floats) -> Floats:
    """Points in metres from the centre of a spherical Earth, where nearby distances are those on the ground."""
    lon, lat = np.radians(lon_lat).T
    return np.asarray(6_371_000 * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]))


@kernel()
def _apart(points: Floats, a: int, b: int) -> float:
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return float(np.sqrt(x * x + y * y + z * z))


@kernel()
def _untangled(points: Floats, order: Ints) -> Ints:
    """Go to the nearest place each time, then reverse stretches while that shortens the way (2-opt)."""
    count = len(order)
    for i in range(1, count):
        for j in range(i + 1, count):
            if _apart(points, order[i - 1], order[j]) < _apart(points, order[i - 1], order[i]):
                order[i], order[j] = order[j], order[i]
    improved = True
    while improved:
        improved = False
        for i in range(1, count):
            for j in range(i + 1, count):
                gain = _apart(points, order[i - 1], order[i]) - _apart(points, order[i - 1], order[j])
                if j + 1 < count:
                    gain += _apart(points, order[j], order[j + 1]) - _apart(points, order[i], order[j + 1])
                if gain > 0.01:
                    order[i : j + 1] = order[i : j + 1][::-1].copy()
                    improved = True
    return order


def driving_order(lon_lat: Floats, start: tuple[float, float] | None = None) -> Ints:
    """The places' indices, from `start` (longitude, latitude) or else from the most outlying place."""
    if not len(lon_lat):
        return np.empty(0, np.int64)
    points = on_globe(lon_lat)
    outlying = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    origin = outlying if start is None else on_globe(np.array([start]))[0]
    return _untangled(np.vstack([origin, points]), np.arange(len(points) + 1))[1:] - 1
