"""Merge the edits made in the App with any changes that were made to the dataset meanwhile.

This is a three-way merge, named as in Git: "base" is the snapshot that a sample was loaded from, "ours" is the App, and
"theirs" is the dataset. Changes to different things both survive. If both sides changed the same thing, the dataset
keeps its value and the image gets a flag that states the App's. A box from the App is then also kept, as a proposal.
Merging the same edits twice changes nothing, so a crash in the middle of a sync does no harm.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from msgspec.structs import replace

from yaop.curation.dataset_predictions import DEFAULT_CLASS
from yaop.curation.label_boxes import Corners, by_image, corners_of, shape_fields
from yaop.curation.labelling.outline_merging import OutlineMerge, after_moving_box
from yaop.curation.labelling.reviewing import set_searched
from yaop.curation.labelling.snapshots import (
    CONFLICT,
    AppBox,
    Editable,
    Snapshot,
    box_key,
    box_text,
    label_id,
    site_choices,
)
from yaop.dataset.site_finding import site_for
from yaop.dataset.store import Dataset
from yaop.records.class_names import find_classes, with_classes
from yaop.records.rows import Image, Label, LabelState, Material, Movement, Sign, Site, stable_id

_UNMOVED_PX = 0.02
"""An edge that shifts by no more pixels than this has not moved. Rounding errors are far smaller, and drags larger."""
_CHOICES = {"state": LabelState, "material": Material, "movement": Movement, "signs": Sign}
"""The attributes of a box that take only certain values."""


@dataclass(frozen=True)
class Conflict:
    """An edit that could not be applied as it was made."""

    image: str
    message: str


@dataclass
class Edit:
    """A sample's editable part as it is now in the App, beside the snapshot that the sample was loaded from."""

    base: Snapshot
    ours: Editable
    notes: list[str] = field(default_factory=list, kw_only=True)
    """What the merge has mended. The merge also records in `base` which label each new outline has joined."""


def _in_pixels(box: AppBox, snapshot: Snapshot) -> Corners:
    x, y, width, height = box.bounding_box
    x1, y1, x2, y2 = (
        x * snapshot.width_px,
        y * snapshot.height_px,
        (x + width) * snapshot.width_px,
        (y + height) * snapshot.height_px,
    )
    return round(x1, 6), round(y1, 6), round(x2, 6), round(y2, 6)


def _same_place(first: Corners, second: Corners) -> bool:
    return all(abs(a - b) <= _UNMOVED_PX for a, b in zip(first, second, strict=True))


def _as_drawn(box: AppBox, snapshot: Snapshot, before: Corners | None) -> Corners | None:
    """Return the corners to store, or None if the box has no area. Moved edges are rounded and clipped to the image."""
    if len(box.bounding_box) != 4 or not all(map(math.isfinite, box.bounding_box)):
        return None
    edges, limits = _in_pixels(box, snapshot), (snapshot.width_px, snapshot.height_px) * 2
    if before and _same_place(edges, before):
        return before
    x1, y1, x2, y2 = (
        old if abs(edge - old) <= _UNMOVED_PX else round(min(max(edge, 0.0), limit), 2)
        for edge, old, limit in zip(edges, before or (math.inf,) * 4, limits, strict=True)
    )
    return (x1, y1, x2, y2) if x1 < x2 and y1 < y2 else None


