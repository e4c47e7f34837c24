"""Ground truth: the images and labels that a detector is trained on and scored against."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from yaop.arrays import Bools
from yaop.records.boxes import Boxes
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Outlines
from yaop.records.rows import Label, Site, SiteStatus, TruthRule
from yaop.records.table import Table

if TYPE_CHECKING:
    from yaop.geometry.tracing import RunLengths


def boxes_of(labels: Table[Label]) -> Boxes:
    """Return the labels as arrays, in the table's order."""
    x1, y1, x2, y2 = (labels.column(name) for name in ("x1", "y1", "x2", "y2"))
    area, outlined = labels.column("area"), labels.arrow["outline"].null_count < len(labels)
    return Boxes.of(
        np.column_stack([x1, y1, x2, y2]),
        image_id=labels.column("image_id"),
        category_id=labels.column("category_id"),
        crowd=labels.column("crowd"),
        area=np.where(np.isnan(area), (x2 - x1) * (y2 - y1), area),
        unmapped=outlined and labels.has("origin", ["unmapped"]),
        outline=Outlines(labels.column("outline")) if outlined else None,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth(ImageSet):
    """Reviewed images with their ground truth, after the truth rule and the field visits have been applied."""

    labels: Table[Label]
    """The true boxes, and the ignored regions, which have `crowd` set."""
    rejected: Table[Label] = field(default_factory=lambda: Table.of(Label))
    """The boxes of sites that a visit rejected. They count as background."""
    sites: Table[Site] = field(default_factory=lambda: Table.of(Site))
    statuses: dict[str, SiteStatus] = field(default_factory=dict)
    """The status of each visited site, by its id. It is empty if the source has no visits."""
    reasons: dict[str, str] = field(default_factory=dict)
    """The reason that was given for each rejected site, by its id."""
    version: str | None = None
    """The hash of the dataset that the images come from, or None if they come from other files."""
    rule: TruthRule = "unless-rejected"
    """The rule that was applied to sites which no visit has confirmed or rejected."""
    masks: "Mapping[int, RunLengths]" = field(default_factory=dict, repr=False)
    """The labels that came as run lengths, by id. They are scored in that form, and need no tracing or drawing."""

    @cached_property
    def boxes(self) -> Boxes:
        """The labels as arrays, in the same order."""
        boxes = boxes_of(self.labels)
        if not self.masks:
            return boxes
        traced = [None] * len(boxes) if boxes.outline is None else boxes.outline.stored
        return replace(
            boxes, outline=Outlines.of_stored(map(self.masks.get, self.labels.column("id").tolist(), traced))
        )

    def where(self, chosen: Bools) -> Self:
        """Return the images at which the mask is true, with their labels."""
        ids = self.images.column("id")[chosen]
        labels, rejected = (table.where(table.has("image_id", ids)) for table in (self.labels, self.rejected))
        return replace(super().where(chosen), labels=labels, rejected=rejected)
