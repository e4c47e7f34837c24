"""Sorting boxes into the order in which they are matched, and finding the labels that each might match."""

from dataclasses import dataclass

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.errors import InputError
from yaop.geometry.box_math import from_xywh, intersection, to_xywh
from yaop.geometry.ordering import group_starts, order_by
from yaop.kernels import kernel
from yaop.metrics.box_pairs import Pairs, overlapping_pairs
from yaop.metrics.mask_pairs import Masks, overlapping_masks
from yaop.records.boxes import Boxes

LOOSEST_IOU = 0.5
"""No figure uses a lower IoU threshold than this, so pairs that overlap less are never kept."""


@dataclass(frozen=True, eq=False)
class Ranking:
    """Boxes and labels, prepared for matching.

    Images and classes are numbered from 0 in order of id. A "place" is a position in `order`.
    """

    labels: Boxes
    label_image: Ints
    label_class: Ints
    boxes: Boxes
    box_image: Ints
    images: int
    order: Ints
    """The rows of `boxes`, sorted by class, falling score, image and row."""
    image: Ints
    """The image of the box at each place."""
    class_start: Ints
    """The place at which each class begins, followed by the number of boxes."""
    pairs: Pairs
    """The pairs of a box and a label of its class that overlap enough to match."""
    contenders: Ints
    """The places of the boxes that have a pair. All other boxes are false positives at every IoU threshold."""
    first_pair: Ints
    """The position in `pairs` at which each contender's pairs begin."""
    masks: Masks | None
    """The masks from which the overlaps come, or None if they come from the boxes."""

    @property
    def classes(self) -> int:
        """The number of classes, including those with no labels."""
        return len(self.class_start) - 1


@kernel()
def _look_up(ids: Ints, known: Ints, numbers: Ints) -> int:
    """Fill in each id's position among the known ones. Return the first row that has none, or -1."""
    recent = np.zeros(1024, np.int64)
    for row, wanted in enumerate(ids):
        number = recent[wanted & 1023]
        if not len(known) or known[number] != wanted:
            number = np.searchsorted(known, wanted)
            if number == len(known) or known[number] != wanted:
                return row
            recent[wanted & 1023] = number
        numbers[row] = number
    return -1


def numbered(ids: Ints, known: Ints, what: str) -> Ints:
    """Return the position of each id among the sorted `known` ids. `what` names them in an error."""
    numbers = np.empty(len(ids), np.int64)
    if (row := _look_up(ids, known.copy(), numbers)) >= 0:
        raise InputError(f"box {row + 1}: the truth has no {what} with the id {ids[row]}. Use the ids of this dataset.")
    return numbers


@kernel()
def _contenders(order: Ints, paired_box: Ints) -> tuple[Ints, Ints]:
    after_first = np.zeros(len(order), np.uint32)
    for pair in range(len(paired_box) - 1, -1, -1):
        after_first[paired_box[pair]] = pair + 1
    places, first_pair = np.empty(len(paired_box) + 1, np.int64), np.empty(len(paired_box) + 1, np.int64)
    count = 0
    for place, row in enumerate(order):
        # Every box is written and only some are counted, because the processor would mispredict a branch here.
        places[count], first_pair[count] = place, np.int64(after_first[row]) - 1
        count += after_first[row] > 0
    return places[:count], first_pair[:count]


def _overlap_from_sizes(boxes: Floats, labels: Boxes) -> Floats:
    """Return the overlaps with the same rounding as pycocotools, which takes areas from widths and heights."""
    box, label = to_xywh(boxes), to_xywh(labels.xyxy)
    shared, area = intersection(from_xywh(box), from_xywh(label)), box[:, 2] * box[:, 3]
    return shared / np.where(labels.crowd, area, area + label[:, 2] * label[:, 3] - shared)


def _by_class_and_score(score: Floats, box_class: Ints, box_image: Ints) -> Ints:
    if (box_image[1:] >= box_image[:-1]).all():
        return order_by(box_class, -score[:, None])
    by_image = np.sort(box_image << 32 | np.arange(len(score))) & 0xFFFFFFFF
    return by_image[order_by(box_class[by_image], -score[by_image, None])]


def _exact_box_overlaps(pairs: Pairs, labels: Boxes, boxes: Boxes) -> Pairs:
    # Every IoU threshold is a multiple of 0.05. An overlap that lies on one is decided by rounding, so it is computed
    # again as pycocotools does.
    twentieths = pairs.overlap * 20
    if len(edge := np.flatnonzero((np.abs(twentieths - twentieths.round()) < 1e-7) & (twentieths < 19.5))):
        pairs.overlap[edge] = _overlap_from_sizes(boxes.xyxy[pairs.box[edge]], labels[pairs.label[edge]])
    if labels.unmapped.any():
        from yaop.geometry.regions import fraction_inside

        shaped = labels.unmapped[pairs.label]
        regions, region = np.unique(pairs.label[shaped], return_inverse=True)
        pairs.overlap[shaped] = fraction_inside(boxes.xyxy[pairs.box[shaped]], labels[regions].shapes[region])
        pairs = pairs.where(~shaped | (pairs.overlap >= LOOSEST_IOU))
    return pairs


def rank(labels: Boxes, boxes: Boxes, image_ids: Ints, category_ids: Ints, masks: Masks | None = None) -> Ranking:
    """Prepare boxes for matching. Both lists of ids are sorted, and hold every image and class that is scored.

    With `masks`, the overlaps are those of the masks.
    """
    label_image = numbered(labels.image_id, image_ids, "image")
    label_class = numbered(labels.category_id, category_ids, "class")
    box_image = numbered(boxes.image_id, image_ids, "image")
    box_class = numbered(boxes.category_id, category_ids, "class")
    order = _by_class_and_score(boxes.score, box_class, box_image)
    # Two masks can match even if the boxes around them overlap only a little.
    around_boxes, around_labels = (boxes.xyxy, labels.xyxy) if masks is None else (masks.boxes.xyxy, masks.labels.xyxy)
    least = LOOSEST_IOU if masks is None else 0.0
    pairs = overlapping_pairs(
        around_boxes, box_image, around_labels, label_image, labels.crowd, images=len(image_ids), least=least
    )
    if len(category_ids) > 1:
        pairs = pairs.where((box_class[pairs.box] == label_class[pairs.label]) | labels.unmapped[pairs.label])
    if masks is None:
        pairs = _exact_box_overlaps(pairs, labels, boxes)
    else:
        pairs = overlapping_masks(masks, pairs, labels.crowd, least=LOOSEST_IOU)
    return Ranking(
        labels,
        label_image,
        label_class,
        boxes,
        box_image,
        len(image_ids),
        order,
        box_image.take(order),
        group_starts(box_class, len(category_ids)),
        pairs,
        *_contenders(order, pairs.box),
        masks=masks,
    )