def _merged_set(base: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> tuple[str, ...]:
    """Return their items, without those that we removed and with those that we added."""
    kept = [item for item in theirs if item in ours or item not in base]
    return tuple(dict.fromkeys([*kept, *(item for item in ours if item not in base)]))


def _has_accepted_box(labels: Mapping[int, Label]) -> bool:
    return any(label.state == "accepted" and label.origin != "unmapped" for label in labels.values())


class _PendingRows:
    """The rows that a merge has changed so far. `store` writes them to the dataset. A label of None is deleted."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.images: dict[int, Image] = {}
        self.sites: dict[str, Site] = {}
        self.labels: dict[int, Label | None] = {}
        self.marked: dict[int, bool] = {}
        """The images whose `reviewed` switch was turned on or off, by the user or by deleting the last box."""
        self.categories = dataset.categories
        self.site_ids = site_choices(dataset)
        self.stored_labels = by_image(dataset.labels)

    def site(self, site_id: str | None) -> Site | None:
        return (self.sites.get(site_id) or self.dataset.sites.by_id.get(site_id)) if site_id else None

    def class_id(self, name: str) -> int:
        """Return the id of a class, which is added if it is new. An empty name means the first class."""
        name = name or next((category.name for category in self.categories), DEFAULT_CLASS)
        self.categories = with_classes(self.categories, [name])
        return cast("int", find_classes([name], self.categories)[0])

    def store(self) -> None:
        dataset = self.dataset
        dataset.categories = self.categories
        dataset.images = dataset.images.upsert(self.images.values())
        dataset.sites = dataset.sites.upsert(self.sites.values())
        dataset.labels = dataset.labels.without(self.labels).upsert(filter(None, self.labels.values()))
        for reviewed in set(self.marked.values()):
            set_searched(dataset, [image for image, mark in self.marked.items() if mark == reviewed], reviewed)


class _ImageMerge:
    """The merge of one image's edits into the pending rows."""

    def __init__(self, rows: _PendingRows, image: Image, edit: Edit) -> None:
        self.rows, self.image, self.snapshot, self.ours = rows, image, edit.base, edit.ours
        self.labels = {label.id: label for label in rows.stored_labels[image.id]}
        self.conflicts: list[str] = []
        self.edit, self.notes = edit, edit.notes
        self.pixels_replaced = image.pixels != edit.base.pixels

    def run(self) -> None:
        """Apply the edits. Only the `reviewed` switch makes an image reviewed, since a box says nothing of the rest."""
        base, ours, stored = self.snapshot.editable, self.ours, dict(self.labels)
        # Deletions come first, so that a box which is drawn again can take the site of the one that it replaces.
        for key in sorted(base.boxes.keys() - ours.boxes.keys()):
            self._delete(key, base.boxes[key])
        for key, box in ours.boxes.items():
            if box != base.boxes.get(key):
                self._edit(label_id(self.image.id, key), base.boxes.get(key), self._checked(box, base.boxes.get(key)))
        outlines = OutlineMerge(self)
        outlines.run()
        self.edit.base = replace(self.snapshot, outline_owners=outlines.owners)
        self._dismiss_replaced_proposals(label for key, label in self.labels.items() if label != stored.get(key))

        toggled = ours.reviewed != base.reviewed
        if toggled and self.pixels_replaced:
            self.conflicts.append("its pixels were replaced, so it needs another review")
        flags = _merged_set(base.tags, [*ours.tags, *(CONFLICT + text for text in self.conflicts)], self.image.flags)
        if toggled and not self.pixels_replaced:
            self.rows.marked[self.image.id] = ours.reviewed
        elif self.image.reviewed and _has_accepted_box(stored) and not _has_accepted_box(self.labels):
            # A box may be deleted only to be drawn again later, so a person must say that the image is empty.
            self.rows.marked[self.image.id] = False
        reviewed = self.rows.marked.get(self.image.id, self.image.reviewed)
        self.rows.images[self.image.id] = replace(self.image, flags=flags, reviewed=reviewed)
        changed = {key: self.labels.get(key) for key in stored | self.labels if self.labels.get(key) != stored.get(key)}
        self.rows.labels |= changed

    def _checked(self, box: AppBox, base: AppBox | None) -> AppBox:
        """Return the box with its class in the dataset's spelling, and with the id of a site that was chosen by name.

        Each invalid value is a conflict, and is put back.
        """
        base = base or AppBox()
        for name, choices in _CHOICES.items():
            value = getattr(box, name)
            if unknown := set(value if name == "signs" else [value]) - {None, *get_args(choices)}:
                self.conflicts.append(f'{name} cannot be "{min(unknown)}"; choose from {", ".join(get_args(choices))}')
                box = replace(box, **{name: getattr(base, name)})
        if box.site_name not in (None, base.site_name):
            box = replace(box, site=self.rows.site_ids.get(box.site_name or "", box.site_name or None))
        if box.site and box.site != base.site and self.rows.site(box.site) is None:
            self.conflicts.append(f'the dataset has no site "{box.site}"')
            box = replace(box, site=base.site)
        if box.label != base.label and (known := find_classes([box.label], self.rows.categories)[0]) is not None:
            box = replace(box, label=self.rows.categories.by_id[known].name)
        return box

    def _undismissed(self, label_id: int) -> Label | None:
        label = self.labels.get(label_id)
        return label if label and label.state != "dismissed" else None

    def _delete(self, key: str, base: AppBox) -> None:
        if (theirs := self._undismissed(label_id(self.image.id, key))) is None:
            return
        # A model's box counts as drawn once it is moved. Only a key from the App shows that a person made the box.
        maybe_proposed = theirs.origin == "drawn" and key == box_key(self.image.id, theirs.id)
        moved = theirs.origin != "projected" and not _same_place(corners_of(theirs), _in_pixels(base, self.snapshot))
        reclassed = [theirs.category_id] != find_classes([base.label], self.rows.categories)
        if moved or reclassed or theirs.state != base.state:
            self.conflicts.append(f"{box_text(corners_of(theirs))} was deleted in the App but changed in the dataset")
        elif theirs.site_id or theirs.origin in ("projected", "model") or maybe_proposed:
            # The label is kept as dismissed. Otherwise the next projection or the same predictions would add it again.
            self.labels[theirs.id] = replace(theirs, state="dismissed")
        else:
            del self.labels[theirs.id]

    def _edit(self, label_id: int, base: AppBox | None, ours: AppBox) -> None:
        before = _in_pixels(base, self.snapshot) if base else None
        if (corners := _as_drawn(ours, self.snapshot, before)) is None:
            self.conflicts.append("a box with no area inside the image was left out")
            return
        label = self._undismissed(label_id)
        if base is None:
            if (stored := self.labels.get(label_id)) and _same_place(corners, corners_of(stored)):
                # A deletion that is undone brings the label back with its origin.
                label = replace(stored, state="accepted")
            elif label:
                # An interrupted sync has stored this box, and one side has moved it since.
                label = self._proposal(label_id, ours, corners, "was set in the App while the dataset changed too")
            label = label or self._new(label_id, ours, corners)
            if self.pixels_replaced:
                label = replace(label, state="proposed")
                self.conflicts.append(f"{box_text(corners)} was drawn before the pixels were replaced")
            base = AppBox(label=ours.label, bounding_box=ours.bounding_box)
        elif label is None:
            unchanged = replace(ours, bounding_box=base.bounding_box) == base and corners == before
            if unchanged or ours.state == "dismissed":
                return
            label = self._proposal(label_id, ours, corners, "was changed in the App but removed from the dataset")
            base = replace(base, state=ours.state, label=ours.label, site=ours.site)
        elif before:
            label = self._moved(label, base, ours, before, corners)
        self.labels[label.id] = self._described(self._relabelled(label, base, ours), base, ours)

    def _new(self, label_id: int, box: AppBox, corners: Corners) -> Label:
        return Label(
            id=label_id,
            image_id=self.image.id,
            category_id=self.rows.class_id(box.label),
            **shape_fields(corners),
            origin="drawn",
            site_id=box.site if self.rows.site(box.site) else self._site_aimed_at(corners),
            crowd=box.crowd,
        )

    def drawn_label(self, label_id: int, corners: Corners) -> Label:
        """Return a new, accepted label of the first class."""
        return self._new(label_id, AppBox(), corners)

    def class_id(self, name: str) -> int:
        """Return the id of a class, which is added if it is new."""
        return self.rows.class_id(name)

    def _site_aimed_at(self, corners: Corners) -> str | None:
        """Return the camera's site, if the box covers the image's centre and the site has no accepted box here."""
        x1, y1, x2, y2 = corners
        site = self.rows.site(self.image.view.target) if self.image.view else None
        if site is None or not (x1 <= self.image.width_px / 2 <= x2 and y1 <= self.image.height_px / 2 <= y2):
            return None
        boxed = any(label.site_id == site.id and label.state == "accepted" for label in self.labels.values())
        return None if boxed else site.id

    def _proposal(self, label_id: int, box: AppBox, corners: Corners, cause: str) -> Label:
        """Note a conflict, and return the App's box as a new proposal."""
        self.conflicts.append(f"{box_text(corners)} {cause}; it is now a proposal")
        return replace(self._new(stable_id("conflict", label_id, *corners), box, corners), state="proposed")

    def _moved(self, theirs: Label, base: AppBox, ours: AppBox, before: Corners, corners: Corners) -> Label:
        """Merge the position of a box."""
        moved, there = corners != before, corners_of(theirs)
        if _same_place(corners, there):
            return theirs
        if _same_place(before, there) and not self.pixels_replaced:
            # An edge that was not moved keeps its stored value, to the last bit.
            x1, y1, x2, y2 = (b if a == old else a for a, old, b in zip(corners, before, there, strict=True))
            corners = x1, y1, x2, y2
        elif not moved and (ours.state, base.state, theirs.origin) != ("accepted", "proposed", "projected"):
            return theirs
        elif theirs.origin != "projected" or self.pixels_replaced:
            copy = self._proposal(theirs.id, ours, corners, "was set in the App while the dataset changed too")
            self.labels[copy.id] = copy
            return theirs
        # A box that a person drew or accepted wins over a later projection.
        state = "accepted" if moved else theirs.state
        label = replace(theirs, **shape_fields(corners), origin="drawn", score=None, state=state)
        return after_moving_box(theirs, label) if moved else label

    def _value(self, what: str, base: Any, ours: Any, theirs: Any) -> Any:
        """Merge one value. If both sides changed it, note a conflict and keep the dataset's."""
        if ours == base or theirs == ours:
            return theirs
        if theirs == base:
            return ours
        self.conflicts.append(f'{what} was set to "{ours or "none"}" in the App, but is "{theirs or "none"}"')
        return theirs

    def _relabelled(self, label: Label, base: AppBox, ours: AppBox) -> Label:
        """Merge the class, site, crowd flag and state of a box."""
        box = box_text(corners_of(label))
        name = self.rows.categories.by_id[label.category_id].name
        # Moving a proposal accepts it, which is no conflict with a state that was chosen in the same edit.
        state = label.state if ours.state == base.state else ours.state
        return replace(
            label,
            category_id=self.rows.class_id(self._value(f"the class of {box}", base.label, ours.label or name, name)),
            site_id=self._value(f"the site of {box}", base.site, ours.site, label.site_id),
            crowd=label.crowd if ours.crowd == base.crowd else ours.crowd,
            state=state,
        )

    def _dismiss_replaced_proposals(self, edited: Iterable[Label]) -> None:
        """Dismiss the projected proposal of each site for which a person has drawn a label here."""
        sites = {label.site_id for label in edited if label.origin == "drawn" and label.state == "accepted"} - {None}
        for other in self.labels.values():
            if other.site_id in sites and other.origin == "projected" and other.state == "proposed":
                self.labels[other.id] = replace(other, state="dismissed")

    def _described(self, label: Label, base: AppBox, ours: AppBox) -> Label:
        """Merge the signs, material and movement. They are stored on the box's site, which is made if there is none."""
        if (ours.signs, ours.material, ours.movement) == (base.signs, base.material, base.movement):
            return label
        new = site_for(label, self.image, ours.label or DEFAULT_CLASS)
        site = self.rows.site(label.site_id or new.id) or new
        values = {}
        for name in ("material", "movement"):
            was, now = getattr(base, name), getattr(ours, name)
            if site.id != base.site and now != was:
                was = None
            values[name] = self._value(f"the {name} of {site.name}", was, now, getattr(site, name))
        signs = _merged_set(base.signs, ours.signs, site.signs)
        self.rows.sites[site.id] = replace(site, signs=tuple(s for s in get_args(Sign) if s in signs), **values)
        return replace(label, site_id=site.id)


def merge(dataset: Dataset, edits: Sequence[Edit]) -> list[Conflict]:
    """Apply the App's edits to a dataset that is open for editing. An edit of a removed image is a conflict."""
    rows, conflicts = _PendingRows(dataset), []
    for edit in edits:
        if (image := dataset.images.by_id.get(edit.base.image_id)) is None:
            message = "the image is no longer in the dataset. Its edits stay in the App until you restore or delete it"
            conflicts.append(Conflict(edit.base.name, message))
            continue
        merging = _ImageMerge(rows, image, edit)
        merging.run()
        conflicts += [Conflict(image.name, message) for message in merging.conflicts]
    rows.store()
    return conflicts


def conflicts_of(dataset: Dataset) -> list[Conflict]:
    """Return the conflicts whose flags nobody has removed yet."""
    flags = ((image.name, flag) for image in dataset.images for flag in image.flags)
    return [Conflict(name, flag.removeprefix(CONFLICT)) for name, flag in flags if flag.startswith(CONFLICT)]
