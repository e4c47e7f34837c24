"""Merge one image's outlines from the App into its labels. `edit_merging` explains the three-way merge.

The App shows a label's box and its outline as two objects. An outline that is new there joins the box that it fits.
"""

from typing import Protocol

import numpy as np
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.curation.label_boxes import Corners, corners_of, shape_fields
from yaop.curation.labelling.polylines import DETAIL_PX, outline_of_rings
from yaop.curation.labelling.snapshots import AppOutline, Editable, Snapshot, box_text, label_id, shown_outline
from yaop.dataset.site_labels import ELLIPSE, SAME_IOU
from yaop.errors import InputError
from yaop.geometry.box_math import iou
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label, stable_id

_FITTING_IOU = 0.3
"""A new outline joins a box that overlaps its bounds by this much. It is low, because people draw loose boxes."""


class ImageEdits(Protocol):
    """The merge of an image's boxes, which that of its outlines continues."""

    snapshot: Snapshot
    ours: Editable
    labels: dict[int, Label]
    conflicts: list[str]
    notes: list[str]
    pixels_replaced: bool

    def drawn_label(self, label_id: int, corners: Corners) -> Label:
        """Return a new, accepted label of the first class."""

    def class_id(self, name: str) -> int:
        """Return the id of a class, which is added if it is new."""


def _alike(first: BaseGeometry | None, second: BaseGeometry | None) -> bool:
    """Return whether two outlines differ only in detail that the App does not show."""
    if first is None or second is None:
        return first is second
    return bool((first ^ second).buffer(-DETAIL_PX).is_empty)


def _is_truth(label: Label) -> bool:
    return label.state == "accepted" and label.outline is not None and label.outline_state is None


def _box_overlap(label: Label, outline: BaseGeometry) -> float:
    return float(iou(np.array(corners_of(label)), np.array(outline.bounds)))


def _true_outline(label: Label) -> BaseGeometry | None:
    return shown_outline(label) if _is_truth(label) else None


def _fit(label: Label, outline: BaseGeometry) -> float:
    """Return how well a new outline fits a label, or 0 if it shows another landslide."""
    if label.state == "dismissed" or label.origin == "unmapped":
        return 0.0
    if old := _true_outline(label):
        overlap, least = (old & outline).area / (old | outline).area, SAME_IOU
    else:
        overlap, least = _box_overlap(label, outline), _FITTING_IOU
    return float(overlap) if overlap >= least else 0.0


def after_moving_box(before: Label, moved: Label) -> Label:
    """Return a moved label. Its outline stays on the same pixels, and is a proposal unless it was truth and fits."""
    if moved.outlined_by == ELLIPSE:
        return replace(moved, outline=None, outline_state=None, outlined_by=None)
    outline = shown_outline(moved)
    if outline is None or (_is_truth(before) and _box_overlap(moved, outline) >= _FITTING_IOU):
        return moved
    return replace(moved, outline_state="proposed")


