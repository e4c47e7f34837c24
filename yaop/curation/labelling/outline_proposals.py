"""Propose outlines for a dataset's boxes, with the outline assistant."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Pixels
from yaop.curation.label_boxes import (
    Clicks,
    by_image,
    corners_of,
    lacks_outline,
    with_proposed_outline,
    without_unmapped,
)
from yaop.curation.labelling.reviewing import images_named
from yaop.curation.outlining.assistant import Assistant, outline_assistant
from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.site_labels import ELLIPSE, project_sites
from yaop.dataset.site_placing import place_labels
from yaop.dataset.site_shapes import Trust, site_trust
from yaop.dataset.store import Dataset, open_dataset
from yaop.dataset.truth_selection import choose_images
from yaop.errors import InputError, counted, install_command
from yaop.formats.pictures import read_pixels
from yaop.progress import log, track
from yaop.records.rows import Image, Label
from yaop.records.table import Table

_SAVE_EVERY_S = 20.0
"""A long run stores its outlines this often, so that even a crash loses little."""


@dataclass(frozen=True)
class OutlinesProposed:
    """What `outline` did with the accepted boxes of the chosen images."""

    proposed: int
    """The number of boxes that the assistant outlined."""
    outlined_by: str | None
    """The assistant's name, or None if it outlined nothing."""
    from_sites: int
    """The number of boxes in views that got the outline of their site instead."""
    boxes_proposed: int
    """The number of new boxes that were proposed in other views of the same ground."""
    already_outlined: int
    dismissed: int
    """The number of boxes whose outline a person has dismissed."""
    crowds: int
    failed: int
    """The number of boxes whose image cannot be read, or in which the assistant found nothing."""


def _pixels(dataset: Dataset, image: Image, clicks: Clicks = ()) -> Pixels:
    for x, y in clicks:
        if not (0 <= x <= image.width_px and 0 <= y <= image.height_px):
            raise InputError(f"{image.name}: the click at ({x:g}, {y:g}) is outside the image. Click inside it.")
    if (path := dataset.pixels_path(image)) is None:
        raise InputError(f"{image.name}: {dataset} does not have this image's file. Capture or import it again.")
    return read_pixels(path, image.name)


def outline_at(dataset: Dataset, image: Image, inside: Clicks, outside: Clicks = ()) -> tuple[BaseGeometry, str]:
    """Return the outline of the landslide at some clicks, and the name of the model that drew it. Nothing is stored."""
    assistant = outline_assistant()
    outline = assistant.outline(_pixels(dataset, image, [*inside, *outside]), inside=inside, outside=outside)
    if outline is None:
        raise InputError(f"{image.name}: no landslide was found at the click. Draw a box around it instead.")
    return outline, assistant.name


def outline_label_in(dataset: Dataset, label_id: int, *, inside: Clicks = (), outside: Clicks = ()) -> Label:
    """Give one label of an open dataset a proposed outline, and return the label. Its box does not move.

    Clicks `inside` and `outside` the landslide guide the assistant. A model's earlier proposal is replaced, but an
    outline that a person drew or accepted is not.
    """
    label = dataset.labels.by_id.get(label_id)
    if label is None or label.state == "dismissed" or label.origin == "unmapped":
        raise InputError(f"{dataset} has no box with the id {label_id}, or it was dismissed. Choose another box.")
    image, assistant = dataset.images.by_id[label.image_id], outline_assistant()
    by_person = label.outlined_by is None and label.outline_state != "dismissed"
    accepted = label.state == "accepted" and label.outline_state is None
    if label.outline and (by_person or accepted):
        raise InputError(
            f"{image.name}: this box has an outline that a person drew or accepted. Edit it, or delete it first."
        )
    pixels = _pixels(dataset, image, [*inside, *outside])
    if (outline := assistant.outline(pixels, corners_of(label), inside=inside, outside=outside)) is None:
        raise InputError(f"{image.name}: no landslide was found in this box. Draw its outline by hand.")
    label = with_proposed_outline(label, outline, assistant.name)
    dataset.labels = dataset.labels.upsert([label])
    return label


