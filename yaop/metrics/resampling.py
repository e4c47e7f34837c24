"""Recomputing the headline figures with new weights for the units, without matching any box again.

A unit is an image, a site or a group of overlapping images. Its boxes and labels are resampled together.
"""

from functools import cached_property

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.metrics.area_figures import AreaFigures, AreaGains, area_fractions, area_rates
from yaop.metrics.coco_figures import STEPS, CocoResult
from yaop.metrics.precision_recall import ap_by_iou, counts, fractions, headline, rates
from yaop.metrics.ranking import Ranking
from yaop.metrics.verdicts import IOUS, Verdicts
from yaop.metrics.weighted_ap import Ranked, Weights, precision_sums, weighted_totals

Draws = dict[str, Floats]
"""The value of each headline figure under every weighting."""


def _under_coco_rules(ranking: Ranking, coco: CocoResult, unit: Ints, score: Floats) -> Ranked:
    hit, ignored = np.zeros((2, len(unit)), np.int16)
    every_step = (1 << STEPS) - 1
    hit[ranking.contenders] = coco.matches.hit & every_step
    ignored[ranking.contenders] = coco.matches.ignored & every_step
    if len(coco.beyond_cap):
        kept = np.delete(np.arange(len(unit)), coco.beyond_cap)
        unit, score, hit, ignored = unit[kept], score[kept], hit[kept], ignored[kept]
    class_start = ranking.class_start - np.searchsorted(coco.beyond_cap, ranking.class_start)
    return Ranked(class_start, unit, score, hit, ignored, STEPS, True)


def _weighted_areas(areas: Floats, weights: Weights) -> Floats:
    """Return the weighted sum of each row of areas by unit. Unlike `@`, this makes no copy of the weights as floats."""
    return np.asarray(np.einsum("au,ud->ad", areas, weights[: areas.shape[1]]))


def resampled_areas(areas: Floats, weights: Weights, right: Floats | float, wrong: Floats | float) -> list[Floats]:
    """Return the areas found, falsely predicted and missed, with an imaginary unit as in `Resampler.figures`."""
    # A few large landslides hold most of the area. With an imaginary unit of merely average area, the intervals were
    # too narrow in simulation, so it is as large as the unit that the average true pixel lies in.
    true_px = areas[0] + areas[2]
    unit_px = true_px @ true_px / max(true_px.sum(), 1)
    tp, fp, fn = _weighted_areas(areas, weights)
    return [tp + right * unit_px, fp + wrong * unit_px, fn + wrong * unit_px]


class Resampler:
    """One detector's matches, with the unit that each belongs to. Only outlines have `gains`."""

    def __init__(
        self,
        ranking: Ranking,
        verdicts: Verdicts,
        coco: CocoResult,
        min_score: float,
        image_unit: Ints,
        gains: AreaGains | None = None,
    ) -> None:
        self._verdicts, self._coco_figures, self._min_score = verdicts, coco.figures, min_score
        unit, counting = image_unit.take(verdicts.image), ~ranking.labels.crowd
        self._labels = ranking.label_class[counting], image_unit[ranking.label_image[counting]]
        self._labels_per_unit = max(counting.sum() / max(len(np.unique(self._labels[1])), 1), 1.0)
        self._plain = Ranked(
            ranking.class_start, unit, verdicts.score, verdicts.hit, verdicts.ignored, len(IOUS), False
        )
        self._coco = _under_coco_rules(ranking, coco, unit, verdicts.score)
        wrong = verdicts.false_alarms(min_score)
        confident = np.flatnonzero(wrong | verdicts.found(min_score))
        self._confident = wrong[confident].astype(np.int64), unit[confident]
        self._areas: Floats | None = None
        if gains is not None:
            self._areas = np.array([np.bincount(image_unit, row) for row in gains.by_image(min_score)], np.float64)

    @property
    def classes(self) -> int:
        """The number of classes that have labels, over which AP is averaged."""
        return int(np.count_nonzero(self._verdicts.truths))

    @cached_property
    def exact(self) -> dict[str, float]:
        """The figures as they were measured, with every unit weighted equally."""
        rated = vars(counts(self._verdicts, self._min_score))
        area = None if self._areas is None else vars(AreaFigures.of(*self._areas.sum(axis=1)))
        return headline(rated, ap_by_iou(self._verdicts), self._coco_figures, area)

    def _counts(self, weights: Weights) -> tuple[Floats, Floats, Floats]:
        """Return the true positives, false positives and misses for each column of weights."""
        tp, fp = weighted_totals(*self._confident, 2, weights).astype(np.float64)
        return tp, fp, weighted_totals(np.zeros_like(self._labels[0]), self._labels[1], 1, weights)[0] - tp

    def fractions(self, weights: Weights) -> dict[str, tuple[Floats, Floats]]:
        """Return the numerator and denominator of each figure that is a ratio of sums, for each column of weights."""
        of_area = {} if self._areas is None else area_fractions(*_weighted_areas(self._areas, weights))
        return fractions(*self._counts(weights)) | {f"area_{name}": parts for name, parts in of_area.items()}

    def figures(self, weights: Weights, right: Floats | float = 0.0, wrong: Floats | float = 0.0) -> Draws:
        """Return the figures for each column of weights. COCO's AP is taken as an area here, not as a sum over 101
        points.

        `right` is the weight of an imaginary unit of average size whose labels are all found with the highest scores.
        `wrong` is the weight of one whose labels are all missed, and which has as many false positives.
        """
        draws, present = weights.shape[1], np.flatnonzero(self._verdicts.truths).tolist()
        area = None
        if self._areas is not None:
            area = area_rates(*resampled_areas(self._areas, weights, right, wrong))
        right, wrong = right * self._labels_per_unit, wrong * self._labels_per_unit
        truths = weighted_totals(*self._labels, len(self._verdicts.truths), weights)
        plain, coco = np.zeros((len(IOUS), draws)), np.zeros((STEPS, draws))
        # The classes share the imaginary unit equally, so it affects the rare classes most, as a real unit might.
        lead = np.full(draws, right / max(len(present), 1), np.float32)
        for category in present:
            share = 1 / np.maximum(len(present) * truths[category].astype(np.float64) + right + wrong, 1)
            plain += precision_sums(self._plain, category, weights, lead) * share
            coco += precision_sums(self._coco, category, weights, lead) * share
        tp, fp, fn = self._counts(weights)
        return headline(
            rates(tp + right, fp + wrong, fn + wrong),
            {**dict(zip(map(str, IOUS), plain, strict=True)), "mean": plain.mean(axis=0)},
            {"ap": coco.mean(axis=0), "ap50": coco[0], "ap75": coco[5]},
            area,
        )
