"""Reading which images of a source somebody worked on, when the source is an export of unlabelled images."""

from dataclasses import replace

import numpy as np

from yaop.formats.labels.labelset import NOTHING_HERE, LabelSet
from yaop.records.class_names import class_key


def _take_marks(found: LabelSet) -> None:
    """Confirm the images that have a box of the class `NOTHING_HERE`, and remove that class with its boxes."""
    is_mark = np.array([class_key(name).replace(" ", "-").replace("_", "-") == NOTHING_HERE for name in found.classes])
    if not is_mark.any():
        return
    marks = is_mark[found.boxes.category_id]
    for index in found.boxes.image_id[marks].tolist():
        found.entries[index].confirmed = True
    found.boxes = replace(found.boxes, category_id=(np.cumsum(~is_mark) - 1)[found.boxes.category_id])[~marks]
    found.difficult = found.difficult[~marks]
    found.classes = {name: id for (name, id), mark in zip(found.classes.items(), is_mark, strict=True) if not mark}


def settle_reviewed(found: LabelSet, *, confirm_empty: bool = False) -> None:
    """Leave unreviewed the images that were exported unlabelled, and that nobody has labelled or confirmed since.

    Afterwards `confirmed` is true for each entry that shows a person's work.
    """
    _take_marks(found)
    labelled = np.bincount(found.boxes.image_id, minlength=len(found.entries)) > 0
    for entry, has_labels in zip(found.entries, labelled.tolist(), strict=True):
        entry.confirmed |= has_labels or confirm_empty
        entry.reviewed = entry.confirmed or (entry.reviewed and not entry.sent_unlabelled)
