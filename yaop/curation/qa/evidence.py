"""The odds, in a detector's light, that a label is spurious or misplaced, or that a box lacks its label.

Every prediction counts, however faint, by the chance that such a prediction is right. So no threshold decides anything,
and a timid detector serves as well as a bold one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from yaop.arrays import Floats, Ints, Mask
from yaop.geometry.boxes import covered
from yaop.records.boxes import Boxes
from yaop.scoring.pairs import Pairs


@dataclass(frozen=True)
class Weights:
    """Set on corrupted copies of the validation labels of dynahead; see benchmarks/label_errors.py."""

    sharpness: float = 3.0
    unseen: float = 0.02
    spurious: float = 0.01
    misplaced: float = 0.1
    missing: float = 0.1


@dataclass(frozen=True, eq=False)
class Odds:
    """Three arrays over the labels, then one over the predictions."""

    spurious: Floats
    misplaced: Floats
    rival: Ints
    """The prediction that a misplaced label should have been, or -1."""
    missing: Floats


def _most(owners: Ints, values: Floats, count: int) -> Floats:
    most = np.zeros(count)
    np.maximum.at(most, owners, values)
    return most


def _leaders(owners: Ints, values: Floats) -> Ints:
    """For each owner, the index of its largest value."""
    order = np.lexsort((-values, owners))
    return order[np.unique(owners[order], return_index=True)[1]]


def calibrated(scores: Floats, right: Mask) -> Floats:
    """Confidences as chances of being right, by Platt's scaling. With few labels they stay near what they were."""
    logits = logit(np.clip(scores, 1e-4, 1 - 1e-4))

    def loss(line: Floats) -> tuple[float, Floats]:
        fitted, drift = line[0] * logits + line[1], line - np.array([1, 0])
        errors = expit(fitted) - right
        value = np.logaddexp(0, fitted).sum() - fitted[right].sum() + drift @ drift
        return float(value), np.array([errors @ logits, errors.sum()]) + 2 * drift

    slope, shift = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=[(0.2, 10), (-20, 20)]).x
    return np.asarray(expit(slope * logits + shift))


def odds_of(labels: Boxes, predicted: Boxes, pairs: Pairs, bare_share: float, weights: Weights) -> Odds:
    """`pairs` are the predictions and labels that touch. `bare_share` of the images have no label at all."""
    box, label, overlap = pairs
    alike = predicted.category_id[box] == labels.category_id[label]
    hits = np.flatnonzero(alike & (overlap >= 0.5))
    right = np.zeros(len(predicted), bool)
    right[box[hits[_leaders(label[hits], predicted.score[box[hits]])]]] = True
    chance = calibrated(predicted.score, right)

    support = _most(label, chance[box] * alike * overlap**weights.sharpness, len(labels)) + weights.unseen
    explained = _most(box, overlap * alike, len(predicted))
    claim = chance[box] * (1 - explained[box]) * np.minimum(overlap / 0.2, 1)
    rival, best = np.full(len(labels), -1), _leaders(label, claim)
    rival[label[best]] = box[best]

    inside = np.maximum(
        covered(predicted.xyxy[box], labels.xyxy[label]), covered(labels.xyxy[label], predicted.xyxy[box])
    )
    alone = 1 - np.minimum(2 * _most(box, inside, len(predicted)), 1)
    bare = np.where(np.isin(predicted.image_id, labels.image_id), 1, 1 / max(bare_share, 0.03))
    return Odds(
        spurious=weights.spurious / support,
        misplaced=weights.misplaced * _most(label, claim, len(labels)) / support,
        rival=rival,
        missing=weights.missing * bare * alone * chance / (1.02 - chance),
    )
