"""Get each row's boxes on the validation and test images, by training, by running a model or by fusing."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from yaop import atomic
from yaop.benchmark.stages import Stage
from yaop.benchmark.suite import SuiteEntry
from yaop.dataset.truth_selection import Unverified
from yaop.detectors.fused import fuse_members, fusion_iou
from yaop.detectors.inference.detect_images import detect_images
from yaop.detectors.inference.flips import require_turnable
from yaop.detectors.loading import load_detector
from yaop.detectors.model_folder import WEIGHTS_NAME, ModelInfo, read_history
from yaop.detectors.model_location import is_predictions_file, locate_model
from yaop.detectors.predict import stored_predictions, unlabelled
from yaop.detectors.recipe import FusionSettings, Recipe, ScarpSettings
from yaop.detectors.recipe_files import merged
from yaop.detectors.training.fusion_members import trained_recipes
from yaop.detectors.training.train import recipe_for, train
from yaop.detectors.validation import validation_figures
from yaop.errors import InputError
from yaop.evaluation.fair_images import predicted_part
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.outline_checks import require_outlines
from yaop.formats.names import safe_name
from yaop.formats.predictions.writing import write_predictions
from yaop.formats.text import read_json
from yaop.progress import log
from yaop.records.boxes import Boxes, Predictions
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth


def _predicts_only_boxes(recipe: Recipe) -> bool:
    """Return whether a recipe trains networks, and none of them has a head for outlines."""
    trained = trained_recipes(recipe)
    return bool(trained) and not any(isinstance(each.model, ScarpSettings) for each in trained)


@dataclass(frozen=True)
class SuiteOptions:
    """The options that apply to every row of a suite."""

    minutes: float | None
    epochs: int | None
    preset: str | None
    settings: Mapping[str, Any]
    unverified: Unverified | None
    seed: int
    device: str

    def recipe(self, entry: SuiteEntry) -> Recipe:
        """Return the recipe of a row that is trained."""
        return recipe_for(str(entry.recipe), self.preset, self.changes(entry), self.device)

    def check(self, entry: SuiteEntry, stages: Sequence[Stage]) -> None:
        """Check a row's recipe, path and flips now, so that a mistake does not appear after hours of training."""
        if entry.recipe:
            recipe = self.recipe(entry)
            if stages[0].shapes == "outlines" and _predicts_only_boxes(recipe):
                raise InputError(
                    f'the row "{entry.name}" trains {recipe.name}, which predicts only boxes. To score outlines, '
                    "train scarp or scarp-fast in that row, or give it a model that predicts them."
                )
        for model in {_model_name(entry, stage) for stage in stages} if entry.model else ():
            locate_model(model)
            if is_predictions_file(model) and entry.flips not in (1, _stored_facts(Path(model)).flips):
                raise InputError(
                    f'the row "{entry.name}" asks for {entry.flips} flips, but {model} contains finished predictions, '
                    "which cannot be flipped. Give the model itself, or remove flips from the row."
                )
        for truth in (truth for stage in stages for truth in (stage.val, stage.test) if truth):
            require_turnable(truth.images, entry.flips, truth.name)

    def require_used(self, entries: Sequence[SuiteEntry]) -> None:
        """Stop at an option that no row would use."""
        training = {"minutes": self.minutes, "epochs": self.epochs, "preset": self.preset, "set": self.settings or None}
        given = [name for name, value in training.items() if value is not None]
        if given and not any(entry.recipe for entry in entries):
            raise InputError(f"the option --{given[0]} applies to training, and no row is trained. Leave it out.")
        if self.device != "auto" and all(entry.fuse or is_predictions_file(entry.model) for entry in entries):
            raise InputError(
                "the option --device applies to models, and every row is a predictions file. Leave it out."
            )

    def changes(self, entry: SuiteEntry) -> dict[str, Any]:
        """Return the row's changes to its recipe, overridden by the changes for all rows."""
        return merged(merged({}, entry.settings), self.settings)


class RowFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is known of a row besides its boxes. It is stored beside them, so that a table can be rebuilt later."""

    fps: float | None = None
    timed_on: str | None = None
    """The hardware on which `fps` was measured, if the detector reports it."""
    size_mb: float | None = None
    parameters: int | None = None
    flips: int = 1
    model: ModelInfo | None = None
    curve: tuple[tuple[float, float], ...] = ()
    """Pairs of an epoch and the COCO AP50 on the validation images at that epoch."""
    fusion_iou: float | None = None
    validation: dict[str, float] = {}
    scored_on: str | None = None
    """A digest of the images that the boxes are for."""


@dataclass(frozen=True, eq=False)
class RowRun:
    """The result of one row on one stage."""

    entry: SuiteEntry
    stage: Stage
    predictions: Predictions
    """The boxes on the validation and test images together."""
    facts: RowFacts

    @property
    def label(self) -> str:
        return f"{self.entry.name}, {self.stage.view}" if self.stage.view else self.entry.name

    def on(self, truth: Truth) -> Predictions:
        """Return the predictions on one of the stage's splits."""
        ran_on = self.predictions.ran_on and tuple(
            one for one in self.predictions.ran_on if one.id in truth.images.by_id
        )
        return replace(self.predictions, boxes=self.predictions.boxes.on(truth.images), ran_on=ran_on)


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]


def _images_digest(stage: Stage) -> str:
    return _digest(stage.dataset.hash, stage.views)


def file_stem(entry: SuiteEntry, stage: Stage) -> str:
    """Return the name of a row's files, without a suffix."""
    return safe_name(entry.name).lower() + (f"-{stage.view}" if stage.view else "")


def _model_name(entry: SuiteEntry, stage: Stage) -> str:
    return str(entry.model).replace("{view}", stage.view or "")


def _facts_path(predictions: Path) -> Path:
    return predictions.with_suffix(".facts.json")


def _stored_facts(predictions: Path) -> RowFacts:
    return read_json(_facts_path(predictions), RowFacts) if _facts_path(predictions).is_file() else RowFacts()


def _from_file(entry: SuiteEntry, stage: Stage, path: Path) -> RowRun:
    images = stage.test.images.upsert(stage.val.images) if stage.val else stage.test.images
    run = RowRun(entry, stage, stored_predictions(path, unlabelled(stage.dataset), images), _stored_facts(path))
    if not len(run.on(stage.test).boxes) and run.predictions.ran_on is None:
        log.warning(
            f"{path} has no boxes on the test images, so {entry.name} scores 0. Check that it was made for the test "
            "split."
        )
    return run


def _from_model(entry: SuiteEntry, stage: Stage, model: str, device: str, stored: Path) -> RowRun:
    location = locate_model(model)
    info, folder = location.info, location.path if location.path.is_dir() else None
    if info and stored.is_file():
        facts = _stored_facts(stored)
        if (facts.model, facts.flips, facts.scored_on) == (info, entry.flips, _images_digest(stage)):
            return _from_file(entry, stage, stored)
    detector = load_detector(location, device=device, flips=entry.flips)
    # The validation images go first, so that the model is warm when it is timed on the test images.
    found = [detect_images(detector, truth) for truth in (stage.val, stage.test) if truth]
    files = folder.rglob(WEIGHTS_NAME) if folder else [Path(model)] if Path(model).is_file() else []
    facts = RowFacts(
        fps=found[-1].images_per_second,
        timed_on=str(getattr(detector, "device", "")) or None,
        size_mb=sum(path.stat().st_size for path in files) / 1e6 or None,
        parameters=info.parameters if info else None,
        flips=entry.flips,
        model=info,
        curve=read_history(folder, "coco_ap50") if folder else (),
        scored_on=_images_digest(stage),
    )
    boxes, ran_on = Boxes.join([each.boxes for each in found]), [one for each in found for one in each.ran_on or ()]
    return RowRun(entry, stage, Predictions(boxes, detector.min_score, ran_on=tuple(ran_on)), facts)


