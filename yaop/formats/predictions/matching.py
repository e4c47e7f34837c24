"""Match predictions to a dataset's images and classes, by id or by name. An ambiguous case is an error."""

from dataclasses import replace

import numpy as np

from yaop.arrays import Ints
from yaop.errors import InputError, counted
from yaop.formats.labels.coco import numeric_id
from yaop.formats.labels.folder_layout import pairing_key
from yaop.formats.predictions.checks import unknown_class
from yaop.formats.predictions.image_names import ImageNames
from yaop.formats.predictions.raw_predictions import RawPredictions, coded
from yaop.geometry.box_math import iou
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.class_names import find_classes
from yaop.records.image_set import ImageSet
from yaop.records.truth import Truth

_BOXES_TO_SAMPLE = 1000
"""This many of the most confident boxes are compared with the labels to check the order of the classes."""


def _ids_that_are_names(raw: RawPredictions, truth: ImageSet) -> None:
    """Read image ids as file names if none is a known id. Older Ultralytics writes `118.jpg` as the id 118."""
    ids = raw.boxes.image_id
    if len(ids) == 0 or any((table.column("id") == ids[0]).any() for table in (truth.images, truth.left_out)):
        return
    images, distinct = ImageNames(truth), np.unique(ids).tolist()
    numbered = {int(key): name for name in images.ids if (key := pairing_key(name)[-1]).isdecimal()}
    if all(number in numbered and number not in images.names for number in distinct):
        log.warning(
            f"No image id in the predictions is an id of {truth.name}, but each is the name of an image file there "
            "(as 118 is for 118.jpg). They are read as file names."
        )
        raw.image_names, codes = coded(pairing_key(numbered[number])[-1] for number in ids.tolist())
        raw.boxes = replace(raw.boxes, image_id=codes)


def _image_ids(raw: RawPredictions, truth: ImageSet) -> Ints:
    if raw.image_names is None and raw.ran_on is None:
        _ids_that_are_names(raw, truth)
    codes = raw.boxes.image_id
    if raw.image_names is None:
        return codes
    images, ids = ImageNames(truth), np.zeros(len(raw.image_names), np.int64)
    for code in np.unique(codes).tolist():
        given = raw.image_names[code]
        found = images.candidates(given)
        if not found and not given.isdecimal() and numeric_id(given) in images.names:
            found = [numeric_id(given)]
        if len(found) != 1:
            place = raw.place(int((codes == code).argmax()))
            either = " or ".join(f'"{images.names[image_id]}"' for image_id in found[:3])
            if found:
                raise InputError(f'{place}: the image "{given}" could be {either}. Add its folder, or give --split.')
            raise InputError(
                f'{place}: there is no image "{given}" in {truth.name}. Check that this is the right dataset.'
            )
        ids[code] = found[0]
    return ids[codes]


def _named_classes(raw: RawPredictions, names: list[str], codes: Ints, truth: ImageSet) -> Ints:
    ids = find_classes(names, truth.categories)
    for code in np.unique(codes).tolist():
        if ids[code] is None:
            raise unknown_class(truth, raw.place(int((codes == code).argmax())), f'"{names[code]}"')
    return np.array([one or 0 for one in ids], np.int64)[codes]


def _positions(raw: RawPredictions, count: int, among: str) -> Ints:
    """Return each box's class as an index, counted from 0, into a list of `count` classes."""
    first = int(raw.numbering == "ultralytics-json")
    positions = raw.boxes.category_id - first
    if (outside := (positions < 0) | (positions >= count)).any():
        row = int(outside.argmax())
        raise InputError(
            f"{raw.place(row)}: the class {positions[row] + first} is not among the "
            f"{counted(count, 'class', 'classes')} "
            f"of {among}, counted from {first}.\nName the model's classes in order with --classes."
        )
    return positions


def _numbered_classes(raw: RawPredictions, truth: ImageSet, ids: Ints) -> Ints:
    """Return the class id of each box, given the ids of the classes that the model counts."""
    numbers = raw.boxes.category_id
    if raw.numbering == "ids" or len(numbers) == 0:
        return numbers
    # Ultralytics' JSON has either the dataset's ids or positions counted from 1. The numbers are taken as ids only
    # if they cannot be positions, or if both readings agree.
    if len(ids) == 1 and (numbers == ids[0]).all() and raw.numbering != "ultralytics-text":
        return numbers
    if raw.numbering == "ultralytics-json" and np.isin(numbers, ids).all():
        if numbers.min() < 1 or numbers.max() > len(ids) or (ids[numbers - 1] == numbers).all():
            return numbers
    elif raw.numbering != "unknown" or len(ids) == 1:
        return np.asarray(ids[_positions(raw, len(ids), truth.name)])
    raise InputError(
        f"{raw.place(0)}: nothing says which class the number {numbers[0]} stands for.\n"
        "Name the model's classes in order with --classes, which takes a list such as a,b,c, a file of names, "
        "or the model's data.yaml."
    )


