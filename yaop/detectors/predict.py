"""The `predict` command, which runs any detector over a dataset, a folder of images, an image or a raster."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from yaop.dataset.manifest import is_dataset
from yaop.dataset.store import Dataset, DatasetRef, open_dataset, split_ref
from yaop.dataset.truth_selection import choose_images
from yaop.detectors.imagery_kinds import check_images
from yaop.detectors.inference.detect_images import Predicted, detect_images
from yaop.detectors.inference.detect_raster import detect_raster, windowed_raster
from yaop.detectors.inference.flips import require_turnable
from yaop.detectors.inference.loose_images import loose_images, prepared_pictures
from yaop.detectors.loading import ModelRef, load_detector
from yaop.detectors.model_location import is_predictions_file as is_predictions_file
from yaop.detectors.protocol import Detector
from yaop.detectors.training_record import training_record_of
from yaop.errors import InputError
from yaop.evaluation.prediction_sources import load_predictions
from yaop.formats.predictions.writing import predictions_path, write_predictions
from yaop.progress import log
from yaop.records.image_set import ImageSet
from yaop.records.rows import Image
from yaop.records.table import Table

_DEVICES_OF_ANY_DETECTOR = ("auto", "cpu", "cpu-plain")
_MAP_SUFFIXES = (".gpkg", ".geojson")


def unlabelled(dataset: Dataset) -> ImageSet:
    """Return all of a dataset's images, whether reviewed or not."""
    return ImageSet(str(dataset), dataset.categories, dataset.images, dataset)


def stored_predictions(path: Path, whole: ImageSet, images: Table[Image]) -> Predicted:
    """Read a predictions file for the `whole` dataset, and return its boxes on `images`."""
    stored = load_predictions(path, whole)
    boxes = stored.boxes.on(images)
    if len(stored.boxes) and not len(boxes):
        raise InputError(f"{path} has boxes only on other images of {whole.name}. Check the split and the views.")
    ran_on = stored.ran_on and tuple(image for image in stored.ran_on if image.id in images.by_id)
    return Predicted(boxes, stored.min_score, stored.model or path.stem, len(images), ran_on=ran_on)


def _require_unused(options: Mapping[str, object], reason: str) -> None:
    """Stop if any of these options has a value."""
    if given := [name for name, value in options.items() if value]:
        flags = " and ".join(f"--{name}" for name in given)
        raise InputError(f"{flags} would have no effect, because {reason}. Leave out {flags}.")


def _warn_of_other_shading(detector: Detector, images: Table[Image], source: object) -> None:
    """Warn if the images are not shaded like the training images. `predict` has no terrain to shade them with."""
    learnt = {(each and each.shading) or 0 for each in training_record_of(detector).colourings}
    if learnt and not learnt & {(image.colouring and image.colouring.shading) or 0 for image in images}:
        shading = f"a hill shading of {max(learnt):g}" if max(learnt) else "no hill shading"
        log.warning(
            f"{detector.name} was trained on images with {shading}, and {source} may be shaded "
            "differently. `yaop survey --dem` can shade a raster like the training images."
        )


def predict(
    model: ModelRef,
    source: DatasetRef,
    output: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    device: str = "auto",
    tile_px: int | None = None,
    flips: int = 1,
    bands: str | Sequence[int] | None = None,
    stretch: str | Sequence[float] | None = None,
) -> Predicted:
    """Run a detector on a dataset, a folder of images, an image or a raster, and write its boxes if `output` is given.

    Boxes below the detector's confidence threshold are kept, and the threshold is stored with them. If the model is a
    predictions file, it is checked against the dataset, and its boxes on the chosen images are returned. With 2, 4 or 8
    `flips`, the detector also runs on mirrored and turned copies, which is slightly more accurate and that many times
    slower.

    Outlines come with the boxes if the detector gives them. For one georeferenced raster, `output` may be a .gpkg or
    .geojson map. It gets only the predictions that reach the threshold, and only those are returned.

    `bands` and `stretch` say how to read 16-bit and multispectral files. By default they are those of the model's
    training images if the files have the same bands. Otherwise they are decided once for the whole folder.
    """
    target = on_map = None
    if output is not None and Path(output).suffix.lower() in _MAP_SUFFIXES:
        from yaop.detectors.prediction_maps import PredictionMap

        on_map = PredictionMap.at(Path(output), Path(str(source)))
    elif output is not None:
        target = predictions_path(output)
    loose = not isinstance(source, Dataset) and not is_dataset(split_ref(source)[0])
    path, colours = Path(str(source)), {"bands": bands, "stretch": stretch}
    if is_predictions_file(model):
        given = {"flips": flips != 1, "tile": tile_px is not None, "device": device != "auto"}
        _require_unused(given | colours, f"{model} is a file of predictions, and no detector is run")
        if target and target.exists() and Path(str(model)).exists() and target.samefile(str(model)):
            raise InputError(f"{target} is the file that is read, so its boxes could be lost. Choose another name.")
    if not loose:
        _require_unused(colours, f"{source} is a dataset, whose images were made 8-bit RGB when they were added")
    raster = windowed_raster(path) if loose else None
    whole = loose_images(path, raster) if loose else unlabelled(open_dataset(source))
    images, classes = choose_images(whole.images, whole.name, split=split, views=views), None
    require_turnable(images, flips, whole.name)
    if is_predictions_file(model):
        predicted = stored_predictions(Path(str(model)), whole, images)
    else:
        detector = load_detector(model, device=device, tile_px=tile_px, flips=flips)
        classes = detector.classes
        if device not in _DEVICES_OF_ANY_DETECTOR and not getattr(detector, "device", ""):
            _require_unused({"device": device}, f"{detector.name} chooses for itself where it runs")
        _warn_of_other_shading(detector, images, whole.name)
        check_images(detector.name, training_record_of(detector).colourings, whole.name, images)
        if raster:
            predicted = detect_raster(detector, path, raster, bands, stretch)
        else:
            if loose:
                images = prepared_pictures(path, images, bands, stretch, training_record_of(detector))
            predicted = detect_images(detector, replace(whole, images=images), raw=loose)
    if on_map:
        return on_map.write(predicted, dict(enumerate(classes or (), 1)))
    if target:
        # Outside a dataset the ids mean nothing to a reader, so the file also gets the names.
        names = {image.id: image.name for image in images} if loose else None
        categories = None if len(whole.categories) else dict(enumerate(classes or (), 1))
        write_predictions(target, predicted, images=names, categories=categories)
    return predicted
