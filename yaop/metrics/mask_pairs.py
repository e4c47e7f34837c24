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
def _first_run_after(edges: Edges, position: int) -> np.uint64:
    """Return where the first run that ends after a position starts, by a binary search."""
    low, high = 0, len(edges) // 2
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[2 * middle + 1] <= position else (low, middle)
    # With unsigned indices, numba does not test for negative ones.
    return np.uint64(2 * low)


@kernel(inline="always")
def _step(own: Edges, other: Edges, i: np.uint64, j: np.uint64) -> tuple[int, np.uint64, np.uint64]:
    """Return the pixels that two runs share, and move on from the run that ends first."""
    own_stop, other_stop = np.int64(own[i + np.uint64(1)]), np.int64(other[j + np.uint64(1)])
    shared = max(int(min(own_stop, other_stop) - np.int64(max(own[i], other[j]))), 0)
    return shared, i + np.uint64(2 * (own_stop <= other_stop)), j + np.uint64(2 * (other_stop <= own_stop))


@kernel()
def _shared_pixels(own: Edges, other: Edges) -> int:
    """Return the number of pixels that two masks share. Neither may be empty."""
    middle, end, other_end = np.uint64(len(own) // 4 * 2), np.uint64(len(own)), np.uint64(len(other))
    i, j = _first_run_after(own[:middle], other[0]), _first_run_after(other, own[0])
    late_i, late_j = middle, _first_run_after(other, own[middle])
    total = 0
    # Each step waits for the one before it, so walking both halves at once takes little longer than walking one.
    while (early := i < middle and j < other_end) | (late := late_i < end and late_j < other_end):
        if early:
            shared, i, j = _step(own, other, i, j)
            total += shared
        if late:
            shared, late_i, late_j = _step(own, other, late_i, late_j)
            total += shared
    return total


@kernel()
def _measure(boxes: MaskRuns, labels: MaskRuns, crowd: Bools, box_of: Ints, label_of: Ints, overlap: Floats) -> None:
    for pair in range(len(overlap)):
        box, label = box_of[pair], label_of[pair]
        own, other = (
            boxes.edges[boxes.first[box] : boxes.end[box]],
            labels.edges[labels.first[label] : labels.end[label]],
        )
        shared = _shared_pixels(own, other)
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
