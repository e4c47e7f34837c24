"""The `score` command, which scores a detector's boxes or outlines against ground truth."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import Unverified
from yaop.errors import InputError, counted
from yaop.evaluation.bare_boxes import IN_MEMORY
from yaop.evaluation.breakdowns import breakdowns, landslide_free
from yaop.evaluation.caveats import caveats, ignored_regions, is_synthetic, partly_unmapped_images, recaptured_images
from yaop.evaluation.coverage import unpredicted_part_warnings
from yaop.evaluation.fair_images import (
    LeftOut,
    copies_of_train,
    overlapping_train,
    scorable,
    seen_but_scored,
    unseen_part,
)
from yaop.evaluation.inputs import ReadOptions, TruthSource, load_inputs, load_validation
from yaop.evaluation.judgement import Judgement, threshold_of
from yaop.evaluation.outline_checks import labels_without_outline, require_outlines
from yaop.evaluation.prediction_sources import PredictionsSource, name_of
from yaop.evaluation.resampling_units import resampling_units
from yaop.evaluation.score_results import Scores
from yaop.evaluation.thresholds import CRITERIA, best_threshold
from yaop.formats.labels.class_lists import Classes
from yaop.metrics.bootstrap import RESAMPLES, intervals
from yaop.pages.report_path import report_path
from yaop.progress import log
from yaop.records.boxes import Predictions
from yaop.records.outline_column import Shapes
from yaop.records.predicted_images import in_common
from yaop.records.truth import Truth


def _scores(judgement: Judgement, model: str | None, min_score: float, resamples: int, seed: int) -> Scores:
    truth = judgement.truth
    if not len(truth.images) or not len(truth.categories):
        raise InputError(
            f"{truth.name} has no images or no classes, so there is nothing to score against. "
            "Check the split and the views."
        )
    units, mistakes = resampling_units(truth), judgement.mistakes(min_score)
    on_rejected = Counter(map(truth.reasons.get, truth.rejected.column("site_id")[mistakes.decoy[mistakes.decoy >= 0]]))
    reasons = sorted({truth.reasons[site] for site in truth.rejected.column("site_id")})
    spread = {}
    if resamples:
        spread = intervals(judgement.resampler(min_score, units.of_image), units.count, resamples=resamples, seed=seed)
    without_outline = labels_without_outline(truth) if judgement.shapes == "outlines" else 0
    return Scores(
        shapes=judgement.shapes,
        images=len(truth.images),
        min_score=min_score,
        **vars(judgement.counts(min_score)),
        ap=judgement.ap,
        coco=judgement.coco,
        area=judgement.area(min_score),
        landslide_free=landslide_free(judgement, min_score),
        intervals=spread,
        resampled=units.kind,
        units=units.count,
        errors=mistakes.by_kind(),
        false_alarms_by_reason={reason: on_rejected[reason] for reason in reasons},
        ignored_regions=ignored_regions(truth) + without_outline,
        without_outline=without_outline,
        partly_unmapped=partly_unmapped_images(truth),
        left_out=LeftOut(),
        breakdowns=breakdowns(judgement, min_score),
        without_overlap=None,
        model=model,
        truth=truth.name,
        splits=sorted(filter(None, set(truth.images.column("split")))),
        version=truth.version,
        synthetic=is_synthetic(truth),
        rule=truth.rule if truth.version else None,
        field_verified=bool(truth.statuses),
        recaptured=recaptured_images(truth),
        caveats=caveats(truth, units if resamples else None, judgement.shapes),
    )


def score_truth(
    truth: Truth,
    predictions: Predictions,
    *,
    shapes: Shapes = "boxes",
    rivals: Sequence[Predictions] = (),
    min_score: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    report: Path | None = None,
) -> Scores:
    """Score predictions that are already checked, with and without the images that overlap training images.

    Images that the detector or any of its `rivals` has seen, or did not run on, are left out.
    """
    min_score = threshold_of(predictions, min_score)
    if not (resamples == 0 or 100 <= resamples <= 1_000_000):
        raise InputError(f"{resamples} resamples cannot be used. Give 100 to 1,000,000, or 0 for no intervals.")
    ran_on = in_common([detector.ran_on for detector in (predictions, *rivals)])
    truth, left_out = scorable(truth, ran_on)
    boxes = predictions.boxes if ran_on is None else predictions.boxes.on(truth.images)
    if shapes == "outlines":
        require_outlines(truth, boxes, predictions.model or "the predictions")
    judgement, overlapping = Judgement(truth, boxes, shapes), overlapping_train(truth)
    whole = replace(_scores(judgement, predictions.model, min_score, resamples, seed), left_out=left_out)
    whole.caveats.extend(
        [*left_out.sentences, *seen_but_scored(truth, ran_on), *unpredicted_part_warnings(truth, predictions)]
    )
    if shapes == "outlines" and (bare := int((~boxes.has_outline).sum())):
        whole.caveats.append(
            f"The predictions include {counted(bare, 'box', 'boxes')} with no outline. Such a box covers no area, and "
            "counts as a false alarm."
        )
    if overlapping.any():
        whole.caveats.append(f"{overlapping.sum()} of {len(truth.images)} images overlap a training image.")
    if copies := (copies_of_train(truth) & ~overlapping).sum():
        whole.caveats.append(
            f"{copies} of {len(truth.images)} images have the same file as a training image. "
            "Run `yaop dataset group` to also get the scores without those images."
        )
    if (unseen := unseen_part(truth)) is not None:
        apart = Judgement(unseen, boxes.on(unseen.images), shapes)
        whole = replace(whole, without_overlap=_scores(apart, predictions.model, min_score, resamples, seed))
    if report:
        from yaop.evaluation.score_report import write_report

        write_report(report, judgement, whole)
    return whole


def choose_threshold(
    truth: TruthSource,
    predictions: PredictionsSource,
    *,
    shapes: Shapes = "boxes",
    views: str | Collection[str] | None = None,
) -> float:
    """Return the confidence threshold with the best F1 of boxes, or area IoU of outlines, on validation images.

    Those show no test ground. They come from the truth's val split, or from all of a truth that has no splits.
    """
    if views and not isinstance(truth, str | os.PathLike | Dataset):
        raise InputError("views cannot be chosen for a truth that is already loaded. Give them to load_truth.")
    validation, (detector,) = load_validation(truth, [predictions], ReadOptions(views=views, shapes=shapes))
    return best_threshold(validation, detector.boxes, name_of(predictions), shapes=shapes)


def _file_digests(truth: Truth, detector: Predictions) -> dict[int, str]:
    """Return the digest of each image's file, where the truth or the predictions have it."""
    recorded = {image.id: image.pixels for image in detector.ran_on or ()}
    rows = zip(truth.images.column("id").tolist(), truth.images.column("pixels"), strict=True)
    return {one: blob.partition(".")[0] for one, own in rows if (blob := own or recorded.get(one))}


