"""The `fuse` command, which combines several detectors' predictions into one set."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yaop.arrays import Ints
from yaop.dataset.store import Dataset, DatasetRef
from yaop.dataset.truth_sources import load_truth
from yaop.errors import InputError, counted
from yaop.evaluation.caveats import is_synthetic
from yaop.evaluation.inputs import ReadOptions, TruthSource, load_detectors, load_validation, load_without_truth
from yaop.evaluation.judgement import threshold_of
from yaop.evaluation.prediction_sources import PredictionsSource, name_of
from yaop.evaluation.thresholds import no_best_threshold
from yaop.evaluation.tuning import FUSION_IOUS, Tuned, tune_fusion
from yaop.formats.labels.class_lists import Classes
from yaop.formats.predictions.writing import predictions_path, write_predictions
from yaop.fusion.methods import Method, cut, fuse_boxes, lone_shares
from yaop.fusion.wbf import weighted_boxes_fusion
from yaop.progress import log
from yaop.records.boxes import DEFAULT_MIN_SCORE, Predictions
from yaop.records.predicted_images import in_common
from yaop.records.rows import Image
from yaop.records.table import Table
from yaop.records.truth import Truth

DEFAULT_IOU = 0.5
"""Boxes that overlap by more than this IoU are fused, unless the user or validation chooses another value."""
_ENOUGH_BOXES = 50
"""A detector needs this many boxes before sharing no image with the others is an error and not just chance."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fusion(Predictions):
    """Fused predictions, with how they were made."""

    method: Method
    iou: float
    members_boxes: int
    tuned: Tuned | None
    """The thresholds that were chosen on validation predictions, or None if none were given."""


def _one_shares_no_id(ids: Sequence[Ints], fewest: int) -> bool:
    """Return whether one of the detectors that have at least `fewest` boxes shares no id with the others."""
    own = [set(np.unique(each).tolist()) for each in ids if len(each) >= fewest]
    return len(own) > 1 and any(all(one.isdisjoint(other) for other in own if other is not one) for one in own)


def _on_shared_images(members: Sequence[Predictions], ids: list[int]) -> list[Predictions]:
    """Keep the images that every detector ran on. A missing detector would lower the fused scores on the others."""
    kept = [replace(member, boxes=member.boxes[np.isin(member.boxes.image_id, ids)]) for member in members]
    if lost := sum(len(member.boxes) for member in members) - sum(len(member.boxes) for member in kept):
        log.warning(
            f"Fusion uses only the {counted(len(ids), 'image')} that every detector ran on, which leaves out "
            f"{counted(lost, 'box', 'boxes')}."
        )
    return kept


def fuse_predictions(
    members: Sequence[Predictions],
    *,
    method: Method = "wbf",
    iou: float = DEFAULT_IOU,
    min_score: float | None = None,
    weights: Sequence[float] | None = None,
) -> Predictions:
    """Fuse predictions that are already loaded and checked.

    With `min_score`, weaker boxes are dropped before fusion and every fused box counts, as in the HDL-WBF paper.
    Without it nothing is dropped, and the result gets a threshold that a box passes if one member is confident of it.
    """
    shares = lone_shares(method, len(members), weights)
    thresholds = [threshold_of(member, min_score) for member in members]
    threshold = min(own * share for own, share in zip(thresholds, shares, strict=True))
    if min_score is not None:
        members, threshold = [cut(member, min_score) for member in members], 0.0
    ran_on = in_common([member.ran_on for member in members])
    unrecorded = any(member.ran_on is None for member in members)
    if ran_on == () or (unrecorded and _one_shares_no_id([one.boxes.image_id for one in members], _ENOUGH_BOXES)):
        raise InputError("the detectors have no image in common. Were they run on the same split of the same dataset?")
    if ran_on is not None:
        members = _on_shared_images(members, [image.id for image in ran_on])
    name = f"{method}({', '.join(member.model or 'unnamed' for member in members)})"
    return Predictions(fuse_boxes(members, method, iou=iou, weights=weights), threshold, name, ran_on=ran_on)


def _warn_of_diluted_scores(members: Sequence[Predictions], iou: float) -> None:
    """Warn if a detector with no threshold has so many weak duplicates that averaging ruins its confident boxes."""
    for member in (member for member in members if member.min_score is None):
        alone = weighted_boxes_fusion([replace(member.boxes, outline=None)], iou=iou)
        sure = member.boxes.score >= DEFAULT_MIN_SCORE
        lost = int((alone.boxes.score[alone.cluster_of[0][sure]] < DEFAULT_MIN_SCORE / 2).sum())
        if lost > sure.sum() / 10:
            log.warning(
                f"{member.model or 'A detector'} has no confidence threshold, so its weak boxes are averaged in too. "
                f"They pull {lost:,} of its {sure.sum():,} confident boxes below {DEFAULT_MIN_SCORE / 2:g}. Use "
                "--method wbf-best, or --min-score."
            )


