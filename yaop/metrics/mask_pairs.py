"""Finding which masks overlap which labels' masks in the same image."""

from typing import NamedTuple

import numpy as np

from yaop.arrays import Bools, Floats, Ints
from yaop.geometry.mask_runs import MaskRuns, in_parts
from yaop.geometry.run_coding import Edges
from yaop.kernels import kernel
from yaop.metrics.box_pairs import Pairs


class Masks(NamedTuple):
    """The masks of the labels and of the predictions, in the order of their rows."""

    labels: MaskRuns
    boxes: MaskRuns


@kernel(inline="always")
def _first_run_after(edges: Edges, first: int, end: int, position: int) -> int:
    """Return where the first run that ends after a position starts, by a binary search."""
    low, high = 0, (end - first) // 2
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[first + 2 * middle + 1] <= position else (low, middle)
    return first + 2 * low


@kernel()
def _measure(boxes: MaskRuns, labels: MaskRuns, crowd: Bools, box_of: Ints, label_of: Ints, overlap: Floats) -> None:
    own, other = boxes.edges, labels.edges
    for pair in range(len(overlap)):
        box, label = box_of[pair], label_of[pair]
        start = max(own[boxes.first[box]], other[labels.first[label]])
        # With unsigned indices, numba does not test for negative ones.
        i, own_end = np.uint64(_first_run_after(own, boxes.first[box], boxes.end[box], start)), boxes.end[box]
        j, other_end = (
            np.uint64(_first_run_after(other, labels.first[label], labels.end[label], start)),
            labels.end[label],
        )
        shared = np.int64(0)
        while i < np.uint64(own_end) and j < np.uint64(other_end):
            own_stop, other_stop = np.int64(own[i + np.uint64(1)]), np.int64(other[j + np.uint64(1)])
            shared += max(min(own_stop, other_stop) - np.int64(max(own[i], other[j])), 0)
            i += np.uint64(2 * (own_stop <= other_stop))
            j += np.uint64(2 * (other_stop <= own_stop))
        overlap[pair] = shared / (boxes.area[box] + (0 if crowd[label] else labels.area[label] - shared))


@kernel()
def _highest_overlaps(boxes: MaskRuns, labels: MaskRuns, crowd: Bools, box_of: Ints, label_of: Ints) -> Floats:
    """Return the overlap that each pair cannot exceed, given its masks' areas and the boxes around them."""
    highest = np.empty(len(box_of))
    for pair in range(len(box_of)):
        box, label = box_of[pair], label_of[pair]
        width = min(boxes.xyxy[box, 2], labels.xyxy[label, 2]) - max(boxes.xyxy[box, 0], labels.xyxy[label, 0])
        height = min(boxes.xyxy[box, 3], labels.xyxy[label, 3]) - max(boxes.xyxy[box, 1], labels.xyxy[label, 1])
        shared = min(width * height, boxes.area[box], labels.area[label])
        highest[pair] = shared / (boxes.area[box] + (0 if crowd[label] else labels.area[label] - shared))
    return highest


def overlapping_masks(masks: Masks, touching: Pairs, crowd: Bools, *, least: float) -> Pairs:
    """Return the pairs whose masks overlap by `least` or more, from those whose masks' boxes overlap at all."""
    highest = _highest_overlaps(masks.boxes, masks.labels, crowd, touching.box, touching.label)
    box, label, overlap = pairs = touching.where(highest >= least)
    in_parts(
        lambda rows: _measure(masks.boxes, masks.labels, crowd, box[rows], label[rows], overlap[rows]),
        (masks.boxes.end - masks.boxes.first)[box],
    )
    return pairs.where(overlap >= least)
