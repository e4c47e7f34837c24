"""Load the ground truth and the predictions that `score`, `compare` and `fuse` are given, with the same ids."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from msgspec import structs

from yaop.dataset.published_truth import PublishedTruth
from yaop.dataset.store import Dataset, DatasetRef
from yaop.dataset.truth_selection import Unverified
from yaop.dataset.truth_sources import load_truth
from yaop.errors import InputError, counted
from yaop.evaluation.adapters import PerImage
from yaop.evaluation.bare_boxes import IN_MEMORY, per_image_inputs, truth_of_boxes
from yaop.evaluation.coverage import ran_only_on_test, unpredicted_part_warnings
from yaop.evaluation.fair_images import predicted_part
from yaop.evaluation.prediction_sources import PredictionsSource, load_predictions, raw_predictions_of
from yaop.evaluation.thresholds import validation_truths
from yaop.formats.labels.class_lists import Classes
from yaop.formats.predictions.checks import entries_of, require_boxes
from yaop.formats.predictions.identity import with_shared_ids
from yaop.formats.predictions.raw_predictions import RawPredictions
from yaop.formats.predictions.reading import checked
from yaop.progress import log
from yaop.records.boxes import Boxes, Predictions
from yaop.records.class_names import find_classes, with_classes
from yaop.records.outline_column import Shapes
from yaop.records.predicted_images import in_common
from yaop.records.rows import Category, stable_id
from yaop.records.table import Table
from yaop.records.truth import Truth

TruthSource = DatasetRef | Truth | Boxes | PerImage
_IF_UNLABELLED = (
    "Label them with `yaop label` or, if a leaderboard holds the labels back, use `yaop leaderboard submit`."
)


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading ground truth and predictions, as `load_truth` and `load_predictions` describe them."""

    split: str | None = None
    views: str | Collection[str] | None = None
    unverified: Unverified | None = None
    images: str | os.PathLike[str] | None = None
    classes: Classes | None = None
    columns: str | None = None
    pixels: bool = False
    shapes: Shapes | None = None
    """The shapes that will be scored, so that no time is spent on others. None reads everything."""


def _read_all(
    sources: Sequence[PredictionsSource], truth: Truth | None, options: ReadOptions, in_order: bool = False
) -> list[RawPredictions]:
    """Read each detector's boxes unchecked, and stop at an option that none of them uses."""
    detectors = []
    for source in sources:
        raw = raw_predictions_of(
            source,
            truth,
            classes=options.classes,
            columns=options.columns,
            in_order=in_order,
            outlines=options.shapes != "boxes",
        )
        if isinstance(source, str | os.PathLike):
            raw.model = raw.model or Path(source).stem
        detectors.append(raw)
    if options.columns is not None and not any(isinstance(source, str | os.PathLike) for source in sources):
        raise InputError("columns describes text files, and these predictions are in memory. Leave it out.")
    if options.classes is not None and all(raw.class_names for raw in detectors):
        raise InputError(
            f"the classes in {detectors[0].source} have names already, and --classes is only for class numbers. "
            "Leave it out."
        )
    return detectors


def load_detectors(sources: Sequence[PredictionsSource], truth: Truth, options: ReadOptions) -> list[Predictions]:
    """Return each detector's checked predictions, with the ids of the ground truth."""
    return [load_predictions(raw, truth, classes=options.classes) for raw in _read_all(sources, truth, options)]


