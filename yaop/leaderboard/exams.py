"""What submissions are checked and scored against, as a dataset or a Hub release gives it."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from yaop.dataset.hub.holding import Secret, public_part
from yaop.dataset.hub.references import is_hub_ref
from yaop.dataset.hub.release import release_of
from yaop.dataset.manifest import Digest
from yaop.dataset.store import ROW_TYPES, Dataset, DatasetRef, open_dataset
from yaop.dataset.truth import truth_of, view_kinds
from yaop.errors import InputError
from yaop.evaluation.inputs import only_images
from yaop.evaluation.judging import Judgement
from yaop.formats.split_names import split_named
from yaop.leaderboard.labels import Labels, listed
from yaop.records.boxes import Boxes
from yaop.records.rows import Split, ViewKind
from yaop.records.truth import Truth


class Pin(Struct, frozen=True):
    """Which images and labels are meant. A submission fits every board with the same pin."""

    version: Digest
    split: Split
    views: tuple[ViewKind, ...] = ()
    """All of them, if none is named."""

    def __str__(self) -> str:
        views = f", {' and '.join(self.views)} views" if self.views else ""
        return f"version {self.version[:12]}, {self.split} split{views}"


@dataclass(frozen=True)
class Exam:
    """A pin's images, with its labels and the validation split's where they are at hand."""

    name: str
    pin: Pin
    labels: Labels
    validation: Labels | None

    @property
    def can_score(self) -> bool:
        """Whether the labels are at hand."""
        return self.labels.annotations is not None

    def truth(self) -> Truth:
        """That of the pinned split."""
        return self.labels.truth(self.name, self.pin.split)

    def validation_truth(self) -> Truth | None:
        """That on which thresholds are chosen."""
        return None if self.validation is None else self.validation.truth(self.name, "val")

    def threshold(self, boxes: Boxes) -> float:
        """That of the best F1 on the validation images that show no test ground.

        A release that holds its test split has just those, so an outsider and the keeper derive the same one.
        """
        assert self.validation is not None
        truth = self.validation.truth(self.name, "val")
        clear = [image.id for image in self.validation.images if not image.overlaps_test]
        chosen = only_images(truth, truth.images.has("id", clear))
        return Judgement(chosen, boxes[np.isin(boxes.image_id, clear)]).best_min_score()


def open_source(ref: DatasetRef) -> Dataset:
    """A dataset, one of its versions, or the tables of a Hub release."""
    if isinstance(ref, Dataset) or not is_hub_ref(ref):
        return open_dataset(ref)
    from yaop.dataset.hub.pulling import open_release

    if (dataset := open_release(os.fspath(ref))) is None:
        raise InputError(f"{ref} is not a yaop release, so it has no version to pin. Import it, and commit that.")
    return dataset


def version_of(dataset: Dataset) -> str:
    """The version that a dataset stands for: the keeper's, if it is a release with a split held."""
    release = release_of(dataset)
    return release.version if release else dataset.hash


def at_version(dataset: Dataset, version: str) -> Dataset | None:
    """The dataset at this version. A folder may have it in its history; a version that was named is only itself."""
    if version_of(dataset) == version:
        return dataset
    history = () if dataset.version else dataset.manifest.versions
    states = (Dataset(dataset.root, dataset.manifest, one) for one in history if one.hash == version)
    return next(states, None)


def pin_of(dataset: Dataset, split: str, views: str | Collection[str] | None) -> Pin:
    """The pin of a dataset's split."""
    if (named := split_named(split)) is None:
        raise InputError(f'"{split}" is not a split. Choose from train, val and test.')
    return Pin(version_of(dataset), named, view_kinds(views or ()))


def exam_of(dataset: Dataset, pin: Pin, name: str) -> Exam:
    """The exam that a dataset at the pin's version gives."""
    release = release_of(dataset)
    if release and release.held == pin.split:
        held = [(listed(dataset.images.by_id[one]), kind) for one, kind in sorted(release.held_kinds.items())]
        scored = [image for image, kind in held if not pin.views or kind in pin.views]
        others = [image for image, kind in held if pin.views and kind not in pin.views]
        labels = Labels(dataset.categories.rows, scored, None, others)
    else:
        labels = Labels.of(truth_of(dataset, split=pin.split, views=pin.views), pin.split)
    if not labels.images or not labels.categories:
        raise InputError(f"{name} has no labelled images in its {pin}.")
    return Exam(name, pin, labels, _validation(dataset, pin))


def _validation(dataset: Dataset, pin: Pin) -> Labels | None:
    tables = {name: getattr(dataset, name) for name in ROW_TYPES}
    if dataset.images.where(dataset.images.column("reviewed")).has("split", ["test"]).any():
        tables = public_part(tables, Secret.of(tables, dataset))
    images = tables["images"]
    usable = images.has("split", ["val"]) & images.column("reviewed")
    if pin.split == "val" or not (usable & images.has("view.kind", pin.views) if pin.views else usable).any():
        return None
    # Where only test sites were visited, a release that holds them has no visits, and so ignores no site.
    truth = truth_of(dataset, split="val", views=pin.views, unverified="ignore" if len(tables["visits"]) else "truth")
    labels, clear = Labels.of(truth, "val"), set(images.column("id").tolist())
    return replace(labels, images=[replace(image, overlaps_test=image.id not in clear) for image in labels.images])
