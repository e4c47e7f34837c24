"""Load a detector's boxes and outlines as proposals, and accept or dismiss many proposals at once."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Literal, TypedDict, Unpack

import numpy as np
import shapely

from yaop.arrays import Bools
from yaop.curation.dataset_predictions import predictions_on
from yaop.curation.label_boxes import (
    Corners,
    by_image,
    corners_of,
    lacks_outline,
    shape_fields,
    with_proposed_outline,
    without_unmapped,
)
from yaop.curation.labelling.reviewing import images_named, mark_finished_images
from yaop.curation.labelling.site_editing import site_named
from yaop.curation.undoing import undoable_edit
from yaop.dataset.editing import edit_dataset
from yaop.dataset.site_labels import ELLIPSE, SAME_IOU
from yaop.dataset.site_placing import place_labels
from yaop.dataset.site_shapes import Trust, site_trust
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import choose_images
from yaop.errors import InputError, counted
from yaop.geometry.box_math import area, iou
from yaop.geometry.mending import areas_of
from yaop.progress import log
from yaop.records.boxes import Boxes, Predictions, PredictionsRef, threshold_or_default
from yaop.records.rows import Label, LabelOrigin, LabelState, stable_id
from yaop.records.table import Table
from yaop.records.truth import boxes_of

HELD_OUT = ("val", "test")
"""The splits in which a model's boxes and outlines are not accepted in bulk by default."""


@dataclass(frozen=True)
class Loaded:
    """How many of a detector's boxes became proposals, and why the others did not."""

    proposed: int
    already_boxed: int
    """The number of boxes that overlap an existing label or proposal, even a dismissed one."""
    below_min_score: int
    min_score: float
    outlines: int
    """The number of the detector's outlines that were proposed, on its own boxes or on earlier ones that had none."""


@dataclass(frozen=True)
class Settled:
    """The result of accepting or dismissing proposals."""

    labels: int
    """The number of proposed boxes that were accepted or dismissed."""
    images_reviewed: int
    """The number of images that count as reviewed as a result."""
    still_proposed: int
    """The number of boxes that are still proposals."""
    outlines: int
    """The number of proposed outlines that were accepted or dismissed."""
    outlines_still_proposed: int
    held_back: int
    """The number of labels in val and test whose box or outline is a model's, and was therefore not accepted."""
    ellipses_left: int
    """The number of ellipses that were not accepted, because ellipses were not asked for by name."""


def _require_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score is {min_score}, but a confidence threshold must be from 0 to 1.")


def _unboxed(boxes: Boxes, labels: Boxes) -> Bools:
    """Return which boxes are new: they match neither a label of their image and class nor a more confident new box."""
    taken = defaultdict(list)
    for image, category, corners in zip(labels.image_id, labels.category_id, labels.xyxy, strict=True):
        taken[image, category].append(corners)
    new = np.zeros(len(boxes), bool)
    for index in np.lexsort((*boxes.xyxy.T, -boxes.score)):
        others = taken[boxes.image_id[index], boxes.category_id[index]]
        if not others or iou(boxes.xyxy[index][None], np.array(others)).max() < SAME_IOU:
            new[index] = True
            others.append(boxes.xyxy[index])
    return new


def _proposal(image: int, category: int, box: Corners, score: float) -> Label:
    key, shape = stable_id("model", image, category, *box), shape_fields(box)
    return Label(id=key, image_id=image, category_id=category, **shape, origin="model", state="proposed", score=score)


def _outlined(labels: Table[Label], found: Boxes, model: str) -> list[Label]:
    """Return the labels that match a prediction with an outline, each with that outline inside its box."""
    found, waiting, outlined = found[found.has_outline], by_image(labels), []
    for index in np.argsort(-found.score, kind="stable"):
        in_image = waiting[found.image_id[index]]
        alike = [label for label in in_image if label.category_id == found.category_id[index]]
        overlaps = iou(np.reshape(list(map(corners_of, alike)), (-1, 4)), found.xyxy[index])
        if overlaps.max(initial=0) >= SAME_IOU:
            label = alike[int(overlaps.argmax())]
            shape = shapely.make_valid(found[index : index + 1].shapes[0], method="structure")
            if (outline := areas_of(shape & shapely.box(*corners_of(label)))).area:
                outlined.append(with_proposed_outline(label, outline, model))
                in_image.remove(label)
    return outlined