def fuse(
    predictions: Sequence[PredictionsSource],
    output: str | os.PathLike[str] | None = None,
    *,
    method: Method = "wbf",
    iou: float | None = None,
    min_score: float | None = None,
    weights: Sequence[float] | None = None,
    val: Sequence[PredictionsSource] | None = None,
    truth: DatasetRef | Truth | None = None,
    val_truth: TruthSource | None = None,
    views: str | Collection[str] | None = None,
    classes: Classes | None = None,
    columns: str | None = None,
) -> Fusion:
    """Fuse several detectors' boxes on the same images, and write them if `output` is given.

    `min_score` drops weaker boxes before fusion. `val` holds the same detectors' predictions on the val split of
    `truth` (or on `val_truth`), which choose the confidence threshold and, unless it is given, the IoU. `truth` also
    gives its ids to predictions that name their images.
    """
    target = None if output is None else predictions_path(output)
    if isinstance(predictions, str | os.PathLike | Predictions):
        raise InputError("give a list with the predictions of each detector.")
    if len(lengths := {len(one) for one in predictions if isinstance(one, list)}) > 1:
        raise InputError(
            f"one detector has {counted(min(lengths), 'image')} and another {max(lengths)}. Give each detector an "
            "entry for every image."
        )
    files = [Path(one).resolve() for one in (*predictions, *(val or ())) if isinstance(one, str | os.PathLike)]
    if target and target.resolve() in files:
        raise InputError(f"{target} is both read and written. Name another output, or leave it out of the inputs.")
    options, tuned = ReadOptions(views=views, classes=classes, columns=columns), None
    if val is not None:
        if views and not isinstance(truth if val_truth is None else val_truth, str | os.PathLike | Dataset | None):
            raise InputError("views cannot be chosen for a truth that is already loaded. Give them to load_truth.")
        if (validation := truth if val_truth is None else val_truth) is None:
            raise InputError("--val needs labels. Name the dataset with --truth.")
        if min_score is not None:
            raise InputError("--val chooses the threshold, so leave out --min-score.")
        if len(val) != len(predictions):
            raise InputError(f"give --val once for each of the {len(predictions)} detectors, in the same order.")
        labels, trials = load_validation(validation, val, options)
        for source, trial in zip(val, trials, strict=True):
            if not len(trial.boxes):
                raise no_best_threshold(labels, 0, name_of(source))
        tuned = tune_fusion(labels, trials, method=method, weights=weights, ious=FUSION_IOUS if iou is None else [iou])
        if not tuned.f1:
            raise no_best_threshold(labels, sum(len(trial.boxes) for trial in trials), name_of(*val))
        log.info(
            f"IoU {tuned.iou:g} and confidence {tuned.min_score:g} give the best F1, {tuned.f1:.3f}, on "
            f"{len(labels.images):,} {'synthetic ' * is_synthetic(labels)}validation images."
        )
    elif val_truth is not None or views:
        raise InputError(
            "--val-truth and --views describe the predictions given with --val. Add --val, or leave them out."
        )

    if truth is None:
        members, image_names, class_names = load_without_truth(predictions, options)
        if _one_shares_no_id([member.boxes.category_id for member in members], 1):
            raise InputError(
                "the detectors have no class in common, so no boxes would be fused. One may count classes from 0 and "
                "another from 1.\nGive them the same class numbers or names. If their classes are meant to differ, "
                "give --truth."
            )
    else:
        # Boxes on images that nobody has labelled yet are fused too.
        known = load_truth(truth)
        known = replace(known, images=known.images.upsert(known.left_out), left_out=Table.of(Image))
        members, image_names, class_names = load_detectors(predictions, known, options), {}, {}
    iou = tuned.iou if tuned else DEFAULT_IOU if iou is None else iou
    fused = fuse_predictions(members, method=method, iou=iou, min_score=min_score, weights=weights)
    if method == "wbf" and min_score is None:
        _warn_of_diluted_scores(members, iou)
    threshold, boxes_in = tuned.min_score if tuned else fused.min_score, sum(len(member.boxes) for member in members)
    fields = vars(replace(fused, min_score=threshold))
    fusion = Fusion(**fields, method=method, iou=iou, members_boxes=boxes_in, tuned=tuned)
    if target:
        write_predictions(target, fusion, images=image_names, categories=class_names)
    return fusion