def load_without_truth(
    sources: Sequence[PredictionsSource], options: ReadOptions
) -> tuple[list[Predictions], dict[int, str], dict[int, str]]:
    """Return checked predictions with common ids, and the names of their images and classes if all give names."""
    if options.classes is not None:
        raise InputError("--classes needs a dataset in which to look the names up. Name one with --truth.")
    raws = _read_all(sources, None, options)
    with_boxes = [raw for raw in raws if len(raw.boxes)]
    images: dict[str, int] = {}
    classes = Table.of(Category)
    if all(raw.image_names for raw in with_boxes):
        for raw in raws:
            ids = [images.setdefault(name, stable_id(name)) for name in raw.image_names or ()]
            raw.boxes, raw.image_names = replace(raw.boxes, image_id=np.array(ids, np.int64)[raw.boxes.image_id]), None
            raw.ran_on = raw.ran_on and tuple(
                structs.replace(one, id=images.setdefault(one.name, stable_id(one.name))) for one in raw.ran_on
            )
    if all(raw.class_names for raw in with_boxes):
        classes = with_classes(classes, (name for raw in raws for name in raw.class_names or ()))
        for raw in raws:
            class_ids = np.array(find_classes(raw.class_names or (), classes), np.int64)
            raw.boxes = replace(raw.boxes, category_id=class_ids[raw.boxes.category_id])
            raw.class_names, raw.numbering = None, "ids"
    detectors = [checked(raw, None) for raw in with_shared_ids(raws)]
    return detectors, {one: name for name, one in images.items()}, {one.id: one.name for one in classes}


def _both_in_memory(
    truth: Boxes | PerImage, sources: Sequence[PredictionsSource], shapes: Shapes | None
) -> tuple[Truth, list[Predictions]]:
    """Load labels that are boxes in memory. The images and classes are those that either side mentions."""
    if isinstance(truth, Boxes):
        require_boxes(truth, entries_of("truth"))
        detectors = load_without_truth(sources, ReadOptions(shapes=shapes))[0]
        # There are no image names or files to compare, so both sides are assumed to use the same image ids.
        every = Boxes.join([truth, *(detector.boxes for detector in detectors)])
        classes = {number: str(number) for number in np.unique(every.category_id).tolist()}
        ran = np.array([one for detector in detectors for one in _ids_run(detector)], np.int64)
        return truth_of_boxes(truth, np.union1d(every.image_id, ran), classes), detectors
    if any(isinstance(source, str | os.PathLike | Predictions | Boxes) for source in sources):
        raise InputError(
            "the truth has one entry for each image and no image ids, so the predictions need the same form. Give "
            "them with one entry for each image, or give a dataset as the truth."
        )
    return per_image_inputs(truth, cast("Sequence[PerImage]", sources), shapes != "boxes")


def _require_truth_options_used(truth: TruthSource, loaded: Truth | None, options: ReadOptions) -> None:
    from_source = loaded is not None and loaded is not truth
    is_dataset = loaded is not None and isinstance(loaded.files, Dataset)
    name = loaded.name if loaded else IN_MEMORY
    if options.unverified is not None and not (from_source and is_dataset):
        raise InputError(
            f"--unverified applies only while a dataset is read, and the labels of {name} "
            "are already fixed. Leave it out, or give it when you export or load the dataset."
        )
    if options.images is not None and (is_dataset or not from_source):
        raise InputError(
            f"--images is for a file of labels whose images are elsewhere, and {name} is not one. Leave it out."
        )
    if loaded is None and (options.split or options.views):
        raise InputError("labels that are given as boxes in memory have no splits or views. Leave out split and views.")
    if loaded is None and (options.classes is not None or options.columns is not None):
        raise InputError("classes and columns need a dataset or a file of labels as the truth. Leave them out.")


