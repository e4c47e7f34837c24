"""Precision, recall, F1 and uninterpolated AP of matched boxes, and the threshold with the best F1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yaop.arrays import Bools, Floats, Ints
from yaop.kernels import kernel
from yaop.metrics.verdicts import IOUS, Verdicts

Figure = TypeVar("Figure")


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """Return `part / whole`, or 0 where both are 0."""
    return np.asarray(np.divide(part, np.where(np.equal(whole, 0), 1, whole)))


def fractions(tp: Floats, fp: Floats, fn: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Return the numerator and denominator of precision, recall, F1 and the false alarm rate."""
    return {
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "false_alarm": (fp, tp + fp),
    }


def rates(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> dict[str, Floats]:
    """Return precision, recall, F1 and the false alarm rate, for counts of any shape."""
    return {name: ratio(*fraction) for name, fraction in fractions(*np.array([tp, fp, fn], np.float64)).items()}


@dataclass(frozen=True)
class Counts:
    """The outcome at IoU 0.5 and one confidence threshold, pooled over the classes."""

    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    false_alarm: float

    @staticmethod
    def of(tp: int, fp: int, fn: int) -> "Counts":
        """Return these counts together with their rates."""
        return Counts(tp, fp, fn, **{name: float(rate) for name, rate in rates(tp, fp, fn).items()})


def counts(verdicts: Verdicts, min_score: float) -> Counts:
    """Count the true positives, false positives and misses at a confidence threshold."""
    tp = int(np.count_nonzero(verdicts.found(min_score)))
    return Counts.of(tp, int(np.count_nonzero(verdicts.false_alarms(min_score))), int(verdicts.truths.sum()) - tp)


@kernel()
def _precision_sums(
    curve: Ints, score: Floats, hit: NDArray[np.int16], ignored: NDArray[np.int16], lane: int, curves: int
) -> Floats:
    """Return, for each curve, the sum of the precisions at its hits. Boxes with equal scores are counted together."""
    total, latest = np.zeros(curves), np.zeros(curves)
    seen, hits, waiting = np.zeros(curves, np.int64), np.zeros(curves, np.int64), np.zeros(curves, np.int64)
    for place, own in enumerate(curve):
        if waiting[own] and score[place] != latest[own]:
            total[own] += waiting[own] * hits[own] / seen[own]
            waiting[own] = 0
        latest[own] = score[place]
        seen[own] += ~ignored[place] >> lane & 1
        hits[own] += hit[place] >> lane & 1
        waiting[own] += hit[place] >> lane & 1
    for own in range(curves):
        total[own] += waiting[own] * hits[own] / max(seen[own], 1)
    return total


def average_precisions(verdicts: Verdicts, lane: int, part: Ints | None, truths: Ints) -> Floats:
    """Return AP at `IOUS[lane]` for each part of the boxes, as the mean over the classes that have labels in that part.

    `part` gives the number of each box's part, such as its kind of view, or is None for one part. `truths` counts the
    labels by part and class.
    """
    curve = verdicts.category if part is None else verdicts.category + part * truths.shape[1]
    sums = _precision_sums(curve, verdicts.score, verdicts.hit, verdicts.ignored, lane, truths.size)
    return ratio(ratio(sums.reshape(truths.shape), truths).sum(axis=1), np.count_nonzero(truths, axis=1))


def ap_by_iou(verdicts: Verdicts) -> dict[str, float]:
    """Return AP at IoU 0.5, 0.7 and 0.9, and their mean."""
    at = {
        str(iou): average_precisions(verdicts, lane, None, verdicts.truths[None]).item()
        for lane, iou in enumerate(IOUS)
    }
    return at | {"mean": sum(at.values()) / len(at)}


def headline(
    rated: Mapping[str, Figure],
    ap: Mapping[str, Figure],
    coco: Mapping[str, Figure],
    area: Mapping[str, Figure] | None = None,
) -> dict[str, Figure]:
    """Return the figures that get intervals and paired tests, in one flat dict. Only outlines have `area`."""
    return {
        **{f"area_{name}": figure for name, figure in (area or {}).items()},
        **{name: rated[name] for name in ("precision", "recall", "f1", "false_alarm")},
        **{f"ap@{iou}": ap[str(iou)] for iou in IOUS},
        "ap_mean": ap["mean"],
        **{f"coco_{name}": coco[name] for name in ("ap", "ap50", "ap75")},
    }


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision, recall and F1 over all classes, at each distinct confidence, in falling order."""

    score: Floats
    precision: Floats
    recall: Floats
    f1: Floats


def curve(verdicts: Verdicts, lane: int = 0) -> Curve:
    """Return precision, recall and F1 at `IOUS[lane]` for every confidence threshold."""
    counted = np.flatnonzero(verdicts.ignored >> lane & 1 == 0)
    counted = counted[np.argsort(-verdicts.score[counted], kind="stable")]
    score = verdicts.score[counted]
    ends = np.flatnonzero(np.diff(score, append=-np.inf))
    tp = np.cumsum(verdicts.hit[counted] >> lane & 1, dtype=np.int64)[ends]
    at = rates(tp, ends + 1 - tp, int(verdicts.truths.sum()) - tp)
    return Curve(score[ends], at["precision"], at["recall"], at["f1"])


def best_f1_threshold(scores: Floats, hits: Bools | Ints, false_alarms: Bools | Ints, truths: int) -> float | None:
    """Return the confidence threshold with the best F1, or None if nothing is a hit. The scores must be falling.

    The threshold lies midway between the last detection that it keeps and the first that it drops, which suits new
    images better than either end. It has as few digits as that allows. Hits and false alarms may be counts of pixels.
    """
    ends = np.flatnonzero(np.diff(scores, append=-np.inf))
    tp, fp = (np.cumsum(flags, dtype=np.float64)[ends] for flags in (hits, false_alarms))
    f1 = rates(tp, fp, truths - tp)["f1"]
    if not f1.any():
        return None
    best = int(ends[f1.argmax()])
    kept = float(scores[best])
    dropped = float(scores[best + 1]) if best + 1 < len(scores) else min(kept, 0.0)
    midway = (kept + dropped) / 2
    return next((short for digits in range(3, 16) if dropped < (short := round(midway, digits)) <= kept), kept)


def best_min_score(verdicts: Verdicts) -> float | None:
    """Return `best_f1_threshold` for matched boxes, at IoU 0.5."""
    counted = np.flatnonzero(verdicts.ignored & 1 == 0)
    counted = counted[np.argsort(-verdicts.score[counted], kind="stable")]
    hits = verdicts.label[counted] >= 0
    return best_f1_threshold(verdicts.score[counted], hits, ~hits, int(verdicts.truths.sum()))