def _validated_threshold(
    scored: Truth,
    tested: Predictions,
    truth: TruthSource,
    predictions: PredictionsSource,
    options: ReadOptions,
    shapes: Shapes,
) -> float:
    validation, (detector,) = load_validation(truth, [predictions], options)
    scored_files = set(_file_digests(scored, tested).values())
    copied = [one for one, digest in _file_digests(validation, detector).items() if digest in scored_files]
    copies = validation.images.has("id", copied)
    # Ids are compared only within one source, since two files may both number their images from 1.
    same_source = validation.name == scored.name != IN_MEMORY
    shared_ids = same_source and scored.images.has("id", validation.images.column("id")).any()
    if shared_ids or (len(copies) and copies.all()):
        raise InputError(
            f"the threshold would be chosen on images of {scored.name} that are also scored.\n"
            "Score with --split test, or name other images with --val-truth."
        )
    validation = validation.where(~copies)
    min_score = best_threshold(validation, detector.boxes, name_of(predictions), shapes=shapes)
    judgement = Judgement(validation, detector.boxes.on(validation.images), shapes)
    best = area.iou if (area := judgement.area(min_score)) else judgement.counts(min_score).f1
    log.info(
        f"Confidence {min_score:g} gives the best {CRITERIA[shapes]}, {best:.3f}, on "
        f"{len(validation.images):,} {'synthetic ' * is_synthetic(validation)}validation images."
    )
    return min_score


def score(
    truth: TruthSource,
    predictions: PredictionsSource,
    *,
    shapes: Shapes = "boxes",
    split: str | None = None,
    views: str | Collection[str] | None = None,
    min_score: float | None = None,
    val: PredictionsSource | None = None,
    val_truth: TruthSource | None = None,
    report: str | os.PathLike[str] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    unverified: Unverified | None = None,
    images: str | os.PathLike[str] | None = None,
    classes: Classes | None = None,
    columns: str | None = None,
) -> Scores:
    """Score predictions against labels. Either may be a path, or be in memory with an entry for each image.

    `shapes="outlines"` compares their outlines in place of their boxes, and adds the area figures.

    The confidence threshold is `min_score` if that is given. Otherwise it is the one that `choose_threshold` gives for
    `val`, the same detector's predictions on the val split (of `val_truth`, if given), or else the detector's own.
    `resamples=0` skips the confidence intervals. Test images that the predictions record as seen by the model are left
    out, and counted in `left_out`.
    """
    if val is not None and min_score is not None:
        raise InputError("--val chooses the threshold, so leave out --min-score.")
    if val is not None and val_truth is None and not isinstance(truth, str | os.PathLike | Dataset):
        raise InputError(
            "the truth is in memory, so its val split cannot be loaded. Give the validation labels as val_truth."
        )
    if val is None and val_truth is not None:
        raise InputError("--val-truth needs the detector's predictions on it. Give them with --val.")
    page = report_path(report)
    options = ReadOptions(split, views, unverified, images, classes, columns, pixels=report is not None, shapes=shapes)
    loaded, (detector,) = load_inputs(truth, [predictions], options)
    if val is not None:
        validation = truth if val_truth is None else val_truth
        min_score = _validated_threshold(loaded, detector, validation, val, options, shapes)
    return score_truth(
        loaded, detector, shapes=shapes, min_score=min_score, resamples=resamples, seed=seed, report=page
    )