def _on_truth(
    loaded: Truth, sources: Sequence[PredictionsSource], options: ReadOptions, *, given_loaded: bool
) -> tuple[Truth, list[Predictions]]:
    """Load the predictions, and drop the splits that they were clearly not made for.

    `given_loaded` says that the caller passed a `Truth`, and so has already chosen its images.
    """
    if not len(loaded.images):
        raise InputError(
            f"{loaded.name} has no reviewed images in the chosen split and views, so there is nothing to score "
            f"against.\n{_IF_UNLABELLED}"
        )
    raws = _read_all(sources, loaded, options, in_order=given_loaded)
    detectors = [load_predictions(raw, loaded, classes=options.classes) for raw in raws]
    if not (given_loaded or options.split or options.views):
        for raw, detector in zip(raws, detectors, strict=True):
            # No split or views were chosen, so losing every box is a mistake and must not become a score of 0.
            if len(raw.boxes) and not len(detector.boxes) and not loaded.images.has("id", _ids_run(detector)).any():
                raise InputError(f"all boxes are on images that are not labelled in {loaded.name}.\n{_IF_UNLABELLED}")
    ran_on = in_common([detector.ran_on for detector in detectors])
    image_ids = [detector.boxes.image_id for detector in detectors]
    if ran_on is None and not given_loaded and ran_only_on_test(loaded, image_ids):
        loaded = loaded.where(loaded.images.has("split", ["test"]))
        log.warning(
            f"Every box is on the test split, so only that split ({counted(len(loaded.images), 'image')}) is scored."
        )
    predicted = predicted_part(loaded, ran_on)
    if not (given_loaded or options.split) and ran_on is not None:
        # The user did not mean to score a split that the detector never ran on, so it is not reported as left out.
        loaded = loaded.where(loaded.images.has("split", set(predicted.images.column("split"))))
    for detector in detectors:
        for sentence in unpredicted_part_warnings(predicted, detector):
            log.warning(f"{detector.model}: {sentence}" if detector.model else sentence)
    return loaded, detectors


def _ids_run(detector: Predictions) -> list[int]:
    return [image.id for image in detector.ran_on or ()]


def load_inputs(
    truth: TruthSource, sources: Sequence[PredictionsSource], options: ReadOptions
) -> tuple[Truth, list[Predictions]]:
    """Return the ground truth, and each detector's predictions on it."""
    if not isinstance(truth, str | os.PathLike | Dataset | Truth):
        _require_truth_options_used(truth, None, options)
        return _both_in_memory(truth, sources, options.shapes)
    loaded = load_truth(
        truth,
        split=options.split,
        views=options.views,
        unverified=options.unverified,
        images=options.images,
        pixels=options.pixels,
        shapes=options.shapes,
    )
    _require_truth_options_used(truth, loaded, options)
    return _on_truth(loaded, sources, options, given_loaded=loaded is truth)


def load_validation(
    truth: TruthSource, sources: Sequence[PredictionsSource], options: ReadOptions
) -> tuple[Truth, list[Predictions]]:
    """Return the images on which a threshold may be chosen, and each detector's predictions on them.

    These are the images of the val split that show no test ground, or all images if there are no splits.
    """
    if not isinstance(truth, str | os.PathLike | Dataset | Truth):
        return _both_in_memory(truth, sources, options.shapes)
    if isinstance(truth, Truth) and truth.images.has("split", ["test"]).any():
        raise InputError(
            f'{truth.name} contains test images, which must not choose a threshold. Load it with split="val".'
        )
    every = whole = load_truth(truth, images=options.images, shapes=options.shapes)
    dataset = every.files if isinstance(every.files, Dataset) else None
    clear = None
    if every is truth:
        if dataset and set(every.images.column("split")) == {"val"}:
            clear = validation_truths(dataset)[1]
    elif dataset and any(every.images.column("split")):
        whole, clear = validation_truths(dataset, options.views, options.unverified)
    else:
        split = "val" if any(every.images.column("split")) else None
        whole = load_truth(
            truth,
            split=split,
            views=options.views,
            unverified=options.unverified,
            images=options.images,
            shapes=options.shapes,
        )
    if isinstance(whole, PublishedTruth):
        clear = whole.where(~whole.images.has("id", whole.on_test_ground))
    whole, detectors = _on_truth(whole, sources, replace(options, split="val"), given_loaded=every is truth)
    usable = predicted_part(whole, in_common([detector.ran_on for detector in detectors]))
    if clear is not None:
        usable = usable.where(usable.images.has("id", clear.images.column("id")))
    return usable, [replace(detector, boxes=detector.boxes.on(usable.images)) for detector in detectors]
