"""Make ground truth from boxes in memory, which come with no list of images or classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from yaop.arrays import Ints
from yaop.errors import InputError, counted
from yaop.evaluation.adapters import PerImage, PerImageBoxes, gather
from yaop.formats.labels import assembly
from yaop.formats.predictions.checks import require_boxes, require_pixels
from yaop.geometry.box_math import area
from yaop.records.boxes import Boxes, Predictions
from yaop.records.class_names import class_key
from yaop.records.rows import Category, Image
from yaop.records.table import Table
from yaop.records.truth import Truth

IN_MEMORY = "the given labels"
"""Messages use this name for labels that were given as boxes in memory."""


def truth_of_boxes(labels: Boxes, image_ids: Ints, classes: Mapping[int, str]) -> Truth:
    """Return a truth with these labels, on images that have only ids."""
    unknown = np.zeros(len(image_ids), np.int64)
    ids, masks = np.arange(len(labels)), {}
    if labels.outline is not None:
        # An outlined label whose area is only that of its box states none, and so takes its mask's.
        unstated = labels.has_outline & np.isclose(labels.area, area(labels.xyxy))
        masks = labels.outline.masks_by_id(ids)
        labels = replace(labels, area=np.where(unstated, np.nan, labels.area), outline=labels.outline.without_masks())
    names = [f"image {image_id}" for image_id in image_ids.tolist()]
    return Truth(
        IN_MEMORY,
        Table.of(Category, [Category(id=number, name=name) for number, name in classes.items()]),
        Table.from_columns(Image, id=image_ids, name=names, width_px=unknown, height_px=unknown),
        labels=assembly.label_table(ids, labels),
        masks=masks,
    )


def _in_truth_order(labels: PerImageBoxes, found: PerImageBoxes, by_key: bool) -> Boxes:
    """Return the predicted boxes, each with the position of its image in the truth as its `image_id`."""
    boxes = found.raw.boxes
    if not by_key:
        if len(found.keys) != len(labels.keys):
            raise InputError(
                f"the truth has {counted(len(labels.keys), 'image')}, but the predictions have {len(found.keys)}. Give "
                "an entry for every image, even one with no boxes."
            )
        return boxes
    position = {key: number for number, key in enumerate(labels.keys)}
    if strangers := [key for key in found.keys if key not in position]:
        raise InputError(f"predictions[{strangers[0]!r}]: the truth has no such image. Use the same keys in both.")
    return replace(boxes, image_id=np.array([position[key] for key in found.keys], np.int64)[boxes.image_id])


def _shared_classes(parts: Sequence[PerImageBoxes], boxes: list[Boxes]) -> tuple[list[Boxes], dict[int, str]]:
    """Number the classes in the same way for the truth and for every detector."""
    filled = [part for part in parts if len(part.raw.boxes)]
    if len({part.raw.class_names is None for part in filled if part.has_classes}) > 1:
        raise InputError("the truth and the predictions mix class names and class numbers. Use one or the other.")
    shared: dict[str, tuple[int, str]] = {}
    numbered = []
    for part, own in zip(parts, boxes, strict=True):
        if part.has_classes:
            numbers, codes = np.unique(own.category_id, return_inverse=True)
            names = part.raw.class_names or list(map(str, numbers))
            ids = [shared.setdefault(class_key(name), (len(shared), name))[0] for name in names]
            own = replace(own, category_id=np.array(ids)[codes])
        numbered.append(own)
    if len(shared) > 1 and not all(part.has_classes for part in filled):
        raise InputError("there are several classes, but the truth or the predictions give none. Add one to each box.")
    return numbered, dict(shared.values()) or {0: "all"}


def per_image_inputs(
    truth: PerImage, sources: Sequence[PerImage], outlines: bool = True
) -> tuple[Truth, list[Predictions]]:
    """Return the truth and each detector's predictions, where both come with one entry for each image."""
    parts = [gather(truth, "truth", scored=False, outlines=outlines)]
    boxes = [parts[0].raw.boxes]
    for source in sources:
        parts.append(gather(source, "predictions", scored=True, outlines=outlines))
        boxes.append(_in_truth_order(parts[0], parts[-1], isinstance(truth, Mapping) and isinstance(source, Mapping)))
    for part in parts:
        require_boxes(part.raw.boxes, part.raw.place)
        require_pixels(part.raw.boxes, part.raw.place)
    (labels, *predicted), classes = _shared_classes(parts, boxes)
    return truth_of_boxes(labels, np.arange(len(parts[0].keys)), classes), list(map(Predictions, predicted))
