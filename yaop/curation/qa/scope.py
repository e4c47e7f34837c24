"""The images that the QA pass checks, with the lookups that the checks share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.curation.label_boxes import UnmappedGround, without_unmapped
from yaop.curation.qa.findings import Finding, Kind, Remedy, Suggestion, corners, finding_id, label_key, place_id
from yaop.dataset.store import Dataset
from yaop.metrics.box_pairs import Pairs, overlapping_pairs
from yaop.records.boxes import Boxes
from yaop.records.rows import Image, Label
from yaop.records.table import Table
from yaop.records.truth import boxes_of


@dataclass(frozen=True, eq=False)
class Scope:
    """Some images of a dataset, with their accepted boxes and, apart from those, their unmapped ground."""

    dataset: Dataset
    images: Table[Image]

    @cached_property
    def labels(self) -> Table[Label]:
        labels = without_unmapped(self.dataset.labels)
        return labels.where(labels.has("image_id", self.images.column("id")) & labels.has("state", ["accepted"]))

    @cached_property
    def unmapped(self) -> UnmappedGround:
        return UnmappedGround(self.dataset.labels)

    @cached_property
    def boxes(self) -> Boxes:
        """The same labels as arrays."""
        return boxes_of(self.labels)

    def rows_of(self, boxes: Boxes) -> Ints:
        """Return the row in `images` of each box's image."""
        return np.searchsorted(self.images.column("id"), boxes.image_id)

    def sizes_of(self, boxes: Boxes) -> Floats:
        """Return the width and height of each box's image."""
        return np.column_stack([self.images.column("width_px"), self.images.column("height_px")])[self.rows_of(boxes)]

    def pairs(self, boxes: Boxes, others: Boxes, least_iou: float = 0.0) -> Pairs:
        """Return the pairs of a box and another box that overlap in one image, with their IoU."""
        plain, rows, other_rows = np.zeros(len(others), bool), self.rows_of(boxes), self.rows_of(others)
        count = len(self.images)
        return overlapping_pairs(boxes.xyxy, rows, others.xyxy, other_rows, plain, images=count, least=least_iou)

    def class_name(self, category_id: int) -> str:
        return self.dataset.categories.by_id[category_id].name

    def suggestion(self, boxes: Boxes, row: int, *, outlined: bool = False) -> Suggestion:
        """Return one row of `boxes` as a suggested box, and with `outlined` its outline too."""
        (shape,) = boxes[row : row + 1].shapes if outlined else (None,)
        name = self.images.by_id[boxes.image_id[row]].name
        return Suggestion(name, corners(boxes.xyxy[row]), self.class_name(boxes.category_id[row]), shape and shape.wkt)

    def label_finding(
        self,
        kind: Kind,
        priority: float,
        labels: list[Label],
        message: str,
        remedy: Remedy | None = None,
        suggestion: Suggestion | None = None,
    ) -> Finding:
        """Return a finding about these labels. A fix changes the last of them."""
        return Finding(
            finding_id(kind, *sorted(map(label_key, labels))),
            kind,
            priority,
            tuple(dict.fromkeys(self.images.by_id[label.image_id].name for label in labels)),
            message,
            labels=tuple(label.id for label in labels),
            suggestion=suggestion,
            remedy=remedy,
            site=labels[-1].site_id,
        )


def place_finding(kind: Kind, priority: float, suggestion: Suggestion, message: str) -> Finding:
    """Return a finding about a box that is missing from the labels."""
    found = place_id(kind, suggestion.image, suggestion.xyxy)
    return Finding(found, kind, priority, (suggestion.image,), message, suggestion=suggestion, remedy="add")
