"""Notice submissions that have the same name, or nearly the same boxes."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from yaop.formats.predictions.checks import entries_of
from yaop.formats.predictions.predicted_outlines import measured_masks
from yaop.records.boxes import Boxes

_COPIED_FRACTION = 0.9
"""Two submissions have the same boxes if at least this fraction of the boxes of one are also in the other."""


def same_name(folder: Path, model: str, others: Mapping[Path, str]) -> Path | None:
    """Return the submission among `others` whose model or folder has the same name, apart from capitals."""
    taken = (
        other
        for other, name in others.items()
        if name.casefold() == model.casefold() or other.name.casefold() == folder.name.casefold()
    )
    return next(taken, None)


def _box_keys(boxes: Boxes) -> NDArray[np.uint64]:
    """Return a hash of each distinct box. Whole pixels are used, so that a copy with fewer digits is still found.

    On a board of outlines only the masks are scored, so the bounds and the area of each mask stand for its box.
    """
    measures = boxes.xyxy
    if boxes.outline is not None:
        measures = np.column_stack(measured_masks(boxes.outline, entries_of("predictions")))
    keys = np.zeros(len(boxes), np.uint64)
    for column in (boxes.image_id, boxes.category_id, *measures.round().T):
        keys = keys * np.uint64(1_000_003) + column.astype(np.int64).view(np.uint64)
    return np.unique(keys)


def same_boxes(submissions: Mapping[Path, Boxes]) -> Iterator[tuple[Path, Path]]:
    """Yield each pair of which one could be a copy of the other, in any order and with any confidences."""
    keys = {folder: _box_keys(boxes) for folder, boxes in submissions.items() if len(boxes)}
    for one, other in combinations(keys, 2):
        shared = len(np.intersect1d(keys[one], keys[other], assume_unique=True))
        if shared >= _COPIED_FRACTION * min(len(keys[one]), len(keys[other])):
            yield one, other