def _trained(entry: SuiteEntry, stage: Stage, options: SuiteOptions, output: Path) -> Path:
    recipe = options.recipe(entry)
    # The name depends on everything that affects the result, so a model is reused only if it would be the same.
    key = _digest(recipe, _images_digest(stage), options.minutes, options.epochs, options.unverified, options.seed)
    return train(
        str(entry.recipe),
        stage.dataset,
        output / "models" / f"{safe_name(recipe.name)}-{key}",
        minutes=options.minutes,
        epochs=options.epochs,
        preset=recipe.preset,
        settings=options.changes(entry),
        views=stage.views,
        unverified=options.unverified,
        seed=options.seed,
        device=options.device,
    ).folder


def _total(values: Sequence[float | None]) -> float | None:
    return None if None in values else math.fsum(filter(None, values))


def _fused(entry: SuiteEntry, stage: Stage, members: list[RowRun]) -> RowRun:
    settings = FusionSettings(members=entry.fuse or (), method=entry.method, iou=entry.iou, cut=entry.cut)
    iou = fusion_iou(settings, stage.val, [member.on(stage.val) for member in members] if stage.val else [])
    seconds = _total([member.facts.fps and 1 / member.facts.fps for member in members])
    parameters = _total([member.facts.parameters for member in members])
    facts = RowFacts(
        fps=seconds and 1 / seconds,
        timed_on=members[0].facts.timed_on if len({member.facts.timed_on for member in members}) == 1 else None,
        size_mb=_total([member.facts.size_mb for member in members]),
        parameters=None if parameters is None else int(parameters),
        fusion_iou=iou,
    )
    return RowRun(entry, stage, fuse_members(settings, [member.predictions for member in members], iou), facts)


def _validation(val: Truth, boxes: Boxes, min_score: float | None, shapes: Shapes) -> dict[str, float]:
    """Return figures on validation for the shapes that the suite scores, whichever shapes the row predicts."""
    if shapes == "boxes":
        return validation_figures(val, replace(boxes, outline=None), min_score)
    judged = Judgement(val, boxes, shapes)
    min_score = judged.best_threshold if min_score is None else min_score
    figures = {"coco_ap50": judged.coco["ap50"], "coco_ap": judged.coco["ap"]}
    return figures if min_score is None else {"min_score": min_score} | figures


def _with_threshold(run: RowRun) -> RowRun:
    """Give the row its best threshold on validation, unless its boxes were already cut before fusion."""
    min_score, val, model = run.predictions.min_score, run.stage.val, run.facts.model
    cut = run.entry.cut if model is None else getattr(model.job.recipe.model, "cut", None)
    if run.stage.shapes == "outlines":
        require_outlines(run.stage.test, run.predictions.boxes, f'the row "{run.entry.name}"')
    figures = {}
    if val and len(boxes := run.on(val).boxes):
        predicted = predicted_part(val, run.predictions.ran_on)
        figures = _validation(predicted, boxes, None if cut is None else 0.0, run.stage.shapes)
    chosen = figures.get("min_score", min_score)
    predictions = Predictions(run.predictions.boxes, chosen, run.entry.name, ran_on=run.predictions.ran_on)
    return replace(run, predictions=predictions, facts=structs.replace(run.facts, validation=figures))


def run_entry(
    entry: SuiteEntry, stage: Stage, earlier: Mapping[str, RowRun], options: SuiteOptions, output: Path
) -> RowRun:
    """Return one row's boxes, reusing any model or predictions that the output folder already holds."""
    stored = output / "predictions" / f"{file_stem(entry, stage)}.parquet"
    if entry.fuse:
        return _with_threshold(_fused(entry, stage, [earlier[member] for member in entry.fuse]))
    model = _model_name(entry, stage) if entry.model else str(_trained(entry, stage, options, output))
    if is_predictions_file(model):
        return _with_threshold(_from_file(entry, stage, Path(model)))
    run = _with_threshold(_from_model(entry, stage, model, options.device, stored))
    _facts_path(stored).unlink(missing_ok=True)
    write_predictions(stored, run.predictions)
    atomic.write_bytes(_facts_path(stored), msgspec.json.encode(run.facts) + b"\n")
    return run
