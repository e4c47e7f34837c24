"""Deciding what a source changes in the labels of an image that the dataset already has.

The dataset's version of a box or an outline stays unless the user asked to replace it. A source that says less about
an object, such as a box for an outline, never takes anything away.
"""

from functools import cached_property
from itertools import count
from math import ceil, floor

import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.dataset.importing.label_pairing import SAME_BOX_PX, LabelPairs, pair_by_boxes, pair_equal_outlines
from yaop.dataset.importing.outline_comparison import (
    NOTHING,
    SourceLimits,
    is_thinner_than,
    pixelated,
    shape_of,
    union_of,
)
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import truth_of
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.outgoing import corners
from yaop.geometry.mending import areas_of
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Image, Label, stable_id
from yaop.records.table import Table

_SLIVER_PX = 1.5
"""What is left of a shape after subtracting its own pixels is never as wide as this."""


def _differ(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return any(abs(mine - theirs) > SAME_BOX_PX for mine, theirs in zip(one, other, strict=True))


def _is_hidden(pixels: BaseGeometry, over: BaseGeometry) -> bool:
    """Return whether most of a shape lies under another, and only slivers of it do not."""
    rest = pixels.difference(over)
    return rest.area <= pixels.area / 2 and is_thinner_than(rest, _SLIVER_PX)


def _pixel_box(label: Label) -> BaseGeometry:
    return shapely.box(floor(label.x1), floor(label.y1), ceil(label.x2), ceil(label.y2))


class LabelMerger:
    """Compares the labels of a source with the dataset's, one image at a time."""

    def __init__(
        self,
        dataset: Dataset,
        format: str,
        labels: Table[Label],
        unmapped: dict[int, BaseGeometry],
        notes: ConversionNotes,
        *,
        overwrite: bool,
    ) -> None:
        self._format, self._labels, self._unmapped, self._notes = format, labels, unmapped, notes
        self._overwrite = overwrite
        counted = truth_of(dataset).labels if overwrite else Table.of(Label)
        self._truth_ids = set(counted.where(~counted.column("crowd")).column("id").tolist())
        self._has_outlines = labels.arrow["outline"].null_count < len(labels)
        self._covered: dict[int, BaseGeometry] = {}
        """The ground of each image that a mask gives to the dataset's labels, as ignored pixels or as objects."""

    @cached_property
    def _limits(self) -> SourceLimits:
        if self._format in ("masks", "hf"):
            return SourceLimits(is_mask=self._format == "masks", holds_holes=True)
        parts = shapely.get_parts(shapely.from_wkb(self._labels.column("outline")))
        return SourceLimits(is_mask=False, holds_holes=bool((shapely.get_num_interior_rings(parts) > 0).any()))

    def _paired(self, image: Image, old: list[Label], new: list[Label]) -> LabelPairs:
        labels = LabelPairs({label.id: label for label in old}, {label.id: label for label in new})
        pair_equal_outlines(labels)
        if not any(label.outline for label in labels.new.values()):
            pair_by_boxes(labels)
            return labels
        # SciPy is slow to import, and a source of boxes does not need it.
        from yaop.dataset.importing.outline_pairing import match_outlines_to_boxes, pair_by_outlines

        pair_by_outlines(labels, self._limits, self._unmapped.get(image.id))
        pair_by_boxes(labels)
        left_out = match_outlines_to_boxes(labels, is_mask=self._limits.is_mask, overwrite=self._overwrite)
        finding = (
            "Outlines left out, since it is not clear which of the dataset's boxes each belongs to (see --replace)"
        )
        self._notes.add(finding, image.name, len(left_out))
        return labels

    def _with_outline(self, stored: Label, label: Label, name: str) -> Label | None:
        """Return the stored label with the source's outline. Return None if the source has nothing new to say."""
        if label.outline is None:
            return None
        if stored.outline is None or stored.outline_state == "proposed":
            self._notes.add("Boxes that gained the source's outline", name)
            return replace(stored, outline=label.outline, outline_state=None, outlined_by=None)
        old, new = shape_of(stored), shape_of(label)
        # Some tools turn every box into a polygon of four corners.
        if (not self._limits.is_mask and new.equals(new.envelope)) or self._limits.shows(new, old):
            if stored.outline_state is None or not self._overwrite:
                return None
        elif not (self._overwrite or stored.state == "proposed"):
            self._notes.add("Outlines that differ from the dataset's, which were kept (see --replace)", name)
            return stored
        self._notes.add("Outlines changed to the source's", name)
        outline = outline_wkb(self._limits.completed(new, old))
        return replace(stored, outline=outline, outline_state=None, outlined_by=None, origin="imported")

    def _updated(self, stored: Label, label: Label, same_outline: bool, name: str) -> Label:
        """Return the dataset's label as it should be, given the source's label of the same object."""
        # An ignored region says nothing about whether a box is right.
        takes = not label.crowd and (stored.state == "proposed" or self._overwrite)
        listens = takes or (stored.state == "accepted" and stored.crowd >= label.crowd)
        outlined = self._with_outline(stored, label, name) if listens and not same_outline else None
        moved = _differ(corners(label), corners(stored))
        if moved and label.outline and not (takes and outlined):
            # Most formats have only the outline, and then the box around it says nothing about the stored box.
            moved = _differ(corners(label), shape_of(label).bounds)
        result = outlined or stored
        if takes and (moved or stored.state != "accepted"):
            self._notes.add("Boxes changed to the source's", name)
            result = replace(result, origin="imported", state="accepted")
            if moved:
                result = replace(result, x1=label.x1, y1=label.y1, x2=label.x2, y2=label.y2)
            if stored.outline and not label.outline:
                self._notes.add("Outlines kept, although the source has only their boxes", name)
                # Whoever drew the box has not seen the outline that was proposed with it.
                unseen = stored.state == "proposed" and stored.outline_state is None
                return replace(result, outline_state="proposed", area=label.area) if unseen else result
            return replace(result, area=label.area)
        if moved:
            self._notes.add("Boxes that differ from the dataset's, which were kept (see --replace)", name)
        return replace(result, area=label.area) if takes and outlined else result

    def _unshowable(self, image: Image, old: list[Label], new: list[Label]) -> set[int]:
        """Return the ids of the stored labels that the source could not show, so that their absence means nothing."""
        bare = {label.id for label in old if label.outline is None or label.outline_state}
        if self._format == "yolo" and self._has_outlines:
            return bare
        if self._format != "masks":
            return set()
        objects, hidden = union_of(new), {}
        over = objects.union(self._unmapped.get(image.id, NOTHING))
        for label in (label for label in old if label.state != "dismissed"):
            # A box with no outline is written as ignored pixels, and other objects are drawn over those.
            pixels = _pixel_box(label) if label.id in bare else pixelated(shape_of(label))
            if _is_hidden(pixels, over) and not (label.id in bare and objects.covers(pixels)):
                hidden[label.id] = pixels
        self._covered[image.id] = shapely.union_all([objects, *hidden.values()])
        return set(hidden)

    def changes(self, image: Image, old: list[Label], new: list[Label]) -> list[Label]:
        """Return the rows to add or replace, given all the stored and all the incoming labels of an image."""
        labels, taken = self._paired(image, old, new), {label.id for label in old}
        changed = [
            replace(label, id=next(one for n in count() if (one := stable_id(label.id, n)) not in taken))
            if label.id in taken
            else label
            for label in labels.new.values()
        ]
        for stored, label in labels.pairs:
            if (updated := self._updated(stored, label, stored.id in labels.same_outline, image.name)) != stored:
                changed.append(updated)
        unshowable = self._unshowable(image, old, new) if labels.old or image.id in self._unmapped else set()
        for label in labels.old.values():
            if label.id in self._truth_ids and label.id not in unshowable:
                changed.append(replace(label, state="dismissed"))
                self._notes.add("Boxes dismissed, since the source lacks them", image.name)
        return changed

    def new_unmapped(self, image_id: int, stored: Label | None) -> BaseGeometry | None:
        """Return an image's unmapped ground as the source has it, or None if that is what the dataset has.

        Call it after `changes`. A mask has one value for unmapped ground, ignored boxes and boxes with no outline.
        """
        new, old = self._unmapped[image_id], NOTHING if stored is None else shape_of(stored)
        if self._format != "masks":
            return None if stored and stored.outline == outline_wkb(new) else new
        covered = self._covered.get(image_id, NOTHING)
        if self._limits.shows(new, old, covered):
            return None
        rest = areas_of(new.difference(covered.difference(old))) if covered.area else new
        return rest if rest.area else None
