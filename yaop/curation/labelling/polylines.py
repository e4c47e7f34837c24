"""Convert an outline to the rings of a FiftyOne polyline, and back.

Annotate edits polylines point by point, as QGIS does. Its masks are painted at the screen's resolution and move their
box, so yaop never shows an outline as a mask. A mask that somebody paints is traced, and comes back as a polyline.
"""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats
from yaop.geometry.mending import Fault, Mended, areas_of, mend_outline
from yaop.geometry.tracing import traced

Point = tuple[float, ...]
"""x and y, as fractions of the image."""
Line = tuple[Point, ...]
Size = tuple[int, int]
"""An image's width and height in pixels."""

DETAIL_PX = 1.5
"""The App puts a handle on every point, and a traced mask has one at every pixel. So finer detail is not shown."""
_FEW_POINTS, _HANDLE_PX = 24, 5
"""A ring is shown whole if it has no more points than this, with room for their handles, as a drawn one has."""


def line_of(points: Iterable[Sequence[float]] | Floats) -> Line:
    """Round points, so that the rounding errors of the App do not look like edits."""
    return tuple((round(float(x), 7), round(float(y), 7)) for x, y in points)


def _rings(outline_px: BaseGeometry) -> list[Floats]:
    """Return the points of each ring, without the last one, which repeats the first."""
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(outline_px))]


def _simplified(ring_px: Floats) -> Floats:
    ring = shapely.LinearRing(ring_px)
    if len(ring_px) <= min(_FEW_POINTS, ring.length / _HANDLE_PX):
        return ring_px
    # A scar of a few pixels would lose its shape at the usual tolerance.
    return shapely.get_coordinates(shapely.simplify(ring, min(DETAIL_PX, ring.length / 30)))[:-1]


def rings_to_show(outline_px: BaseGeometry, size_px: Size) -> tuple[Line, ...]:
    """Return a ring for each part and each hole of an outline."""
    return tuple(line_of(_simplified(ring) / size_px) for ring in _rings(outline_px))


def rings_of_mask(stored: bytes, bounding_box: Sequence[float]) -> tuple[Line, ...]:
    """Trace a detection's mask, which FiftyOne stores as a compressed NumPy file and stretches over the box."""
    mask = np.atleast_3d(np.load(io.BytesIO(zlib.decompress(stored))))[..., 0] > 0
    if not mask.any():
        return ()
    return tuple(
        line_of(ring / mask.shape[::-1] * bounding_box[2:] + bounding_box[:2]) for ring in _rings(traced(mask))
    )


class _StoredPoints:
    """The points of a stored outline, by the place at which the App shows them."""

    def __init__(self, outline_px: BaseGeometry | None, size_px: Size) -> None:
        self.size_px, self.rings = size_px, [] if outline_px is None else _rings(outline_px)
        self.places: defaultdict[Point, dict[int, int]] = defaultdict(dict)
        """For each point, its index in each ring that has it."""
        for number, ring in enumerate(self.rings):
            for index, point in enumerate(line_of(ring / size_px)):
                self.places[point][number] = index

    def edge(self, start: Point, end: Point, *, untouched: bool) -> Floats:
        """Return an edge's points in pixels, without its end. An untouched edge gets its detail back."""
        for number, first in self.places[start].items():
            ring, last = self.rings[number], self.places[end].get(number, first)
            run = ring[np.arange(first, first + (last - first) % len(ring) + 1) % len(ring)]
            if untouched and len(run) > 2:
                off_edge_px = shapely.distance(shapely.points(run), shapely.LineString(run[[0, -1]]))
                # The dataset's ring may have changed meanwhile, or run the other way.
                if off_edge_px.max() <= 2 * DETAIL_PX:
                    return run[:-1]
        for number, index in self.places[start].items():
            return self.rings[number][[index]]
        return np.multiply([start], self.size_px).round(2)


def outline_of_rings(
    rings: Sequence[Line], size_px: Size, place: str, before: BaseGeometry | None = None, shown: Sequence[Line] = ()
) -> Mended:
    """Return the mended outline that some rings enclose. A ring that lies mostly inside a larger one is a hole.

    If the outline `before` was `shown` as some rings, each edge that is still there gets its stored points back. Every
    ring is closed, whether or not the App shows it so.
    """
    stored, parts = _StoredPoints(before, size_px), []
    old_edges = {edge for ring in shown for edge in pairwise(ring + ring[:1])}
    faults: list[Fault] = []
    for ring in rings:
        points = (
            [stored.edge(*edge, untouched=edge in old_edges) for edge in pairwise(ring + ring[:1])]
            if len(ring) > 2
            else None
        )
        part = mend_outline(shapely.Polygon(points and np.concatenate(points)), place)
        if part.outline is not None:
            parts.append(part.outline)
            faults += part.faults
    whole: BaseGeometry = shapely.Polygon()
    for shape in sorted(parts, key=lambda shape: -shape.area):
        whole = whole - shape if (whole & shape).area > shape.area / 2 else whole | shape
    mended = mend_outline(areas_of(whole), place, size_px)
    return Mended(mended.outline, tuple(dict.fromkeys([*faults, *mended.faults])))
