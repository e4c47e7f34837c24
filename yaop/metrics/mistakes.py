"""Sorting false positives by their cause, as TIDE does (Bolya et al., 2020)."""

from dataclasses import dataclass

import numpy as np

from yaop.arrays import Bools, Floats, Ints
from yaop.metrics.box_pairs import Pairs, overlapping_pairs
from yaop.metrics.mask_pairs import Masks, overlapping_masks
from yaop.metrics.ranking import Ranking
from yaop.metrics.verdicts import IOUS, Verdicts

KINDS = ("localisation", "duplicate", "wrong_class", "background")
NEAR_IOU = 0.1
"""A box whose IoU with a label is below this is unrelated to it. The value is TIDE's."""


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The false alarms and the misses at one confidence threshold."""

    place: Ints
    """The position of each false positive in the verdicts."""
    kind: Ints
    """The kind of each false positive, as a position in `KINDS`."""
    decoy: Ints
    """The decoy that each false positive overlaps more than any label, or -1."""
    missed: Ints
    """The rows of the labels that were not found."""

    def by_kind(self) -> dict[str, int]:
        """Count the false positives of each kind, and the misses."""
        tally = np.bincount(self.kind, minlength=len(KINDS)).tolist()
        return dict(zip(KINDS, tally, strict=True)) | {"missed": len(self.missed)}


def _best_overlap(pairs: Pairs, chosen: Bools | slice, boxes: int) -> Floats:
    best = np.zeros(boxes)
    np.maximum.at(best, pairs.box[chosen], pairs.overlap[chosen])
    return best


def find_mistakes(
    ranking: Ranking, verdicts: Verdicts, min_score: float, decoys: Floats, decoy_image: Ints
) -> Mistakes:
    """Sort the errors. A decoy is the box of something that is known to be no landslide, such as a rejected site."""
    place = np.flatnonzero(verdicts.false_alarms(min_score))
    boxes = ranking.boxes.xyxy.take(verdicts.row[place], axis=0)

    def near(own: Floats, labels: Floats, label_image: Ints, least: float = NEAR_IOU) -> Pairs:
        plain = np.zeros(len(labels), bool)
        return overlapping_pairs(
            own, verdicts.image[place], labels, label_image, plain, images=ranking.images, least=least
        )

    counting = ~ranking.labels.crowd
    pairs = near(boxes, ranking.labels.xyxy[counting], ranking.label_image[counting])
    # A decoy may have only a box, so it is compared with the labels by their boxes even when outlines are scored.
    nearest_label = _best_overlap(pairs, slice(None), len(place))
    if ranking.masks is not None:
        masks = Masks(ranking.masks.labels.where(counting), ranking.masks.boxes.where(verdicts.row[place]))
        touching = near(masks.boxes.xyxy, masks.labels.xyxy, ranking.label_image[counting], 0.0)
        pairs = overlapping_masks(masks, touching, ranking.labels.crowd[counting], least=NEAR_IOU)
    alike = verdicts.category[place[pairs.box]] == ranking.label_class[counting][pairs.label]
    own, other = _best_overlap(pairs, alike, len(place)), _best_overlap(pairs, ~alike, len(place))
    tests = {
        "duplicate": own >= IOUS[0],
        "wrong_class": other > own,
        "localisation": own > 0,
    }
    kind = np.select(list(tests.values()), list(map(KINDS.index, tests)), KINDS.index("background"))

    decoy, pairs = np.full(len(place), -1), near(boxes, decoys, decoy_image)
    closest = pairs.overlap == _best_overlap(pairs, slice(None), len(place))[pairs.box]
    closest &= pairs.overlap > nearest_label[pairs.box]
    decoy[pairs.box[closest]] = pairs.label[closest]

    counting[verdicts.label[verdicts.found(min_score)]] = False
    return Mistakes(place, kind, decoy, np.flatnonzero(counting))
