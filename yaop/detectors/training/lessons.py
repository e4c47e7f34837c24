"""Choosing the images that a training learns from, how often it sees each, and those that choose its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from yaop.arrays import Bools, Floats
from yaop.dataset.splitting.holding_back import hold_back
from yaop.dataset.splitting.links import TEST, TRAIN, VAL
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.model_folder import Job, TunedOn
from yaop.detectors.recipe import FixedBoxSettings
from yaop.detectors.training.shared_ground import splits_shown
from yaop.detectors.validation import validation_truth
from yaop.errors import InputError, counted
from yaop.progress import log
from yaop.records.class_names import find_classes
from yaop.records.joining import join_truths, joined_id
from yaop.records.truth import Truth

_FEWEST_HELD_BACK = 3
"""Ground is held back only if it has this many labels. Fewer would say too little about a threshold."""


@dataclass(frozen=True, eq=False)
class Lessons:
    """The images of one training."""

    train: Truth
    weights: Floats
    """How often each training image is drawn, in relation to the others."""
    val: Truth
    """The images that choose the thresholds. Unless they are a val split, they are among the training images."""
    tuned_on: TunedOn
    waiting: Bools
    """The training images that show held-back ground, and so may train only once the thresholds are chosen."""

    def weights_with(self, empty_share: float) -> Floats:
        """Return the weights, lowered where needed so that images with no landslide have at most this share."""
        empty = ~self.train.images.has("id", self.train.boxes.image_id[~self.train.boxes.crowd])
        labelled, unlabelled = self.weights[~empty].sum(), self.weights[empty].sum()
        if unlabelled <= empty_share * (labelled + unlabelled):
            return self.weights
        return self.weights * np.where(empty, empty_share * labelled / ((1 - empty_share) * unlabelled), 1)


def _training_truth(dataset: Dataset, job: Job) -> Truth:
    has_splits = not dataset.images.has("split", [None]).all()
    if not has_splits:
        log.warning(f"{dataset} has no splits, so all reviewed images are used for training. Score on other data.")
    elif unplaced := int((dataset.images.has("split", [None]) & dataset.images.column("reviewed")).sum()):
        log.warning(f"Not training on {counted(unplaced, 'reviewed image')} with no split. Run `yaop dataset split`.")
    return truth_of(dataset, split="train" if has_splits else None, views=job.views, unverified=job.unverified)


def _without(truth: Truth, dataset: Dataset, unwanted: Bools, ground: str) -> Truth:
    """Return the truth without those images of its dataset, and tell the user how many there were."""
    found = truth.images.has("id", dataset.images.column("id")[unwanted])
    if found.any():
        log.info(f"Leaving out {counted(found.sum(), 'image')} of {dataset} with another dataset's {ground} ground.")
    return truth.where(~found)


def _require_lessons(parts: Sequence[Truth]) -> None:
    first = parts[0]
    if first.boxes.crowd.all():
        raise InputError(
            f"{first.name} has no labels to learn from: it has {counted(len(first.images), 'reviewed training image')} "
            f"with {counted(len(first.labels), 'ignored region')}. Label and review some images. "
            "If the labels are ignored because their sites have not been visited, add --unverified truth."
        )
    for part in parts[1:]:
        if not len(part.images):
            raise InputError(f"{part.name} has no reviewed image that could train. Leave this dataset out.")
        names = part.categories.column("name")
        if not part.boxes.crowd.all() and all(found is None for found in find_classes(names, first.categories)):
            log.warning(
                f"{part.name} has none of the classes of {first.name}, so its own ({', '.join(names)}) are learnt as "
                "further classes. If they mean the same, give them the same names."
            )


def _held_back(dataset: Dataset, train: Truth, job: Job) -> tuple[Truth, TunedOn, Bools]:
    """Return the training images that choose the thresholds, and those that cannot train until then."""
    labels = train.boxes[~train.boxes.crowd]
    if len(labels) >= 4 * _FEWEST_HELD_BACK and not isinstance(job.recipe.model, FixedBoxSettings):
        splits = hold_back(dataset, dataset.images.has("id", train.images.column("id")))
        kept, held = (len(labels.on(train.images.where(splits == split))) for split in (TRAIN, VAL))
        if _FEWEST_HELD_BACK <= held <= kept:
            images = counted((splits == VAL).sum(), "training image")
            log.info(f"{dataset} has no validation labels, so {images} will be held back to choose the threshold.")
            return train.where(splits == VAL), "held-back", splits != TRAIN
    log.warning(
        f"{dataset} has no validation labels, and too little separate ground to hold any back. The threshold is chosen "
        "on the training images, so it may miss landslides elsewhere. Label more images, or some in the val split."
    )
    return train, "train", np.zeros(len(train.images), bool)


def lessons_of(datasets: Sequence[Dataset], job: Job) -> Lessons:
    """Return the lessons of one or more datasets. The model is for the first, which alone chooses its thresholds."""
    shown, first = splits_shown(datasets), datasets[0]
    parts = [
        _without(_training_truth(dataset, job), dataset, splits > TRAIN, "val or test")
        for dataset, splits in zip(datasets, shown, strict=True)
    ]
    _require_lessons(parts)
    val, waiting = validation_truth(first, job.views, job.unverified), np.zeros(len(parts[0].images), bool)
    val = val and _without(val, first, shown[0] == TEST, "test")
    tuned_on: TunedOn = "val"
    if val is None or val.boxes.crowd.all():
        val, tuned_on, waiting = _held_back(first, parts[0], job)
    if len(parts) == 1:
        return Lessons(parts[0], np.ones(len(waiting)), val, tuned_on, waiting)
    train = join_truths(parts)
    weights = np.zeros(len(train.images))
    for number, part in enumerate(parts, 1):
        # A dataset's share of the draws grows with the square root of its size, so that a small one is not drowned.
        weights[train.images.has("id", (joined_id(number, image.id) for image in part.images))] = (
            len(part.images) ** -0.5
        )
    waiting = train.images.has("id", (joined_id(1, image.id) for image in parts[0].images.where(waiting)))
    # The first dataset's classes keep their order, and validation must know the others' classes too.
    val = replace(
        join_truths([val, *(part.where(np.zeros(len(part.images), bool)) for part in parts[1:])]), name=val.name
    )
    return Lessons(train, weights, val, tuned_on, waiting)
