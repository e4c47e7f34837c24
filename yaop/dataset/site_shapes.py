"""Choosing a site's outline on the ground from its labels in several views."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.dataset.projection import Projector
from yaop.dataset.site_labels import ELLIPSE
from yaop.geometry.box_casting import ellipse_in, ground_outlines
from yaop.geometry.frame import to_wkb
from yaop.geometry.mending import areas_of
from yaop.geometry.sampling import sampled_region
from yaop.geometry.sight import Sight
from yaop.records.rows import Image, Label, Site

_AT_EDGE_PX = 2.0
"""A label that comes within this many pixels of its image's edge is taken to be cut by it."""
_LEAST_ADDITION = 0.02
"""Another view completes an outline only with pieces that are at least this fraction of its area."""
_CELLS_ACROSS = 128
"""The ground that a view cannot see is found on a grid of this many cells along an outline's longer side."""


class Trust(IntEnum):
    """Where a shape comes from. A site's outline is replaced only by one that is trusted at least as much."""

    POINT = 0
    BOX = 1
    PROPOSED = 2
    """A model's outline that nobody has accepted."""
    MODEL = 3
    PERSON = 4
    INVENTORY = 5


def label_trust(label: Label) -> Trust:
    """Return the trust in a label's shape. An outline that was only offered to it counts as its box."""
    if label.outline is None or label.outline_state == "dismissed" or label.outlined_by == ELLIPSE:
        return Trust.BOX
    if label.outline_state == "proposed":
        return Trust.PROPOSED if label.outlined_by else Trust.BOX
    return Trust.MODEL if label.outlined_by else Trust.PERSON


def site_trust(site: Site) -> Trust:
    """Return the trust in a site's outline."""
    if site.withdrawn or site.geometry is None or not shapely.from_wkb(site.geometry).area:
        return Trust.POINT
    if site.origin == "inventory":
        return Trust.INVENTORY
    if site.outline_accepted:
        return Trust.MODEL if site.outlined_by else Trust.PERSON
    return Trust.PROPOSED if site.outlined_by else Trust.BOX


def is_cut(label: Label, image: Image) -> bool:
    """Return whether the edge of its image cuts a label."""
    return min(label.x1, label.y1, image.width_px - label.x2, image.height_px - label.y2) < _AT_EDGE_PX


def _seen_around(ground: BaseGeometry, sights: Sequence[Sight], rim_cells: int) -> BaseGeometry:
    """Return what any of the cameras sees in the bounds of some ground, grown or shrunk by a rim of grid cells."""

    def seen(places: Floats) -> Bools:
        return np.asarray(np.any([sight.sees(places[..., 0], places[..., 1]) for sight in sights], axis=0))

    west, south, east, north = ground.bounds
    cell = max(east - west, north - south) / _CELLS_ACROSS
    around = west - 4 * cell, south - 4 * cell, east + 4 * cell, north + 4 * cell
    return sampled_region(seen, around, cell).buffer(rim_cells * cell, quad_segs=2)


@dataclass(frozen=True, eq=False)
class CastLabel:
    """A label together with the ground that it shows, in degrees."""

    label: Label
    image: Image
    sight: Sight
    ground: BaseGeometry

    @cached_property
    def visible_ground(self) -> BaseGeometry:
        """The ground without its hidden middle. That may belong to a neighbour, so it is not added to other views."""
        return areas_of(self.ground & _seen_around(self.ground, [self.sight], 1))


def cast_label(projector: Projector, label: Label) -> CastLabel | None:
    """Cast a label's outline, or else the ellipse in its box. Return None if it has no camera or shows no ground."""
    image = projector.dataset.images.by_id[label.image_id]
    if (sight := projector.sight(image)) is None:
        return None
    box = label.x1, label.y1, label.x2, label.y2
    shape = ellipse_in(box) if label_trust(label) == Trust.BOX else shapely.from_wkb(label.outline or b"")
    (ground,) = ground_outlines(sight, [shape])
    return None if ground is None else CastLabel(label, image, sight, ground)


def best_first(cast: CastLabel) -> tuple[float, ...]:
    """Order labels by trust, then whole before cut, and then by how steeply they look down, which hides least."""
    tilt = cast.sight.camera.view.tilt
    return -label_trust(cast.label), is_cut(cast.label, cast.image), tilt, cast.label.id


def with_outline(site: Site, best: CastLabel, others: Sequence[CastLabel]) -> Site:
    """Return a site with the outline of its best label. If the frame cuts that, the other outlines complete it.

    Each adds only the ground that the views before it cannot see. The result is trusted as its weakest part is.
    """
    whole, used, waiting = best.ground, [best], list(others)
    # A view of the far end waits until the outline has grown to reach it.
    while is_cut(used[-1].label, used[-1].image) and (
        other := next((one for one in waiting if one.ground.intersects(whole)), None)
    ):
        waiting.remove(other)
        # The rim makes each new piece overlap the outline, so that no seam is left between them.
        unseen = other.ground - _seen_around(other.ground, [one.sight for one in used], -2)
        if unseen.area < _LEAST_ADDITION * whole.area:
            continue
        pieces = shapely.get_parts(unseen & other.visible_ground)
        pieces = pieces[(shapely.area(pieces) >= _LEAST_ADDITION * whole.area) & shapely.intersects(pieces, whole)]
        if len(pieces):
            whole = areas_of(shapely.union_all([whole, *pieces]))
            used.append(other)
    weakest = min((one.label for one in used), key=label_trust)
    return with_trust_of(replace(site, geometry=to_wkb(whole)), weakest)


def with_trust_of(site: Site, label: Label) -> Site:
    """Return a site that is marked as outlined in the same way as this label."""
    trust = label_trust(label)
    maker = None if trust == Trust.BOX else label.outlined_by
    return replace(
        site, origin="drawn", withdrawn=None, outlined_by=maker, outline_accepted=trust >= Trust.MODEL or None
    )
