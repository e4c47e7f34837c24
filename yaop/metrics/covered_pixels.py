"""Counting the pixels that each prediction adds to the union of those with a higher score."""

import numpy as np
from numpy.typing import NDArray

from yaop.arrays import Bools, Ints
from yaop.geometry.mask_runs import MaskRuns, in_parts
from yaop.geometry.ordering import group_starts, order_by
from yaop.kernels import kernel
from yaop.metrics.area_figures import AreaGains
from yaop.metrics.ranking import Ranking

_Canvas = NDArray[np.int64]
"""One bit for each pixel of an image."""


@kernel(inline="always")
def _count_bits(word: int) -> int:
    """Return how many bits are set. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - 1
        count += 1
    return count


@kernel()
def _paint(canvas: _Canvas, other: _Canvas, masks: MaskRuns, row: int) -> tuple[int, int]:
    """Paint one mask. Return how many of the newly painted pixels are set in `other`, and how many are not."""
    inside = new = 0
    edges = masks.edges[masks.first[row] : masks.end[row]]
    for run in range(len(edges) // 2):
        start, stop = int(np.int64(edges[2 * run])), int(np.int64(edges[2 * run + 1]))
        bits, word, last = -1 << (start & 63), np.uint64(start >> 6), np.uint64(stop >> 6)
        while word <= last:
            fresh = bits & ~canvas[word] & (~(-1 << (stop & 63)) if word == last else -1)
            canvas[word] |= fresh
            inside += _count_bits(fresh & other[word])
            new += _count_bits(fresh)
            bits, word = -1, word + np.uint64(1)
    return inside, new - inside


@kernel()
def _count(
    labels: MaskRuns, crowd: Bools, label_start: Ints, boxes: MaskRuns, box_start: Ints, gains: Ints, true_px: Ints
) -> None:
    """Fill in `gains` and `true_px`. Masks come by image: ignored regions before labels, boxes by falling score."""
    for image in range(len(true_px)):
        own_labels, own_boxes = (
            range(label_start[image], label_start[image + 1]),
            range(box_start[image], box_start[image + 1]),
        )
        reach = 0
        for masks, rows in ((labels, own_labels), (boxes, own_boxes)):
            for row in rows:
                if masks.end[row] > masks.first[row]:
                    reach = max(reach, masks.edges[masks.end[row] - 1])
        taken, true = np.zeros(reach // 64 + 1, np.int64), np.zeros(reach // 64 + 1, np.int64)
        for row in own_labels:
            if crowd[row]:
                _paint(taken, true, labels, row)
            else:
                true_px[image] += _paint(true, taken, labels, row)[1]
        for row in own_boxes:
            gains[row, 0], gains[row, 1] = _paint(taken, true, boxes, row)


def area_gains(ranking: Ranking) -> AreaGains:
    """Return the true and false pixels that each prediction adds, whatever its class."""
    assert ranking.masks is not None
    crowd, images = ranking.labels.crowd, ranking.images
    label_order = np.argsort(2 * ranking.label_image + ~crowd)
    box_order = order_by(ranking.box_image, -ranking.boxes.score[:, None])
    labels, boxes, crowd = (
        ranking.masks.labels.where(label_order),
        ranking.masks.boxes.where(box_order),
        crowd[label_order],
    )
    label_start, box_start = group_starts(ranking.label_image, images), group_starts(ranking.box_image, images)
    gains, true_px = np.zeros((len(box_order), 2), np.int64), np.zeros(images, np.int64)
    in_parts(
        lambda own: _count(labels, crowd, label_start[own.start :], boxes, box_start[own.start :], gains, true_px[own]),
        np.diff(np.r_[0, np.cumsum(boxes.end - boxes.first)][box_start]),
    )
    by_score = np.argsort(-ranking.boxes.score[box_order])
    rows = box_order[by_score]
    return AreaGains(
        ranking.boxes.score[rows], ranking.box_image[rows], gains[by_score, 0], gains[by_score, 1], true_px
    )
