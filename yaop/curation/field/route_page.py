"""Make a printable overview of a field trip: a sketch map of the route, and a list of its stops."""

from collections.abc import Sequence
from math import floor, log10

import numpy as np

from yaop.arrays import Floats
from yaop.curation.field.route import on_globe
from yaop.curation.field.stops import Stop
from yaop.geometry.frame import LocalFrame
from yaop.pages.html import render_page

_SIDE, _MARGIN = 600, 30
"""The longer side of the route on the sketch, and the margin around it, in the sketch's own units."""
_LEAST_SPAN_M = 200
_NUMBER_ROOM = 20
"""A stop shows its number only if no numbered stop is this near, so that the numbers stay readable."""


def legs_km(stops: Sequence[Stop]) -> Floats:
    """Return the straight distance to each stop from the one before it. All the stops must have a position."""
    points = on_globe(np.array([stop.wgs84 for stop in stops]).reshape(-1, 2))
    return np.asarray(np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1) / 1000)


def _numbered(points: Floats) -> list[bool]:
    numbered = np.zeros(len(points), bool)
    for index, point in enumerate(points):
        numbered[index] = (np.linalg.norm(points[numbered] - point, axis=1) >= _NUMBER_ROOM).all()
    return list(numbered)


def route_page(title: str, stops: Sequence[Stop], start: tuple[float, float] | None) -> str:
    """Return the overview as HTML. There must be at least one stop, and each must have a position."""
    lon, lat = np.array([*(stop.wgs84 for stop in stops), *([start] if start else [])]).T
    metres = LocalFrame(lon[0], lat[0]).to_local(lon, lat)[:, :2] * [1, -1]
    spans_m = np.ptp(metres, axis=0)
    per_metre = _SIDE / (span_m := max(spans_m.max(), _LEAST_SPAN_M))
    size = np.array([_SIDE, max(spans_m[1] * per_metre, _SIDE / 4)]) + 2 * _MARGIN
    points = ((metres - metres.min(axis=0) - spans_m / 2) * per_metre + size / 2).round(1)
    power = 10 ** floor(log10(span_m / 4))
    bar_m = power * max(times for times in (1, 2, 5) if times * power <= span_m / 4)
    on_route, legs = points[: len(stops)], legs_km(stops)
    return render_page(
        "yaop.curation.field",
        "route.html",
        title=title,
        size=size.round().tolist(),
        start=points[-1].tolist() if start else None,
        stops=list(zip(stops, on_route.tolist(), _numbered(on_route), legs.tolist(), strict=True)),
        route_km=legs.sum(),
        bar=round(bar_m * per_metre, 1),
        bar_text=f"{bar_m:g} m" if bar_m < 1000 else f"{bar_m / 1000:g} km",
    )
