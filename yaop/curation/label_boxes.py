"""Read and set the box and the outline of a label, and tell boxes from the regions that mark unmapped ground."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools
from yaop.dataset.site_labels import ELLIPSE
from yaop.geometry.regions import fraction_inside
from yaop.records.boxes import Boxes
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label
from yaop.records.table import Table

Corners = tuple[float, float, float, float]
"""A box as x1, y1, x2 and y2, in pixels."""
Clicks = Sequence[tuple[float, float]]
"""Positions in a picture, as x and y in pixels."""
_UNMAPPED_FRACTION = 0.5
"""A box is on unmapped ground if at least this fraction of it is, as when scoring at an IoU of 0.5."""


def corners_of(label: Label) -> Corners:
    """Return a label's box, unrounded."""
    return label.x1, label.y1, label.x2, label.y2


def shape_fields(corners: Corners) -> dict[str, Any]:
    """Return the fields that give a new or moved label this box. Its stated area is cleared, and its outline stays."""
    return dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True), area=None)


def with_proposed_outline(label: Label, outline_px: BaseGeometry, outlined_by: str) -> Label:
    """Return a label with a model's outline as a proposal. Its box stays as it is."""
    return replace(label, outline=outline_wkb(outline_px), outline_state="proposed", outlined_by=outlined_by)


def lacks_outline(labels: Table[Label]) -> Bools:
    """Return which labels a model may outline unasked: those with no outline, or with an ellipse that is not accepted.

    A crowd is several landslides or a sliver of one, so it is not among them.
    """
    estimated = labels.has("outlined_by", [ELLIPSE]) & ~labels.has("outline_state", [None])
    single = labels.has("crowd", [False]) & ~labels.has("state", ["dismissed"])
    return (labels.has("outline", [None]) | estimated) & single


def by_image(labels: Table[Label]) -> defaultdict[int, list[Label]]:
    """Group labels by the id of their image."""
    grouped = defaultdict(list)
    for label in labels:
        grouped[label.image_id].append(label)
    return grouped


def without_unmapped(labels: Table[Label]) -> Table[Label]:
    """Return the labels that are boxes."""
    return labels.where(~labels.has("origin", ["unmapped"]))


class UnmappedGround:
    """The parts of some images that nobody has searched for landslides."""

    def __init__(self, labels: Table[Label]) -> None:
        regions = labels.where(labels.has("origin", ["unmapped"]) & labels.has("state", ["accepted"]))
        outlines = shapely.from_wkb(regions.column("outline"))
        self.outlines = dict(zip(regions.column("image_id").tolist(), outlines, strict=True))

    def holds(self, boxes: Boxes) -> Bools:
        """Return which boxes lie at least half on unmapped ground."""
        held = np.isin(boxes.image_id, list(self.outlines))
        regions = np.array([self.outlines[image] for image in boxes.image_id[held].tolist()], object)
        held[held] = fraction_inside(boxes.xyxy[held], regions) >= _UNMAPPED_FRACTION
        return held
