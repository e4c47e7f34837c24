"""The one way from any source of predictions to checked `Predictions` with the ids of a set of images."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from yaop.errors import InputError, counted
from yaop.evaluation.adapters import PerImage, PerImageBoxes, gather
from yaop.evaluation.held_predictions import with_keepers_images
from yaop.formats.labels.class_lists import Classes
from yaop.formats.predictions.checks import entries_of
from yaop.formats.predictions.raw_predictions import RawPredictions
from yaop.formats.predictions.reading import checked, read_raw_predictions
from yaop.records.boxes import Boxes, Predictions
from yaop.records.image_set import ImageSet

PredictionsSource = str | os.PathLike[str] | Predictions | Boxes | PerImage
"""A file or folder of predictions, or boxes in memory."""


def name_of(*sources: PredictionsSource) -> str:
    """Return what to call these predictions in a message."""
    files = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    return " and ".join(files) or "the predictions"


def _tied_to_images(found: PerImageBoxes, images: ImageSet | None, in_order: bool) -> RawPredictions:
    """Tie each image's boxes to that image, by its id, its name or its position."""
    raw, keys = found.raw, found.keys
    if images is not None:
        # A model numbers its classes from 0, as in Ultralytics' text files.
        raw = replace(raw, numbering="ultralytics-text")
        if not found.has_classes and len(raw.boxes) and len(images.categories) > 1:
            raise InputError(f"{images.name} has several classes, and the predictions give none. Add one to each box.")
    if all(isinstance(key, int | np.integer) for key in keys):
        ids = np.array(keys, np.int64)
    elif None not in keys:
        return replace(raw, image_names=list(map(str, keys)))
    elif images is None:
        return raw
    elif in_order and len(keys) == len(images.images):
        ids = images.images.column("id")
    else:
        raise InputError(
            f"the predictions are a list of {counted(len(keys), 'entry', 'entries')} that do not say which images "
            f"they are for, and {images.name} has {counted(len(images.images), 'image')}.\n"
            "Give a dict from each image's name or id to its boxes."
        )
    return replace(raw, boxes=replace(raw.boxes, image_id=ids[raw.boxes.image_id]))


def raw_predictions_of(
    source: PredictionsSource | RawPredictions,
    images: ImageSet | None = None,
    *,
    classes: Classes | None = None,
    columns: str | None = None,
    in_order: bool = False,
    outlines: bool = True,
) -> RawPredictions:
    """Return a source's boxes unchecked, for a caller that must see its names before it calls `load_predictions`.

    With `in_order`, a list that has an entry for every image is taken to follow the order of `images`.
    """
    if isinstance(source, RawPredictions):
        return source
    if isinstance(source, str | os.PathLike):
        return read_raw_predictions(Path(source), columns, outlines=outlines)
    if isinstance(source, Predictions | Boxes):
        given = Predictions(source) if isinstance(source, Boxes) else source
        boxes, place = given.boxes if outlines else replace(given.boxes, outline=None), entries_of("predictions")
        return RawPredictions(boxes, place, min_score=given.min_score, model=given.model, ran_on=given.ran_on)
    found = gather(
        source, "predictions", scored=True, by_name=images is not None and classes is None, outlines=outlines
    )
    return _tied_to_images(found, images, in_order)


def load_predictions(
    source: PredictionsSource | RawPredictions,
    images: ImageSet,
    *,
    classes: Classes | None = None,
    columns: str | None = None,
    outlines: bool = True,
) -> Predictions:
    """Return a detector's checked boxes on these images, in pixels and with the images' and classes' own ids.

    `classes` names the source's class numbers in order. `columns` describes text files, as in `class,score,x,y,w,h`.
    If `images` is a `Truth`, its labels are used to notice class numbers that are in the wrong order. Code that
    needs only boxes turns `outlines` off, so that none is read or checked.
    """
    raw = raw_predictions_of(source, images, classes=classes, columns=columns, outlines=outlines)
    return checked(with_keepers_images(raw, images), images, classes)


def read_predictions(
    path: str | os.PathLike[str],
    truth: ImageSet | None = None,
    *,
    classes: Classes | None = None,
    columns: str | None = None,
    outlines: bool = True,
) -> Predictions:
    """Read a file's predictions, in its order and with the ids of `truth`. Without `truth`, the file must have ids.

    `classes` names the file's class numbers in order. `columns` describes text files, as in `class,score,x,y,w,h`.
    Without `outlines`, only the boxes are read.
    """
    if truth is None:
        return checked(read_raw_predictions(Path(path), columns, by_name=False, outlines=outlines), None)
    return load_predictions(path, truth, classes=classes, columns=columns, outlines=outlines)
