"""Running a detector over many images, and giving its boxes the dataset's ids."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from yaop.arrays import Ints, Pixels
from yaop.detectors.inference.checked_detection import detect_checked
from yaop.detectors.inference.seen_images import seen_marks
from yaop.detectors.likeness import thumbnail
from yaop.detectors.protocol import Detector
from yaop.detectors.training_record import training_record_of
from yaop.errors import InputError, counted
from yaop.formats.pictures import read_pixels
from yaop.kernels import THREADS
from yaop.progress import log, track
from yaop.records.boxes import Boxes, Predictions
from yaop.records.class_names import find_classes
from yaop.records.image_set import ImageSet, PixelSource
from yaop.records.predicted_images import predicted_images
from yaop.records.rows import Category, Image
from yaop.records.table import Table

_BATCH_IMAGES = 8
_BATCH_PIXELS = 50_000_000
"""A batch ends at `_BATCH_IMAGES` images, or sooner once it has this many pixels (150 MB), to limit memory."""
NO_CATEGORY = np.iinfo(np.int64).min
"""The category id of a detector's class that the dataset does not have."""


@dataclass(frozen=True, eq=False)
class Predicted(Predictions):
    """Predictions, with the number of images and the speed."""

    images: int = 0
    images_per_second: float | None = None
    """This includes decoding the images, but not loading the model. It is None for boxes from a file."""


def pixel_files(images: Table[Image], files: PixelSource, source: object) -> list[Path]:
    """Return every image's file in the table's order, and stop if any is missing."""
    paths = [path for image in images if (path := files.pixels_path(image))]
    if len(paths) < len(images):
        absent = next(image.name for image in images if files.pixels_path(image) is None)
        raise InputError(
            f"{source} has no pixels for {len(images) - len(paths):,} of {counted(len(images), 'image')}, such as "
            f"{absent}. Add the files with `yaop dataset import --images`, or capture their views again."
        )
    return paths


def category_ids(detector: Detector, categories: Table[Category], source: object) -> Ints:
    """Return, for each of the detector's classes, the id of the category of that name, or `NO_CATEGORY`."""
    if detector.classes is None:
        return categories.column("id")
    if not len(categories):
        return np.arange(1, len(detector.classes) + 1)
    ids, name = find_classes(detector.classes, categories), detector.name
    unknown = [each for each, id_ in zip(detector.classes, ids, strict=True) if id_ is None]
    shown, known = ", ".join(unknown[:5]) + (", ..." if len(unknown) > 5 else ""), ", ".join(categories.column("name"))
    if unknown and len(ids) == len(categories) == 1:
        log.warning(f'{name} has one class, "{shown}", and {source} has one, "{known}". They are taken to be the same.')
        return categories.column("id")
    if len(unknown) == len(ids):
        raise InputError(
            f"{name} finds {shown}, and {source} has none of these classes: it has {known}. "
            "Train or fine-tune a model on the dataset's classes."
        )
    if unknown:
        log.warning(f"{name} also finds classes that {source} does not have ({shown}). Those boxes are left out.")
    return np.array([NO_CATEGORY if id_ is None else id_ for id_ in ids])


def _batches(images: Sequence[Image]) -> list[range]:
    starts, pixels = [0], 0
    for index, image in enumerate(images):
        if index - starts[-1] == _BATCH_IMAGES or pixels > _BATCH_PIXELS:
            starts.append(index)
            pixels = 0
        pixels += image.width_px * image.height_px
    return [range(start, stop) for start, stop in pairwise([*starts, len(images)]) if stop > start]


def _decoded(batches: list[range], paths: list[Path], images: Sequence[Image], raw: bool) -> Iterator[list[Pixels]]:
    """Yield each batch's pixels, while other threads decode the next batch."""

    def read(row: int) -> Pixels:
        return read_pixels(paths[row], images[row].name, images[row].colouring if raw else None)

    with ThreadPoolExecutor(THREADS) as pool:
        # `map` starts its work at once, and `pairwise` always asks for the batch after the one that it yields.
        for current, _ in pairwise(chain((pool.map(read, batch) for batch in batches), [iter(())])):
            yield list(current)


def detect_images(detector: Detector, source: ImageSet, *, raw: bool = False) -> Predicted:
    """Return all the detector's boxes on these images, and mark the images that it was trained on.

    `raw` means that the bands and stretch must still be applied to the files. A dataset's files already have them.
    """
    began, record = time.perf_counter(), training_record_of(detector).seen
    images, files, categories = source.images, source.files, source.categories
    thumbnails: list[bytes] = []
    paths, ids = pixel_files(images, files, source.name), category_ids(detector, categories, source.name)
    batches, parts = _batches(images.rows), []
    for batch, pixels in zip(track(batches, detector.name), _decoded(batches, paths, images.rows, raw), strict=True):
        try:
            found = detect_checked(detector, pixels)
        except InputError as error:
            raise InputError(f"{error}\nThe batch of images starts with {images.rows[batch.start].name}.") from None
        parts.append(replace(found, image_id=found.image_id + batch.start))
        thumbnails += map(thumbnail, pixels) if len(record) else []
    boxes = Boxes.join(parts)
    if not len(ids):
        ids = np.arange(1, boxes.category_id.max(initial=0) + 2)
    if (beyond := boxes.category_id >= len(ids)).any():
        raise InputError(
            f"{detector.name} returned class {boxes.category_id[beyond][0]} on "
            f"{images.rows[boxes.image_id[beyond][0]].name}, but classes count from 0, and {source.name} has "
            f"{', '.join(f'{position} ({category.name})' for position, category in enumerate(categories))}."
        )
    boxes = replace(boxes, image_id=images.column("id")[boxes.image_id], category_id=ids[boxes.category_id])
    speed = len(images) / (time.perf_counter() - began)
    boxes = boxes[boxes.category_id != NO_CATEGORY]
    ran_on = predicted_images(images, seen_marks(record, images, thumbnails, files))
    return Predicted(boxes, detector.min_score, detector.name, len(images), speed, ran_on=ran_on)