def propose_in(dataset: Dataset, found: Predictions, min_score: float | None = None) -> Loaded:
    """Do `load_proposals` in the tables of an open dataset, with predictions that are already checked."""
    threshold = threshold_or_default(min_score, found.min_score)
    boxes = found.boxes[found.boxes.score >= threshold]
    rows = np.searchsorted(dataset.images.column("id"), boxes.image_id)
    boxes = boxes.moved(size_px=np.column_stack([dataset.images.column(x)[rows] for x in ("width_px", "height_px")]))
    inside = replace(boxes, xyxy=(corners := boxes.xyxy.round(2)))[area(corners) > 0]
    new = inside[_unboxed(inside, boxes_of(without_unmapped(dataset.labels)))]
    values = (column.tolist() for column in (new.image_id, new.category_id, new.xyxy, new.score))
    # A proposal that someone has since moved elsewhere still has its id.
    proposals = Table.of(Label, map(_proposal, *values)).without(dataset.labels.column("id"))
    dataset.labels = dataset.labels.upsert(proposals)
    outlined = []
    if inside.has_outline.any():
        # Only the last part of the model's path is stored, because a release would publish the rest.
        model = PureWindowsPath(found.model or "").name or "model"
        outlined = _outlined(dataset.labels.where(lacks_outline(dataset.labels)), inside, model)
        dataset.labels = dataset.labels.upsert(outlined)
    below = len(found.boxes) - len(boxes)
    return Loaded(len(proposals), len(inside) - len(proposals), below, threshold, len(outlined))


def load_proposals(
    folder: str | os.PathLike[str],
    predictions: PredictionsRef,
    *,
    min_score: float | None = None,
    classes: str | None = None,
    columns: str | None = None,
) -> Loaded:
    """Add a detector's boxes as proposals, which are not ground truth until accepted. Loading twice adds nothing.

    A prediction's outline is proposed with its box, or for the box that is there already if that has no outline.
    `min_score` defaults to the detector's own threshold. A dataset that has no classes yet takes the detector's.
    """
    _require_score(min_score)
    with edit_dataset(folder) as dataset:
        found, dataset.categories = predictions_on(dataset, predictions, classes, columns)
        return propose_in(dataset, found, min_score)


class Choice(TypedDict, total=False):
    """The conditions that select proposals. A proposal must meet every condition that is given."""

    labels: Iterable[int] | None
    images: Iterable[str] | None
    sites: Iterable[str] | None
    split: str | None
    origin: LabelOrigin | None
    min_score: float | None
    shapes: Literal["boxes", "outlines", "ellipses"] | None


def _chosen(dataset: Dataset, choice: Choice) -> Bools:
    """Return the labels that meet the conditions, whether anything about them is proposed or not."""
    labels = dataset.labels
    chosen = np.ones(len(labels), bool)
    if (ids := choice.get("labels")) is not None:
        chosen &= labels.has("id", ids)
    if (images := choice.get("images")) is not None:
        chosen &= labels.has("image_id", images_named(dataset, images).column("id"))
    if (sites := choice.get("sites")) is not None:
        names = [sites] if isinstance(sites, str) else sites
        chosen &= labels.has("site_id", [site_named(dataset, name).id for name in names])
    if (split := choice.get("split")) is not None:
        chosen &= labels.has("image_id", choose_images(dataset.images, dataset, split=split).column("id"))
    if (origin := choice.get("origin")) is not None:
        chosen &= labels.has("origin", [origin])
    if (min_score := choice.get("min_score")) is not None:
        _require_score(min_score)
        chosen &= labels.column("score") >= min_score
    return chosen


def _proposed_outlines(labels: Table[Label]) -> Bools:
    return labels.has("outline_state", ["proposed"]) & ~labels.has("state", ["dismissed"])


def _finish_images(dataset: Dataset, settled: Bools, dismissed_unseen: bool) -> int:
    """Mark the images of the settled boxes as reviewed if nothing in them is left to do. Return how many."""
    image_ids = dataset.labels.column("image_id")
    worked_on = image_ids[settled]
    if dismissed_unseen:
        # Dismissing in bulk is no review of an image, unless some of the model's boxes in it were accepted before.
        taken = dataset.labels.has("origin", ["model"]) & dataset.labels.has("state", ["accepted"])
        worked_on = np.intersect1d(worked_on, image_ids[taken])
    return mark_finished_images(dataset, worked_on)


def _update_sites(dataset: Dataset, settled: Table[Label], state: LabelState) -> None:
    """Let the sites that a model outlined follow the decision about their labels' outlines."""
    own = settled.where(~settled.has("origin", ["projected"]) & ~settled.has("site_id", [None]))
    trusts = {site.id: site_trust(site) for site in dataset.sites.where(dataset.sites.has("id", own.column("site_id")))}
    if state == "accepted":
        # An inventory's outline never changes, so casting its labels would be wasted.
        if ids := [label.id for label in own if trusts[label.site_id or ""] < Trust.INVENTORY]:
            place_labels(dataset, ids)
    elif guessed := [site for site, trust in trusts.items() if trust == Trust.PROPOSED]:
        # Each site takes the best shape that its labels still have, which may be the ellipse of a box.
        rest = dataset.labels.has("site_id", guessed) & ~dataset.labels.has("origin", ["projected"])
        place_labels(dataset, dataset.labels.column("id")[rest].tolist(), overwrite=True)


