"""Tuning a trained network on validation images: its calibration, the level of its outlines, and its threshold."""

from dataclasses import replace
from itertools import chain

import numpy as np
from msgspec import structs

from yaop.detectors.engines.network_detector import NetworkDetector
from yaop.detectors.engines.torch_engine import PlainEngine
from yaop.detectors.inference.detect_images import detect_images, pixel_files
from yaop.detectors.model_folder import Calibration, ModelInfo, Outlining
from yaop.detectors.recipe import ScarpSettings
from yaop.detectors.validation import has_outlines, matching_threshold, validation_figures
from yaop.evaluation.judgement import Judgement
from yaop.formats.pictures import read_pixels
from yaop.kernels import in_threads
from yaop.metrics.platt import fit_platt, platt_scaled
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth

_PER_LABEL = 5
"""Only this many of the best boxes per label are fitted. Otherwise thousands of weak ones would decide the curve."""
_REGULARISATION = 0.5
"""A slight pull towards no change, so that a handful of boxes cannot give a step function."""
_LEVELS = (0.5, 0.65, 0.35, 0.8, 0.2)
"""The levels that are tried for outlines. A later one must beat the best so far by `_CLEAR_GAIN` of area IoU."""
_CLEAR_GAIN = 0.003
_NEAR_BEST = 0.99
"""The threshold must reach this fraction of the best area IoU."""
_BATCH = 8


def fit_calibration(val: Truth, boxes: Boxes) -> Calibration:
    """Return the slope and intercept, on log odds, that best predict a true positive at IoU 0.5."""
    verdicts = Judgement(val, boxes).verdicts
    counted = np.flatnonzero(verdicts.ignored & 1 == 0)
    best = counted[np.argsort(-verdicts.score[counted])[: _PER_LABEL * int(verdicts.truths.sum())]]
    scores, hits = verdicts.score[best].clip(1e-6, 1 - 1e-6), verdicts.label[best] >= 0
    slope, intercept = fit_platt(scores, hits, regularisation=_REGULARISATION)
    return round(slope, 4), round(intercept, 4)


def _area_threshold(val: Truth, found: Boxes) -> tuple[float, float | None]:
    """Return the best area IoU, and the highest threshold that nearly reaches it.

    The very best threshold would keep hundreds of specks, since each adds a little true area.
    """
    scores, true_px, false_px, missed_px = Judgement(val, found, "outlines").area_gains.curve()
    if not true_px.any():
        return 0.0, None
    area_iou = true_px / (true_px + false_px + missed_px)
    first = int(np.argmax(area_iou >= _NEAR_BEST * area_iou.max()))
    return float(area_iou.max()), float(scores[first : first + 2].mean())


def _best_outlining(detector: NetworkDetector, val: Truth) -> tuple[Outlining, Boxes, float | None]:
    """Return the best level and calibration, the landslides that they give, and any threshold that suits their area."""
    paths = pixel_files(val.images, val.files, val.name)
    batches = (in_threads(read_pixels, paths[first : first + _BATCH]) for first in range(0, len(paths), _BATCH))
    sightings = list(chain.from_iterable(map(detector.sightings, batches)))

    def landslides(level: float, alternatives: bool) -> Boxes:
        parts = [each.landslides(Outlining(level), alternatives=alternatives) for each in sightings]
        found, image_id = Boxes.join(parts), np.repeat(val.images.column("id"), [len(part) for part in parts])
        return replace(found, image_id=image_id, category_id=val.categories.column("id")[found.category_id])

    best_level, best_iou, min_score = _LEVELS[0], 0.0, None
    for level in _LEVELS if has_outlines(val.boxes) else ():
        area_iou, threshold = _area_threshold(val, landslides(level, alternatives=False))
        if area_iou > best_iou + _CLEAR_GAIN:
            best_level, best_iou, min_score = level, area_iou, threshold
    calibration = fit_calibration(val, found := landslides(best_level, alternatives=True))
    found = replace(found, score=platt_scaled(found.score, calibration).round(6))
    return Outlining(best_level, calibration), found, min_score and float(platt_scaled(min_score, calibration).round(6))


def tuned(info: ModelInfo, engine: PlainEngine, val: Truth) -> ModelInfo:
    """Return the model with its threshold and validation figures, and with the calibration of Scarp's confidences.

    The papers' models are not calibrated, because their fusion uses raw confidences.
    """
    detector = NetworkDetector("Tuning", info.classes, None, engine)
    min_score = None
    if info.outlining:
        outlining, boxes, min_score = _best_outlining(detector, val)
        info = structs.replace(info, outlining=outlining)
    else:
        if isinstance(info.job.recipe.model, ScarpSettings):
            engine.calibration = fit_calibration(val, detect_images(detector, val).boxes)
        info, boxes = structs.replace(info, calibration=engine.calibration), detect_images(detector, val).boxes
    figures = validation_figures(val, boxes, min_score)
    return structs.replace(info, validation=figures, min_score=figures.get("min_score", matching_threshold(val, boxes)))
