"""Find what the user sees and has selected in the App.

FiftyOne does not tell an operator which view of a group is on the screen, how the open image is filtered, or which box
is being edited in Annotate. The plugin's script adds those to each request.
"""

from functools import cached_property
from typing import Any

import msgspec
from fiftyone.server.view import extend_view, get_extended_view

from yaop.curation.labelling.documents import OUTLINE_FIELD
from yaop.curation.labelling.fiftyone_internals import shows_patches
from yaop.curation.labelling.snapshots import Snapshot, label_id
from yaop.curation.labelling.working_copy import WorkingCopy, folder_of
from yaop.dataset.store import Dataset
from yaop.errors import InputError

_LABEL_STAGES = tuple(f"fiftyone.core.stages.{verb}Labels" for verb in ("Filter", "Select", "Exclude"))
"""The stages of a view that hide labels."""


class _ScriptReport(msgspec.Struct):
    sample: str | None = None
    """The id of the sample that is on the screen."""
    filters: list[dict[str, Any]] | None = None
    """The sidebar's filters and visibility settings: the open image's if there is one, and else the grid's."""
    hidden: list[str] = []
    """The ids of the labels that the user hid one by one."""
    editing: str | None = None
    """The id of the box or outline that is selected in Annotate."""


class Screen:
    """The state of the App at one request to an operator. The views that it returns are FiftyOne's."""

    def __init__(self, ctx: Any) -> None:
        if (root := folder_of(ctx.dataset)) is None:
            raise InputError("Open this dataset with `yaop label`.")
        self.ctx, self.root, self.copy = ctx, root, WorkingCopy(root, ctx.dataset)
        self._report = msgspec.convert(ctx.request_params.get("yaop", {}), _ScriptReport)
        self.open_sample: str | None = self._report.sample or ctx.current_sample
        editing = self._report.editing
        self.selected: set[str] = {editing} if editing else {item["label_id"] for item in ctx.selected_labels}
        """The keys of the selected boxes and outlines."""
        self.every_image = ctx.dataset.select_group_slices() if ctx.dataset.group_field else ctx.dataset.view()

    def grid(self) -> Any:
        """Return the grid's view with the sidebar's filters, which FiftyOne leaves out if the view is a saved one."""
        request = self.ctx.request_params
        if shows_patches(self.ctx.view):
            raise InputError("This works on images, not on patches. Leave the patches view first.")
        if request.get("view_name") is None:
            return self.ctx.view
        return get_extended_view(self.ctx.view, request.get("filters"), dict(request.get("extended") or {}))

    def at_hand(self, *, groups: bool = True) -> Any:
        """Return the open image, or else the selected ones. If the grid shows groups, `groups` adds their views."""
        images = self.every_image.select([self.open_sample] if self.open_sample else self.ctx.selected)
        if self.grid().media_type != "group" or not groups:
            return images
        return self.every_image.select_by("group.id", images.values("group.id"))

    def snapshots(self, images: Any) -> list[Snapshot]:
        """Return the snapshots of a view's images."""
        return self.copy.snapshots(images.values("id"))

    @cached_property
    def snapshots_at_hand(self) -> list[Snapshot]:
        """The snapshots of the open group or of the selected images, starting with the image on the screen."""
        first = self.at_hand(groups=False).values("name")
        return sorted(self.snapshots(self.at_hand()), key=lambda image: (image.name not in first, image.name))

    def as_shown(self, images: Any) -> Any:
        """Return these images without the labels that the view's stages, the sidebar or the user have hidden."""
        for stage in self.ctx.request_params.get("view") or ():
            if stage["_cls"] in _LABEL_STAGES:
                images = extend_view(images, {stage["_cls"]: dict(stage["kwargs"])})
        for filters in self._report.filters or [self.ctx.request_params.get("filters") or {}]:
            of_labels = {path: value for path, value in filters.items() if "." in path or path == "_label_tags"}
            images = get_extended_view(images, of_labels)
        return images.exclude_labels(ids=self._report.hidden) if self._report.hidden else images

    def proposals(self, images: Any) -> set[int]:
        """Return the ids of the labels whose proposed box, or proposed outline on an accepted box, a view has left."""
        boxes = set(images.values("labels.detections.id", unwind=True))
        outlines = set(images.values(f"{OUTLINE_FIELD}.polylines.id", unwind=True))
        found = set()
        for image in self.snapshots(images):
            proposed = {key for key, box in image.editable.boxes.items() if box.state == "proposed"}
            found |= {label_id(image.image_id, key) for key in proposed & boxes}
            # A filter that hides a proposed box also keeps its outline from being accepted.
            on_accepted = {label_id(image.image_id, key) for key in image.editable.boxes.keys() - proposed}
            found |= on_accepted & {image.outline_owners.get(key) for key in image.editable.outlines.keys() & outlines}
        return found

    @cached_property
    def selected_labels(self) -> set[int]:
        """The ids of the labels whose box or outline is selected."""
        if not self.selected:
            return set()
        images = self.snapshots(
            self.every_image.match_labels(ids=list(self.selected), fields=["labels", OUTLINE_FIELD])
        )
        boxes = {label_id(image.image_id, key) for image in images for key in self.selected & set(image.editable.boxes)}
        if not (outlines := self.selected & {key for image in images for key in image.editable.outlines}):
            return boxes
        owners = self._preview[1]
        return boxes | {owners[key] for key in outlines if key in owners}

    @cached_property
    def _preview(self) -> tuple[Dataset, dict[str, int]]:
        return self.copy.as_if_synced()

    @property
    def dataset(self) -> Dataset:
        """The dataset as it will be after the next sync. A form may change its tables to count what an action does."""
        return self._preview[0]