def settle_in(dataset: Dataset, state: LabelState, choice: Choice, *, unseen: bool) -> Settled:
    """Accept or dismiss proposals in the tables of an open dataset. Outside an edit, this tells what would happen."""
    # A misspelt condition would otherwise choose every proposal.
    if unknown := choice.keys() - Choice.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if (shapes := choice.get("shapes")) not in (None, "boxes", "outlines", "ellipses"):
        raise InputError(f'--shapes is "{shapes}". Choose boxes, outlines or ellipses, or leave it out.')
    labels, chosen = dataset.labels, _chosen(dataset, choice)
    boxes = chosen & labels.has("state", ["proposed"]) & (shapes in (None, "boxes"))
    outlines = chosen & _proposed_outlines(labels) & (shapes != "boxes")
    if shapes == "ellipses":
        outlines &= labels.has("outlined_by", [ELLIPSE])
    held_back = ellipses = np.zeros(len(labels), bool)
    if state == "accepted":
        outlines &= boxes | labels.has("state", ["accepted"])
        ellipses = outlines & labels.has("outlined_by", [ELLIPSE]) & (shapes != "ellipses")
        outlines &= ~ellipses
        held_out = labels.has("image_id", dataset.images.column("id")[dataset.images.has("split", HELD_OUT)]) & unseen
        held_boxes = held_out & boxes & labels.has("origin", ["model"])
        held_back = held_boxes | held_out & outlines & ~labels.has("outlined_by", [None])
        boxes, outlines = boxes & ~held_boxes, outlines & ~held_back
    else:
        # The outline of a dismissed box goes with the box, and comes back with it.
        outlines &= ~boxes
    dataset.labels = labels.with_column("state", np.where(boxes, state, labels.column("state")))
    if outlines.any():
        outline_states = labels.column("outline_state").astype(object)
        outline_states[outlines] = None if state == "accepted" else state
        dataset.labels = dataset.labels.with_column("outline_state", outline_states)
    reviewed = _finish_images(dataset, boxes, unseen and state == "dismissed")
    if outlines.any():
        _update_sites(dataset, labels.where(outlines), state)
    return Settled(
        labels=int(boxes.sum()),
        images_reviewed=reviewed,
        still_proposed=int(dataset.labels.has("state", ["proposed"]).sum()),
        outlines=int(outlines.sum()),
        outlines_still_proposed=int(_proposed_outlines(dataset.labels).sum()),
        held_back=int(held_back.sum()),
        ellipses_left=int(ellipses.sum()),
    )


def accept_proposals(folder: str | os.PathLike[str], *, unseen: bool = False, **choice: Unpack[Choice]) -> Settled:
    """Accept proposed boxes and outlines: all, or those that meet every condition given. No box moves.

    The conditions are `labels` (ids), `images` (names), `sites` (ids, or names that only one site has), `split`,
    `origin`, `shapes` ("boxes" or "outlines") and `min_score`, which a box with no score, such as a projected one,
    does not meet. A model's boxes and outlines in val and test are taken only if one of the first four is given, and
    never with `unseen`, which says that nobody has looked at the chosen labels one by one. An ellipse is taken only
    with `shapes="ellipses"`, because it is only an estimate.
    """
    unnamed = all(choice.get(name) is None for name in ("labels", "images", "sites", "split"))
    with undoable_edit(folder, "Accept proposals") as dataset:
        settled = settle_in(dataset, "accepted", choice, unseen=unseen or unnamed)
    if settled.held_back:
        left = {"boxes": settled.still_proposed, "outlines": settled.outlines_still_proposed}
        log.warning(
            f"{settled.held_back:,} of a model's {' and '.join(filter(left.get, left))} in val and test stay "
            "proposals. Accepting them unchecked would make its mistakes ground truth, and raise its own score. "
            "Check them in the App, or give --split to accept them anyway."
        )
    if settled.ellipses_left and not settled.labels:
        log.warning(
            f"Did not accept {counted(settled.ellipses_left, 'ellipse')}, because an ellipse is only an estimate of an "
            "outline. Give --shapes ellipses to accept them anyway."
        )
    return settled


def dismiss_proposals(folder: str | os.PathLike[str], *, unseen: bool = False, **choice: Unpack[Choice]) -> Settled:
    """Dismiss proposals, selected as in `accept_proposals`. They are remembered, so they are not proposed again.

    Dismissing the outline of an accepted box keeps the box.
    With `unseen`, or with neither `labels` nor `images`, this makes an image reviewed only if it has an accepted box
    from a model.
    """
    unnamed = choice.get("labels") is None and choice.get("images") is None
    with undoable_edit(folder, "Dismiss proposals") as dataset:
        return settle_in(dataset, "dismissed", choice, unseen=unseen or unnamed)