def _readings(raw: RawPredictions, truth: ImageSet, classes: list[str] | None) -> list[Ints]:
    """Return the class id of each box. If nothing says whether the model counts a parent class, return both ways."""
    numbers, ids = raw.boxes.category_id, truth.categories.column("id")
    if raw.class_names is not None:
        return [_named_classes(raw, raw.class_names, numbers, truth)]
    if classes is not None:
        return [_named_classes(raw, classes, _positions(raw, len(classes), "--classes"), truth)]
    if truth.parent_class is None or len(numbers) == 0:
        return [_numbered_classes(raw, truth, ids)]
    # Roboflow's YOLO export leaves out the parent class of its COCO export, and yaop's YOLO export counts it.
    real, positions = ids[ids != truth.parent_class], numbers - (raw.numbering == "ultralytics-json")
    if raw.numbering == "ids":
        if not (raw.ids_in_doubt and numbers.min() == 0 and numbers.max() < len(real)):
            return [numbers]
        return [real[numbers]] if len(real) == 1 else [real[numbers], numbers]
    if raw.numbering != "unknown" and positions.max() >= len(real):
        return [_numbered_classes(raw, truth, ids)]
    skipping = _numbered_classes(raw, truth, real)
    return [skipping, ids[positions]] if raw.numbering == "ultralytics-text" and positions.min() > 0 else [skipping]


def _classes_on_labels(boxes: Boxes, truth: Truth) -> tuple[Ints, Ints]:
    """Return the classes of the most confident boxes that lie on a label, and the classes of those labels."""
    labels, pairs = truth.boxes, []
    order = np.argsort(labels.image_id)
    ordered = labels.image_id[order]
    for row in np.argsort(-boxes.score)[:_BOXES_TO_SAMPLE]:
        image_id = boxes.image_id[row]
        near = order[np.searchsorted(ordered, image_id) : np.searchsorted(ordered, image_id, "right")]
        if len(near) and (overlap := iou(boxes.xyxy[row], labels.xyxy[near])).max() >= 0.5:
            pairs.append((boxes.category_id[row], labels.category_id[near[overlap.argmax()]]))
    said, meant = np.array(pairs, np.int64).reshape(-1, 2).T
    return said, meant


def _fitting_reading(readings: list[Boxes], truth: ImageSet, place: str) -> Boxes:
    """Return the reading of the class numbers that the labels clearly support, or stop."""
    if len(readings) == 1:
        return readings[0]
    right = [np.equal(*_classes_on_labels(one, truth)).sum() if isinstance(truth, Truth) else 0 for one in readings]
    if max(right) <= 2 * min(right):
        raise InputError(
            f"{place}: {truth.name} has a class 0 with no boxes, and nothing says whether the model counts it.\n"
            "Name the model's classes in order with --classes."
        )
    return readings[right.index(max(right))]


def _require_same_order(boxes: Boxes, truth: Truth, place: str) -> None:
    """Stop if the boxes of each class mostly lie on the labels of another class."""
    said, meant = _classes_on_labels(boxes, truth)
    if len(said) < 20:
        return
    # The order is wrong if few classes are right as given, but most would be right after renumbering.
    best_order = sum(np.unique(meant[said == one], return_counts=True)[1].max() for one in np.unique(said))
    if (said == meant).mean() < 0.25 and best_order / len(said) > 0.7:
        raise InputError(
            f"{place}: the class numbers are not in the order of {truth.name}: only {(said == meant).sum()} of "
            f"{len(said)} boxes that lie on a label have that label's class.\n"
            "Name the model's classes in order with --classes."
        )


def _in_pixels(boxes: Boxes, truth: ImageSet) -> Boxes:
    images = truth.images.upsert(truth.left_out)
    sizes = np.column_stack([images.column("width_px"), images.column("height_px")])
    # Normalised boxes on an unknown image are left as they are, and `require_known` refuses them.
    known, scale = np.isin(boxes.image_id, images.column("id")), np.ones((len(boxes), 2))
    sizes = sizes[np.searchsorted(images.column("id"), boxes.image_id[known])]
    if not sizes.all():
        raise InputError(
            f"the boxes are normalised, and {truth.name} does not give the image sizes that turn them into pixels. "
            "Name the folder of its images with --images."
        )
    scale[known] = sizes
    return boxes.moved(scale=scale)


def matched(raw: RawPredictions, truth: ImageSet, classes: list[str] | None) -> Boxes:
    """Return the boxes in pixels, with the set's ids in place of names and class numbers."""
    image_id = _image_ids(raw, truth)
    readings = [replace(raw.boxes, image_id=image_id, category_id=ids) for ids in _readings(raw, truth, classes)]
    if raw.relative:
        readings = [_in_pixels(boxes, truth) for boxes in readings]
    if not len(raw.boxes):
        return readings[0]
    boxes, by_number = _fitting_reading(readings, truth, raw.place(0)), raw.class_names is None and classes is None
    if by_number and raw.numbering != "ids" and len(truth.categories) > 1:
        if isinstance(truth, Truth):
            _require_same_order(boxes, truth, raw.place(0))
        log.info(
            f"The class numbers are assumed to follow the order of the classes in {truth.name}, as in a YOLO export."
        )
    if truth.parent_class is not None and (first := truth.categories.by_id.get(int(boxes.category_id[0]))):
        if (boxes.category_id == truth.parent_class).all():
            log.warning(f'Every box is of the class "{first.name}", which has no labels. Check --classes.')
        elif by_number and boxes.category_id[0] != raw.boxes.category_id[0]:
            number = raw.boxes.category_id[0]
            log.info(f'{truth.name} has an unused parent class, so the class {number} is read as "{first.name}".')
    return boxes
