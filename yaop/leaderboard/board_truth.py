"""What submissions are checked and scored against, and how to get it from a dataset or a Hub release."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from msgspec import Struct, structs

from yaop.dataset.manifest import Digest
from yaop.dataset.releases.held_ids import held_ids
from yaop.dataset.releases.release import release_of
from yaop.dataset.store import Dataset, DatasetRef, open_dataset
from yaop.dataset.truth_selection import rule_of, truth_of, view_kinds
from yaop.errors import InputError
from yaop.evaluation.outline_checks import require_known_shapes, require_outlines
from yaop.evaluation.thresholds import validation_truths
from yaop.formats.split_names import split_named
from yaop.hub.references import is_hub_ref
from yaop.leaderboard.board_labels import BoardLabels, listed_image
from yaop.leaderboard.board_masks import require_mask_sizes
from yaop.records.boxes import Boxes
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Shapes
from yaop.records.rows import Split, TruthRule, ViewKind
from yaop.records.truth import Truth


class Pin(Struct, frozen=True):
    """The version, split, views and shapes that a board scores. A submission fits every board with the same pin."""

    version: Digest
    split: Split
    views: tuple[ViewKind, ...] = ()
    """The kinds of view that are scored. An empty tuple means all of them."""
    shapes: Shapes = "boxes"

    def __str__(self) -> str:
        views = f", {' and '.join(self.views)} views" if self.views else ""
        shapes = ", scored by outlines" if self.shapes == "outlines" else ""
        return f"version {self.version[:12]}, {self.split} split{views}{shapes}"


@dataclass(frozen=True)
class BoardTruth:
    """The images of a pin, with their labels and those of the val split if they are available."""

    name: str
    pin: Pin
    labels: BoardLabels
    """The pinned split in the form that a board stores. A board is compared with its dataset in this form."""
    truth: Truth | None
    """The ground truth of the pinned split, or None if its labels are held."""
    validation_labels: BoardLabels | None
    validation: Truth | None
    """The ground truth of the whole val split, or None if it is not available."""
    rule: TruthRule | None
    """The truth rule. It is None if the board is too old to record it, and its dataset is not available."""
    held_ids: dict[int, int] = field(default_factory=dict)
    """The held id for each image's own id. It is empty unless `labels` has own ids and the held ids are known."""

    @property
    def images(self) -> ImageSet:
        """The images of the pinned split, with their ground truth if that is available."""
        return self.truth or self.labels.image_set(self.name, self.pin.split)

    def listing(self, *, held: bool) -> BoardLabels | None:
        """Return the images without labels, under their held ids or their own, or None if those are not known."""
        if held == self.labels.ids_are_held:
            return self.labels.without_labels()
        return self.labels.without_labels(self.held_ids) if held and self.held_ids else None

    def threshold_truth(self) -> Truth:
        """Return the validation images that show no test ground, on which confidence thresholds are chosen."""
        assert self.validation and self.validation_labels
        clear = [image.id for image in self.validation_labels.images if not image.overlaps_test]
        return self.validation.where(self.validation.images.has("id", clear))


def open_dataset_or_release(ref: DatasetRef) -> Dataset:
    """Open a dataset, one of its versions, or the tables of a Hub release."""
    if isinstance(ref, Dataset) or not is_hub_ref(ref):
        return open_dataset(ref)
    from yaop.dataset.releases.pulling import open_release

    if (dataset := open_release(os.fspath(ref))) is None:
        raise InputError(f"{ref} is not a yaop release, so it has no version to pin. Import it, and commit that.")
    return dataset


def version_of(dataset: Dataset) -> str:
    """Return a dataset's hash or, for a release, the hash of the complete dataset that it was made from."""
    release = release_of(dataset)
    return release.version if release else dataset.hash


def at_version(dataset: Dataset, version: str) -> Dataset | None:
    """Return the dataset at this version, or None. The history is searched unless a version was already named."""
    if version_of(dataset) == version:
        return dataset
    history = () if dataset.version else dataset.manifest.versions
    states = (Dataset(dataset.root, dataset.manifest, one) for one in history if one.hash == version)
    return next(states, None)


def pin_of(dataset: Dataset, split: str, views: str | Collection[str] | None, shapes: Shapes) -> Pin:
    """Return the pin of a dataset's split."""
    if (named := split_named(split)) is None:
        raise InputError(f'"{split}" is not a split. Choose from train, val and test.')
    require_known_shapes(shapes)
    return Pin(version_of(dataset), named, view_kinds(views or ()), shapes)


def board_truth_of(dataset: Dataset, pin: Pin, name: str) -> BoardTruth:
    """Return what submissions are scored against, from a dataset that is at the pin's version."""
    release, truth = release_of(dataset), None
    if release and release.held == pin.split:
        held = [(listed_image(dataset.images.by_id[one]), kind) for one, kind in sorted(release.held_kinds.items())]
        scored = [structs.replace(image, view=kind) for image, kind in held if not pin.views or kind in pin.views]
        others = [image for image, kind in held if pin.views and kind not in pin.views]
        labels = BoardLabels(dataset.categories.rows, scored, None, others, ids_are_held=release.format > 1)
        labels = structs.replace(labels, parent_class=dataset.parent_class)
    else:
        truth = replace(truth_of(dataset, split=pin.split, views=pin.views), name=name)
        if pin.shapes == "outlines":
            require_outlines(truth, Boxes.of([]))
            require_mask_sizes(truth)
        labels = BoardLabels.of(truth, pin.split, pin.shapes)
    if not labels.images or not labels.categories:
        raise InputError(f"{name} has no labelled images in its {pin}. Choose another split or other views.")
    partial = release is not None and release.held is not None
    # A held release of format 1 with no visits cannot tell whether the keeper's dataset has any.
    rule = None if release and partial and release.format == 1 and not len(dataset.visits) else rule_of(dataset)
    return BoardTruth(name, pin, labels, truth, *_validation(dataset, pin), rule, {} if partial else held_ids(dataset))


def _validation(dataset: Dataset, pin: Pin) -> tuple[BoardLabels | None, Truth | None]:
    images = dataset.images
    usable = images.has("split", ["val"]) & images.column("reviewed")
    if pin.split == "val" or not (usable & images.has("view.kind", pin.views) if pin.views else usable).any():
        return None, None
    whole, clear = validation_truths(dataset, pin.views)
    if not len(clear.images):
        return None, None
    if pin.shapes == "outlines":
        require_mask_sizes(whole)
    labels, kept = BoardLabels.of(whole, "val", pin.shapes), clear.images.by_id
    marked = [structs.replace(image, overlaps_test=image.id not in kept) for image in labels.images]
    return structs.replace(labels, images=marked), whole
