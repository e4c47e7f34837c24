"""`leaderboard submit`: from predictions to a folder that is fit for a pull request."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from yaop import atomic
from yaop.dataset.hub.fields import validated
from yaop.dataset.hub.release import file_digest, release_of
from yaop.dataset.store import Dataset, DatasetRef
from yaop.errors import CheckError, InputError
from yaop.formats.labels.class_lists import Classes
from yaop.formats.names import safe_name
from yaop.formats.predictions.checks import require_sound
from yaop.formats.predictions.reading import read_predictions
from yaop.formats.predictions.writing import write_predictions
from yaop.leaderboard.boards import SUBMISSIONS, is_board, read_board
from yaop.leaderboard.exams import Exam, at_version, exam_of, open_source, pin_of, version_of
from yaop.leaderboard.figures import Figures, computed
from yaop.leaderboard.files import require_plain_name, write_card
from yaop.leaderboard.submissions import CARD_NAME, SCORES_NAME, BoxesName, Card, require_few_enough
from yaop.progress import log
from yaop.records.boxes import Predictions, PredictionsRef
from yaop.records.truth import Truth


@dataclass(frozen=True)
class Submitted:
    """What `submit` wrote."""

    folder: Path
    model: str
    version: str
    boxes: int
    min_score: float
    scores: Figures | None
    """None where the labels are held."""
    submit_to: str | None


@dataclass(frozen=True)
class _Target:
    exam: Exam
    source: Dataset | None
    submit_to: str | None


def submit(
    board: DatasetRef,
    predictions: PredictionsRef,
    *,
    name: str,
    link: str | None = None,
    licence: str | None = None,
    parameters: int | None = None,
    extra_data: str | None = None,
    hardware: str | None = None,
    images_per_second: float | None = None,
    min_score: float | None = None,
    val: PredictionsRef | None = None,
    dataset: DatasetRef | None = None,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    classes: Classes | None = None,
    columns: str | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Submitted:
    """Check predictions and write a submission, by default into the board.

    `board` is a board's folder, or else the dataset or Hub release that a board pins, with `split` and `views`.
    `dataset` is the copy that the predictions were made on: its version is checked, and its labels are used.
    The threshold is `min_score`, or that of the best F1 on the `val` predictions, or the predictions' own.
    """
    if min_score is not None and val is not None:
        raise InputError("give --min-score or --val, and not both.")
    if is_board(board):
        if split or views:
            raise InputError(f"{board} has its own split and views. Leave out --split and --views.")
        target = _board_target(Path(str(board)), dataset, needs_validation=val is not None)
        folder = Path(output or Path(str(board), SUBMISSIONS, safe_name(name).lower()))
    else:
        target, folder = _dataset_target(board, dataset, split, views), Path(output or safe_name(name).lower())
    require_plain_name(folder)
    exam, truth = target.exam, target.exam.truth()

    tested = _read(predictions, truth, classes, columns)
    parts: dict[BoxesName, Predictions] = {"predictions.parquet": tested}
    if val is not None:
        if (tuning := exam.validation_truth()) is None:
            raise InputError(
                f"{exam.name} has no validation labels. Name their dataset with --dataset, or give --min-score."
            )
        parts["validation.parquet"] = _read(val, tuning, classes, columns)
        min_score = exam.threshold(parts["validation.parquet"].boxes)
    elif (min_score := tested.min_score if min_score is None else min_score) is None:
        raise InputError(
            "the predictions carry no confidence threshold. Fix one with --min-score, "
            "or derive one from predictions on the validation split with --val."
        )
    if images_per_second is not None and hardware is None:
        raise InputError("a speed means nothing without its hardware. Give --hardware too.")
    card = validated(
        Card,
        name=" ".join(name.split()),
        link=link,
        licence=licence,
        parameters=parameters,
        extra_data=extra_data,
        hardware=hardware,
        images_per_second=None if images_per_second is None else float(images_per_second),
        min_score=float(min_score),
        recaptured=_is_recaptured(target.source, truth),
        pin=exam.pin,
    )
    scores = computed(truth, Predictions(tested.boxes, card.min_score)) if exam.can_score else None
    with atomic.new_folder(folder) as partial:
        for file, part in parts.items():
            write_predictions(partial / file, Predictions(part.boxes, card.min_score, card.name))
        write_card(partial / CARD_NAME, replace(card, files={file: file_digest(partial / file) for file in parts}))
        if scores:
            write_card(partial / SCORES_NAME, scores)
    return Submitted(folder, card.name, exam.pin.version, len(tested.boxes), card.min_score, scores, target.submit_to)


def _board_target(folder: Path, dataset: DatasetRef | None, *, needs_validation: bool) -> _Target:
    board, exam = read_board(folder)
    if dataset is None and needs_validation and exam.validation is None:
        dataset = board.release
    if dataset is None:
        return _Target(exam, None, board.submit_to)
    source = _require_version(dataset, exam.pin.version, exam.name)
    return _Target(exam_of(source, exam.pin, exam.name), source, board.submit_to)


def _dataset_target(
    ref: DatasetRef, dataset: DatasetRef | None, split: str | None, views: str | Collection[str] | None
) -> _Target:
    source = open_source(ref)
    release, name = release_of(source), str(source)
    link = release.board if release else None
    pin = pin_of(source, split or "test", views or (link.views if link else None))
    source = source if dataset is None else _require_version(dataset, pin.version, name)
    return _Target(exam_of(source, pin, name), source, link.submit_to if link else None)


def _require_version(ref: DatasetRef, version: str, name: str) -> Dataset:
    dataset = open_source(ref)
    if (source := at_version(dataset, version)) is None:
        raise CheckError(f"{ref} is version {version_of(dataset)[:12]}, and {name} is pinned to {version[:12]}.")
    return source


def _read(given: PredictionsRef, truth: Truth, classes: Classes | None, columns: str | None) -> Predictions:
    if isinstance(given, Predictions):
        place, predictions = (
            "the predictions",
            Predictions(require_sound(given.boxes, truth, "predictions"), given.min_score),
        )
    else:
        place, predictions = str(given), read_predictions(given, truth, classes=classes, columns=columns)
    require_few_enough(predictions.boxes, place)
    if not len(predictions.boxes):
        log.warning(f"There are no boxes in {place}.")
    return predictions


def _is_recaptured(source: Dataset | None, truth: Truth) -> bool:
    if source is None:
        return False
    images = source.images.where(source.images.has("id", truth.images.column("id")))
    return bool(images.arrow["recaptured"].null_count < len(images))