class OutlineMerge:
    """The merge of one image's outlines. `owners` gets the id of each outline's label, under the outline's key."""

    def __init__(self, image: ImageEdits) -> None:
        self.image, self.labels, self.base = image, image.labels, image.snapshot
        self.size_px = self.base.width_px, self.base.height_px
        self.owners = dict(self.base.outline_owners)

    def run(self) -> None:
        """Apply the edits. Deletions come first, so that an outline which is drawn again finds its box free."""
        base, ours = self.base.editable.outlines, self.image.ours.outlines
        for key, outline in base.items():
            if (key not in ours or ours[key].state == "dismissed") and (label := self._owner(key)):
                self._delete(label, outline)
        for key, outline in ours.items():
            if outline != base.get(key) and outline.state != "dismissed":
                try:
                    self._edit(key, base.get(key), outline)
                except InputError as error:
                    self.image.conflicts.append(str(error).removesuffix("."))

    def _owner(self, key: str) -> Label | None:
        label = self.labels.get(self.owners.get(key, 0))
        return label if label and label.state != "dismissed" else None

    def _changed_in_dataset(self, label: Label, base: AppOutline) -> bool:
        """Return whether a person has given the label another outline since the App loaded it."""
        if not _is_truth(label) or label.origin == "projected":
            return False
        return not _alike(shown_outline(label), outline_of_rings(base.points, self.size_px, "an outline").outline)

    def _delete(self, label: Label, base: AppOutline) -> None:
        if shown_outline(label) is None:
            return
        if any(_alike(shown_outline(label), self._shape_of(key)) for key in self._new_keys()):
            # An interrupted sync has already stored the outline that was drawn in its place.
            return
        if self._changed_in_dataset(label, base):
            box = box_text(corners_of(label))
            self.image.conflicts.append(f"the outline of {box} was deleted in the App but changed in the dataset")
        else:
            # It is kept as dismissed, so that neither a projection nor the assistant proposes it again.
            self.labels[label.id] = replace(label, outline_state="dismissed")

    def _new_keys(self) -> list[str]:
        return [key for key in self.image.ours.outlines if key not in self.base.editable.outlines]

    def _shape_of(self, key: str) -> BaseGeometry | None:
        try:
            return outline_of_rings(self.image.ours.outlines[key].points, self.size_px, "").outline
        except InputError:
            return None

    def _edit(self, key: str, base: AppOutline | None, ours: AppOutline) -> None:
        label = self._owner(key)
        if base is None or ours.points != base.points:
            label = self._reshaped(key, label, base, ours)
        elif label and ours.state == "accepted" and not _alike(shown_outline(label), self._shape_of(key)):
            box = box_text(corners_of(label))
            self.image.conflicts.append(f"the outline of {box} was accepted in the App but changed in the dataset")
            return
        elif label and ours.state == "accepted":
            label = replace(label, state="accepted", outline_state=None)
        if label is None:
            return
        if ours.state == "proposed" and (base is None or base.state != "proposed"):
            label = replace(label, outline_state="proposed")
        # The App gives each new outline the first class, which must not replace that of a box which it joins.
        if ours.label and (ours.label != base.label if base else label.id == label_id(self.base.image_id, key)):
            label = replace(label, category_id=self.image.class_id(ours.label))
        self.labels[label.id], self.owners[key] = label, label.id

    def _reshaped(self, key: str, label: Label | None, base: AppOutline | None, ours: AppOutline) -> Label | None:
        """Return the label that a new or edited outline belongs to, with that outline."""
        before, shown = shown_outline(label) if label else None, base.points if base else ()
        outline, faults = outline_of_rings(ours.points, self.size_px, "an outline", before, shown)
        if outline is None:
            self.image.conflicts.append("an outline with no area inside the image was left out")
            return None
        where = f"the outline in {box_text(outline.bounds)}"
        self.image.notes += [f"{where} {fault}, and was mended" for fault in faults]
        label = self.labels.get(label_id(self.base.image_id, ours.mask_of)) if ours.mask_of else label
        if ours.mask_of and label and (old := _true_outline(label)):
            # A mask that is painted on a label adds to its outline.
            outline = outline.union(old)
        changed = label and base and self._changed_in_dataset(label, base) and not _alike(shown_outline(label), outline)
        if changed or self.image.pixels_replaced:
            self.image.conflicts.append(f"{where} was drawn while the dataset changed too; it is now a proposal")
            copy = self.image.drawn_label(stable_id("conflict", key, *outline.bounds), outline.bounds)
            return replace(copy, state="proposed", outline=outline_wkb(outline))
        if label is None:
            label = self._label_at(key, outline, where)
        return _outlined(label, outline)

    def _label_at(self, key: str, outline: BaseGeometry, where: str) -> Label:
        """Return the label that a new outline fits best, or else a new one."""
        label = max(self.labels.values(), key=lambda label: _fit(label, outline), default=None)
        if label is None or not _fit(label, outline):
            return self.image.drawn_label(label_id(self.base.image_id, key), outline.bounds)
        if _is_truth(label) and not _alike(shown_outline(label), outline):
            self.image.notes.append(f"{where} replaces the one that was there")
        return label


def _outlined(label: Label, outline: BaseGeometry) -> Label:
    """Return a label with a person's outline. Its box follows, unless a person placed that box."""
    old = _true_outline(label) if label.outlined_by is None else None
    unplaced = label.state == "proposed" or label.origin == "projected"
    if unplaced or (old is not None and np.allclose(old.bounds, corners_of(label), rtol=0, atol=0.01)):
        label = replace(label, **shape_fields(outline.bounds))
    drawn = replace(label, origin="drawn", state="accepted", score=None, area=None)
    return replace(drawn, outline=outline_wkb(outline), outline_state=None, outlined_by=None)
