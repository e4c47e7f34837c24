"""Deciding which of an image's incoming labels are objects that the dataset already has, by their boxes."""

from dataclasses import dataclass, field

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.formats.labels.outgoing import corners
from yaop.geometry.box_math import iou
from yaop.records.rows import Label

SAME_OBJECT_IOU = 0.5
"""Two boxes of one class mark the same object from this IoU, which is the usual threshold for a match."""
SAME_BOX_PX = 0.01
"""A box whose corners differ by no more than this has only been rounded, and has not moved."""
_NEIGHBOURS = 16
"""A box is compared with this many of the nearest boxes, so that time and memory grow linearly on a crowded image."""


@dataclass
class LabelPairs:
    """The labels of one image while they are being paired. `old` is the dataset's, and `new` the source's."""

    old: dict[int, Label]
    new: dict[int, Label]
    """These two hold the labels that have no partner so far, under their ids."""
    pairs: list[tuple[Label, Label]] = field(default_factory=list)
    same_outline: set[int] = field(default_factory=set)
    """The ids of the old labels whose outline came back unedited."""

    def add(self, old: Label, new: Label, *, same_outline: bool = False) -> None:
        """Record that two labels are the same object."""
        self.old.pop(old.id, None)
        self.new.pop(new.id, None)
        self.pairs.append((old, new))
        if same_outline:
            self.same_outline.add(old.id)


def corner_array(labels: list[Label]) -> Floats:
    """Return the boxes of some labels as an N by 4 array."""
    return np.array(list(map(corners, labels)), float).reshape(-1, 4)


def _likely_pairs(mine: Floats, theirs: Floats) -> tuple[Ints, Ints]:
    """Return rows of `theirs` and rows of `mine` that may be the same object, the pair with the highest IoU first."""
    candidates = np.tile(np.arange(min(len(mine), _NEIGHBOURS)), (len(theirs), 1))
    if len(mine) > _NEIGHBOURS:
        from scipy.spatial import KDTree

        distinct, rows = np.unique(mine, axis=0, return_index=True)
        nearest = KDTree(distinct).query(theirs, k=range(1, min(len(distinct), _NEIGHBOURS) + 1), p=1)[1]
        # In a pile of boxes all have the same nearest ones, so each also gets the box of the same rank by position.
        same_rank = np.lexsort(mine.T)[np.argsort(np.lexsort(theirs.T)) % len(mine)]
        candidates = np.column_stack([rows[nearest], same_rank])
    near = mine[candidates]
    # A box with no area has an IoU of 0 even with its own copy, so equal corners count too.
    overlap = iou(theirs[:, None], near) + (np.abs(theirs[:, None] - near).max(axis=2) <= SAME_BOX_PX)
    rows, columns = np.nonzero(overlap >= SAME_OBJECT_IOU)
    order = np.argsort(-overlap[rows, columns], kind="stable")
    return rows[order], candidates[rows, columns][order]


def pair_equal_outlines(labels: LabelPairs) -> None:
    """Pair the labels whose outlines have the same bytes, which needs no parsing."""
    stored: dict[tuple[int, bytes | None], list[Label]] = {}
    for old in reversed(labels.old.values()):
        if old.outline and not old.outline_state:
            stored.setdefault((old.category_id, old.outline), []).append(old)
    for new in list(labels.new.values()) if stored else ():
        if equal := stored.get((new.category_id, new.outline)):
            labels.add(equal.pop(), new, same_outline=True)


def pair_by_boxes(labels: LabelPairs) -> None:
    """Pair the remaining labels by id, and then by the highest IoU."""
    for label_id in [label_id for label_id in labels.new if label_id in labels.old]:
        labels.add(labels.old[label_id], labels.new[label_id])
    for category in sorted({label.category_id for label in labels.new.values()}):
        # The search is repeated while it pairs boxes, since others may have taken all the neighbours of a box.
        before = -1
        while before < len(labels.pairs):
            before = len(labels.pairs)
            mine = [label for label in labels.old.values() if label.category_id == category]
            theirs = [label for label in labels.new.values() if label.category_id == category]
            if mine and theirs:
                rows, columns = _likely_pairs(corner_array(mine), corner_array(theirs))
                for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
                    if theirs[row].id in labels.new and mine[column].id in labels.old:
                        labels.add(mine[column], theirs[row])
