"""Proposals: loading a detector's boxes as such, and accepting or dismissing many at once."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yaop.arrays import Mask
from yaop.curation.labelling.reviewing import images_named, review_settled
from yaop.curation.labelling.sites import SAME_OBJECT_IOU, site_named
from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.store import Dataset, open_dataset
from yaop.dataset.truth import choose_images
from yaop.errors import InputError
from yaop.formats.predictions.checks import require_sound
from yaop.formats.predictions.reading import read_predictions
from yaop.geometry.boxes import area, clip, iou
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import Label, LabelOrigin, LabelState, stable_id
from yaop.records.table import Table
from yaop.records.truth import Truth, boxes_of

DEFAULT_MIN_SCORE = 0.5


@dataclass(frozen=True)
class Loaded:
    """What became of a detector's boxes."""

    proposed: int
    already_boxed: int
    """Boxes on something that has a label, a proposal or a dismissed one."""
    below_min_score: int
    min_score: float


@dataclass(frozen=True)
class Settled:
    """What a verdict on proposals changed."""

    labels: int
    images_reviewed: int
    """Images that count as reviewed as a result."""
    still_proposed: int


def _require_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"the least score must lie from 0 to 1, but is {min_score}.")


def _unboxed(boxes: Boxes, labels: Boxes) -> Mask:
    """Which boxes overlap no label of their image and class, nor a box that was taken before them."""
    taken = defaultdict(list)
    for image, category, corners in zip(labels.image_id, labels.category_id, labels.xyxy, strict=True):
        taken[image, category].append(corners)
    new = np.zeros(len(boxes), bool)
    for index in np.lexsort((*boxes.xyxy.T, -boxes.score)):
        others = taken[boxes.image_id[index], boxes.category_id[index]]
        if not others or iou(boxes.xyxy[index][None], np.array(others)).max() < SAME_OBJECT_IOU:
            new[index] = True
            others.append(boxes.xyxy[index])
    return new


def load_proposals(
    folder: str | os.PathLike[str], predictions: str | os.PathLike[str] | Predictions, *, min_score: float | None = None
) -> Loaded:
    """Add a detector's boxes as proposals, which are no truth until accepted. Loading them twice adds nothing.

    `min_score` defaults to the detector's own threshold.
    """
    _require_score(min_score)
    before = open_dataset(writable_root(folder))
    # Every image, since proposals are for those that nobody has reviewed yet.
    everything = Truth(str(before), before.categories, before.images, before.labels, before)
    if isinstance(predictions, Predictions):
        require_sound(predictions.boxes, everything, "the predictions")
    else:
        predictions = read_predictions(Path(predictions), everything)
    least = next(score for score in (min_score, predictions.min_score, DEFAULT_MIN_SCORE) if score is not None)
    boxes = predictions.boxes[predictions.boxes.score >= least]
    below = len(predictions.boxes) - len(boxes)
    rows = np.searchsorted(before.images.column("id"), boxes.image_id)
    corners = clip(boxes.xyxy, before.images.column("width_px")[rows], before.images.column("height_px")[rows]).round(2)
    inside = Boxes.of(corners, image_id=boxes.image_id, category_id=boxes.category_id, score=boxes.score)
    inside = inside[area(corners) > 0]
    with edit_dataset(folder) as dataset:
        new = inside[_unboxed(inside, boxes_of(dataset.labels))]
        keys = zip(new.image_id.tolist(), new.category_id.tolist(), new.xyxy.tolist(), strict=True)
        proposals = Table.from_columns(
            Label,
            id=[stable_id("model", image, category, *box) for image, category, box in keys],
            image_id=new.image_id,
            category_id=new.category_id,
            origin=["model"] * len(new),
            state=["proposed"] * len(new),
            score=new.score,
            **dict(zip(("x1", "y1", "x2", "y2"), new.xyxy.T, strict=True)),
        )
        # A proposal that someone has since moved elsewhere still has its id.
        proposals = proposals.without(dataset.labels.column("id"))
        dataset.labels = dataset.labels.upsert(proposals)
    return Loaded(len(proposals), len(inside) - len(proposals), below, least)


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which proposals are meant: those that meet every condition given."""

    labels: Iterable[int] | None = None
    images: Iterable[str] | None = None
    """Names."""
    sites: Iterable[str] | None = None
    """Ids, or names that only one site has."""
    split: str | None = None
    origin: LabelOrigin | None = None
    min_score: float | None = None
    """A box with no score, such as a projected one, does not meet it."""

    def of(self, dataset: Dataset) -> Mask:
        """The chosen rows of the labels."""
        _require_score(self.min_score)
        labels = dataset.labels
        chosen = labels.has("state", ["proposed"])
        if self.labels is not None:
            chosen &= labels.has("id", self.labels)
        if self.images is not None:
            chosen &= labels.has("image_id", images_named(dataset, self.images).column("id"))
        if self.sites is not None:
            names = [self.sites] if isinstance(self.sites, str) else self.sites
            chosen &= labels.has("site_id", [site_named(dataset, name).id for name in names])
        if self.split is not None:
            chosen &= labels.has("image_id", choose_images(dataset.images, dataset, split=self.split).column("id"))
        if self.origin is not None:
            chosen &= labels.has("origin", [self.origin])
        if self.min_score is not None:
            chosen &= labels.column("score") >= self.min_score
        return chosen


def _settle(folder: str | os.PathLike[str], state: LabelState, choice: Choice | None) -> Settled:
    with edit_dataset(folder) as dataset:
        chosen = (choice or Choice()).of(dataset)
        dataset.labels = dataset.labels.with_column("state", np.where(chosen, state, dataset.labels.column("state")))
        reviewed = review_settled(dataset, dataset.labels.column("image_id")[chosen])
        return Settled(int(chosen.sum()), reviewed, int(dataset.labels.has("state", ["proposed"]).sum()))


def accept_proposals(folder: str | os.PathLike[str], choice: Choice | None = None) -> Settled:
    """Turn the chosen proposals, or all, into labels."""
    return _settle(folder, "accepted", choice)


def dismiss_proposals(folder: str | os.PathLike[str], choice: Choice | None = None) -> Settled:
    """Turn down the chosen proposals, or all. They are remembered, and not proposed again."""
    return _settle(folder, "dismissed", choice)
