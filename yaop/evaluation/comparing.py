"""The `compare` command, which tests whether one detector is better than another on the same images."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations

from yaop.arrays import Ints
from yaop.dataset.truth_selection import Unverified
from yaop.evaluation.fair_images import scorable, unseen_part
from yaop.evaluation.inputs import ReadOptions, TruthSource, load_inputs
from yaop.evaluation.judgement import Judgement, threshold_of
from yaop.evaluation.prediction_sources import PredictionsSource
from yaop.evaluation.resampling_units import resampling_units
from yaop.evaluation.score import score_truth
from yaop.evaluation.score_results import Comparison
from yaop.formats.labels.class_lists import Classes
from yaop.metrics.paired import Difference, Shares, paired_difference, shares
from yaop.records.boxes import Predictions
from yaop.records.outline_column import Shapes
from yaop.records.predicted_images import in_common
from yaop.records.truth import Truth

Differences = dict[str, Difference]
"""For each key of `Scores.headline`, the first detector's figure minus the second's."""


def _shares(
    truth: Truth, predictions: Predictions, image_unit: Ints, units: int, seed: int, shapes: Shapes
) -> dict[str, Shares]:
    judgement = Judgement(truth, predictions.boxes.on(truth.images), shapes)
    return shares(judgement.resampler(threshold_of(predictions), image_unit), units, seed)


def _paired_tests(first: dict[str, Shares], second: dict[str, Shares], seed: int) -> Differences:
    return {name: paired_difference(first[name], second[name], seed) for name in first}


def differences(
    truth: Truth,
    first: Predictions,
    second: Predictions,
    *,
    second_truth: Truth | None = None,
    seed: int = 0,
    shapes: Shapes = "boxes",
) -> Differences:
    """Run the paired test, with each detector at its own threshold. Boxes on other images are ignored.

    With `second_truth`, the second detector ran on other views of the same sites, and the pairing is by site.
    """
    units = resampling_units(truth) if second_truth is None else resampling_units(truth, second_truth)
    other = second_truth or truth
    return _paired_tests(
        _shares(truth, first, units.of_image[: len(truth.images)], units.count, seed, shapes),
        _shares(other, second, units.of_image[-len(other.images) :], units.count, seed, shapes),
        seed,
    )


def all_differences(
    truth: Truth, detectors: Sequence[Predictions], *, seed: int = 0, shapes: Shapes = "boxes"
) -> dict[tuple[int, int], Differences]:
    """Run the paired test for every ordered pair of detectors. Each detector's boxes are matched only once."""
    units = resampling_units(truth)
    values = [_shares(truth, predictions, units.of_image, units.count, seed, shapes) for predictions in detectors]
    return {
        (one, other): _paired_tests(values[one], values[other], seed)
        for one, other in permutations(range(len(values)), 2)
    }


def compare(
    truth: TruthSource,
    first: PredictionsSource,
    second: PredictionsSource,
    *,
    shapes: Shapes = "boxes",
    split: str | None = None,
    views: str | Collection[str] | None = None,
    min_score: float | None = None,
    seed: int = 0,
    unverified: Unverified | None = None,
    images: str | os.PathLike[str] | None = None,
    classes: Classes | None = None,
    columns: str | None = None,
) -> Comparison:
    """Score two detectors and test each difference. Each has its own threshold, unless `min_score` is given.

    Both are scored on the same images, so a test image that either has seen, or did not run on, is left out for both.
    """
    loaded, detectors = load_inputs(
        truth,
        [first, second],
        ReadOptions(split, views, unverified, images, classes, columns, shapes=shapes),
    )
    one, other = (replace(detector, min_score=threshold_of(detector, min_score)) for detector in detectors)
    scores = [score_truth(loaded, detector, shapes=shapes, rivals=detectors, seed=seed) for detector in (one, other)]
    loaded, apart = scorable(loaded, in_common([one.ran_on, other.ran_on]))[0], None
    if (unseen := unseen_part(loaded)) and scores[0].without_overlap and scores[1].without_overlap:
        tested = differences(unseen, one, other, seed=seed, shapes=shapes)
        apart = Comparison(scores[0].without_overlap, scores[1].without_overlap, tested, None)
    return Comparison(scores[0], scores[1], differences(loaded, one, other, seed=seed, shapes=shapes), apart)
