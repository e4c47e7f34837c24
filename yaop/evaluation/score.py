"""`score`: a detector's boxes against labels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from yaop.dataset.flags import OVERLAPS_TRAIN
from yaop.errors import InputError
from yaop.evaluation.breakdowns import breakdowns
from yaop.evaluation.caveats import caveats, is_synthetic, recaptured_images
from yaop.evaluation.judging import Judgement, threshold_of
from yaop.evaluation.results import Scores
from yaop.evaluation.units import resampling_units
from yaop.records.boxes import Predictions
from yaop.records.truth import Truth
from yaop.scoring.bootstrap import RESAMPLES, intervals


def _scores(judgement: Judgement, model: str | None, min_score: float, resamples: int, seed: int) -> Scores:
    truth = judgement.truth
    if not len(truth.images) or not len(truth.categories):
        raise InputError(
            f"{truth.name} has no reviewed images with classes here, so there is nothing to score against."
        )
    units, mistakes = resampling_units(truth), judgement.mistakes(min_score)
    on_rejected = Counter(map(truth.reasons.get, truth.rejected.column("site_id")[mistakes.decoy[mistakes.decoy >= 0]]))
    reasons = sorted({truth.reasons[site] for site in truth.rejected.column("site_id")})
    return Scores(
        images=len(truth.images),
        min_score=min_score,
        **vars(judgement.counts(min_score)),
        ap=judgement.ap,
        coco=judgement.coco,
        intervals=(
            intervals(judgement.resampler(min_score, units.of_image), units.count, resamples=resamples, seed=seed)
            if resamples
            else {}
        ),
        resampled=units.kind,
        units=units.count,
        errors=mistakes.by_kind(),
        false_alarms_by_reason={reason: on_rejected[reason] for reason in reasons},
        ignored_regions=int(truth.boxes.crowd.sum()),
        breakdowns=breakdowns(judgement, min_score),
        without_overlap=None,
        model=model,
        truth=truth.name,
        version=truth.version,
        synthetic=is_synthetic(truth),
        field_verified=bool(truth.statuses),
        recaptured=recaptured_images(truth),
        caveats=caveats(truth, units if resamples else None),
    )


def _with_and_without_overlap(
    judgement: Judgement, model: str | None, min_score: float, resamples: int, seed: int
) -> Scores:
    if not (resamples == 0 or 100 <= resamples <= 1_000_000):
        raise InputError(f"{resamples} resamples cannot be used. Give 100 to 1,000,000, or 0 for no intervals.")
    whole = _scores(judgement, model, min_score, resamples, seed)
    truth, boxes = judgement.truth, judgement.ranking.boxes
    unseen = np.array([OVERLAPS_TRAIN not in flags for flags in truth.images.arrow["flags"].to_pylist()])
    if unseen.all():
        return whole
    whole.caveats.append(f"{(~unseen).sum()} of {len(unseen)} images overlap a training image.")
    if not unseen.any():
        return whole
    images = truth.images.where(unseen)
    rest = replace(
        truth,
        images=images,
        labels=truth.labels.where(unseen[judgement.ranking.label_image]),
        rejected=truth.rejected.where(truth.rejected.has("image_id", images.column("id"))),
    )
    apart = Judgement(rest, boxes[unseen[judgement.ranking.box_image]])
    return replace(whole, without_overlap=_scores(apart, model, min_score, resamples, seed))


def score_truth(
    truth: Truth, predictions: Predictions, *, min_score: float | None = None, resamples: int = RESAMPLES, seed: int = 0
) -> Scores:
    """Score predictions that are already loaded and checked."""
    threshold = threshold_of(predictions, min_score)
    return _with_and_without_overlap(Judgement(truth, predictions.boxes), predictions.model, threshold, resamples, seed)
