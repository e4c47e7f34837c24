"""Telling an outline that somebody edited from one that only passed through a format that holds less."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.formats.labels.outgoing import corners
from yaop.geometry.mending import areas_of
from yaop.geometry.tracing import run_lengths_of
from yaop.records.rows import Label

NOTHING: BaseGeometry = shapely.Polygon()
_WHOLE_PIXEL_SHIFT_PX = 0.75
"""Rounding to whole pixels moves an edge by no more than this."""
_DECIMAL_SHIFT_PX = 0.1
"""Rounding to one or more decimals moves an edge by no more than this."""


def shape_of(label: Label) -> BaseGeometry:
    """Return a label's outline, or its box if it has none."""
    return shapely.make_valid(shapely.from_wkb(label.outline)) if label.outline else shapely.box(*corners(label))


def union_of(labels: Iterable[Label]) -> BaseGeometry:
    """Return all the pixels that some labels cover."""
    return shapely.union_all([NOTHING, *map(shape_of, labels)])


def pixelated(outline_px: BaseGeometry) -> BaseGeometry:
    """Return the outline of the pixels that a mask would have for this outline."""
    # It loads numba, which a source of boxes does not need.
    from yaop.geometry.mask_patches import MaskPatch

    if not outline_px.area:
        return NOTHING
    # It is drawn where it lies. Moving it to the origin first would change how its points are rounded.
    _, _, right, bottom = outline_px.bounds
    return MaskPatch.of_runs(run_lengths_of(outline_px, max(ceil(bottom), 1), max(ceil(right), 1))).shape()


def holes_of(outline_px: BaseGeometry) -> BaseGeometry:
    """Return the ground that an outline encloses and does not cover."""
    outer_rings = shapely.get_exterior_ring(shapely.get_parts(outline_px))
    return areas_of(shapely.union_all(shapely.polygons(outer_rings)).difference(outline_px))


def is_thinner_than(shape: BaseGeometry, width_px: float) -> bool:
    """Return whether no circle of this diameter fits in the shape."""
    return bool(shape.buffer(-width_px / 2).is_empty)


def _on_whole_pixels(outline_px: BaseGeometry) -> bool:
    points = shapely.get_coordinates(outline_px)
    return bool((np.abs(points - np.rint(points)) < 1e-3).all())


@dataclass(frozen=True)
class SourceLimits:
    """What the source's format can say about an outline."""

    is_mask: bool
    """A mask has only whole pixels, one class for each, and no border between objects that touch."""
    holds_holes: bool

    def completed(self, new: BaseGeometry, old: BaseGeometry) -> BaseGeometry:
        """Return the source's outline, with the stored one's holes if the source cannot have any."""
        if self.holds_holes or not (rest := areas_of(new.difference(holes_of(old)))).area:
            return new
        return new if rest.area == new.area else rest

    def shows(self, new: BaseGeometry, old: BaseGeometry, hidden: BaseGeometry = NOTHING) -> bool:
        """Return whether `new` is `old`, as well as the source can show it. `hidden` is ground that it cannot show."""
        if self.is_mask:
            return not pixelated(old).symmetric_difference(pixelated(new)).difference(hidden).area
        rounded = _on_whole_pixels(new) and not _on_whole_pixels(old)
        # COCO, CVAT and LabelMe can hold a single outline as a mask.
        if rounded and new.equals(pixelated(old)):
            return True
        if not self.holds_holes:
            old = old.union(holes_of(old))
        return is_thinner_than(old.symmetric_difference(new), _WHOLE_PIXEL_SHIFT_PX if rounded else _DECIMAL_SHIFT_PX)