class _Run:
    """One run of the assistant over many boxes. Other writers wait only while it stores its outlines."""

    def __init__(self, folder: str | os.PathLike[str], assistant: Assistant) -> None:
        self.folder, self.assistant = folder, assistant
        self.stored: set[int] = set()
        self.faults: list[str] = []
        self._waiting: list[Label] = []

    def _store(self) -> None:
        if not self._waiting:
            return
        with edit_dataset(self.folder) as dataset:
            now = dataset.labels.where(dataset.labels.has("id", [label.id for label in self._waiting]))
            # A box that somebody has moved, outlined or dismissed since it was read is left as it is.
            now = now.where(
                now.has("state", ["accepted"]) & (lacks_outline(now) | now.has("outline_state", ["proposed"]))
            )
            labels = [
                replace(old, outline=new.outline, outline_state=new.outline_state, outlined_by=new.outlined_by)
                for new in self._waiting
                if (old := now.by_id.get(new.id)) and corners_of(old) == corners_of(new)
            ]
            dataset.labels, ids = dataset.labels.upsert(labels), [label.id for label in labels]
            if self.assistant.name != ELLIPSE and (unplaced := place_labels(dataset, ids).unplaced):
                key, reason = next(iter(unplaced.items()))
                log.warning(
                    f"{counted(len(unplaced), 'outline')} could not be cast onto the ground, so other views do not "
                    f"get them. The first is in {dataset.images.by_id[now.by_id[key].image_id].name}: {reason}"
                )
        self.stored.update(ids)
        self._waiting = []

    def _outline_image(self, dataset: Dataset, image: Image, labels: list[Label]) -> None:
        try:
            pixels = _pixels(dataset, image)
        except InputError as error:
            self.faults.append(str(error))
            return
        for label in labels:
            if outline := self.assistant.outline(pixels, corners_of(label)):
                self._waiting.append(with_proposed_outline(label, outline, self.assistant.name))
            else:
                self.faults.append(f"{image.name}: no landslide was found in a box. Draw its outline by hand.")

    def outline(self, dataset: Dataset, labels: Table[Label]) -> None:
        """Outline these labels. Whatever stops the run, the outlines so far are stored."""
        saved_at = time.monotonic()
        try:
            for image_id, in_image in track(by_image(labels).items(), "Outlining boxes"):
                self._outline_image(dataset, dataset.images.by_id[image_id], in_image)
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    self._store()
                    saved_at = time.monotonic()
        finally:
            self._store()


def _offer_site_outlines(folder: str | os.PathLike[str], dataset: Dataset, labels: Table[Label]) -> None:
    """Propose a site's own outline for these boxes of it, wherever the site has more than an ellipse."""
    sites = dataset.sites.where(dataset.sites.has("id", labels.column("site_id")))
    if outlined := [site.id for site in sites if site_trust(site) > Trust.BOX]:
        with edit_dataset(folder) as edited:
            project_sites(edited, outlined, proposed=True, image_ids=set(labels.column("image_id").tolist()))


def _lacking(folder: str | os.PathLike[str], wanted: Table[Label]) -> Table[Label]:
    """Return those of the wanted labels that still have no outline, as they are stored now."""
    labels = open_dataset(folder).labels
    return labels.where(labels.has("id", wanted.column("id")) & lacks_outline(labels))


def outline(
    folder: str | os.PathLike[str],
    *,
    split: str | None = None,
    images: str | Iterable[str] | None = None,
    sam: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> OutlinesProposed:
    """Propose an outline for each accepted box that has none, in every image or in those of `split` and `images`.

    The outlines are SAM 2.1's, or ellipses without the models extra, and are not ground truth until accepted. No box
    moves, and a dismissed outline is not proposed again. In a view with a camera, the outline also goes to the box's
    site and is proposed in the other views. `sam` is a folder with a copy of a SAM 2 model.
    """
    dataset = open_dataset(writable_root(folder))
    chosen = choose_images(dataset.images, dataset, split=split)
    if images is not None:
        named = images_named(dataset, images)
        if outside := named.without(chosen.column("id")).rows:
            raise InputError(f'{outside[0].name} is not in the split "{split}" of {dataset}. Leave out --split.')
        chosen = named
    boxes = without_unmapped(dataset.labels)
    boxes = boxes.where(boxes.has("image_id", chosen.column("id")) & boxes.has("state", ["accepted"]))
    run = _Run(folder, outline_assistant(sam, device))
    if estimating := run.assistant.name == ELLIPSE:
        log.warning(
            f"Without the models extra, each outline is only an ellipse. To get SAM: {install_command('models')}"
        )
    needed = lacks_outline(boxes) & (boxes.has("outline", [None]) | (not estimating))
    wanted, others = boxes.where(needed), boxes.where(~needed)
    _offer_site_outlines(folder, dataset, wanted)
    # The boxes that people drew go first, because their sites then give the projected boxes their outlines.
    for projected in (False, True):
        run.outline(dataset, _lacking(folder, wanted.where(wanted.has("origin", ["projected"]) == projected)))
    if run.faults:
        more = f" There are {len(run.faults):,} such cases." if len(run.faults) > 1 else ""
        log.warning(run.faults[0] + more)
    failed, labels = len(_lacking(folder, wanted.without(run.stored))), open_dataset(folder).labels
    crowds, dismissed = others.has("outline", [None]), others.has("outline_state", ["dismissed"])
    return OutlinesProposed(
        proposed=len(run.stored),
        outlined_by=run.assistant.name if run.stored else None,
        from_sites=len(wanted) - len(run.stored) - failed,
        boxes_proposed=int(labels.without(dataset.labels.column("id")).has("origin", ["projected"]).sum()),
        already_outlined=int((~crowds & ~dismissed).sum()),
        dismissed=int(dismissed.sum()),
        crowds=int(crowds.sum()),
        failed=failed,
    )
