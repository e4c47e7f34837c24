"""The `leaderboard submit` command, which turns predictions into a folder that is ready for a pull request."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from yaop import atomic
from yaop.dataset.releases.copies import recaptured
from yaop.dataset.releases.fields import validated
from yaop.dataset.releases.held_ids import number_in
from yaop.dataset.releases.release import file_digest, release_of
from yaop.dataset.store import Dataset, DatasetRef
from yaop.errors import CheckError, InputError, counted
from yaop.evaluation.coverage import require_covered, unpredicted_part
from yaop.evaluation.fair_images import copies_of_train, overlapping_train
from yaop.evaluation.prediction_sources import load_predictions, name_of, raw_predictions_of
from yaop.evaluation.thresholds import best_threshold
from yaop.formats.labels.class_lists import Classes
from yaop.formats.names import safe_name
from yaop.formats.predictions.writing import write_predictions
from yaop.leaderboard.board_labels import BoardLabels
from yaop.leaderboard.board_masks import as_submitted
from yaop.leaderboard.board_truth import (
    BoardTruth,
    at_version,
    board_truth_of,
    open_dataset_or_release,
    pin_of,
    version_of,
)
from yaop.leaderboard.boards import SUBMISSIONS, is_board, read_board
from yaop.leaderboard.entry_checks import board_around, require_free_name, warn_of_same_boxes
from yaop.leaderboard.held_id_cache import with_remembered_ids
from yaop.leaderboard.submission_scores import Figures, checked_figures
from yaop.leaderboard.submissions import (
    CARD_NAME,
    MAX_FILE_BYTES,
    SCORES_NAME,
    BoxesName,
    SubmissionCard,
    renumbered,
    require_few_enough,
    require_masks,
    with_own_ids,
)
from yaop.leaderboard.untrusted_files import require_plain_name, write_card
from yaop.progress import log
from yaop.records.boxes import Boxes, Predictions, PredictionsRef
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Shapes
from yaop.records.predicted_images import ids_seen

_MANY_WITHOUT_BOXES = 0.1
"""If kinds of view are not known, this fraction of images with no box gets a warning. Ortho views are an eighth."""


@dataclass(frozen=True)
class Submitted:
    """What `submit` wrote."""

    folder: Path
    model: str
    version: str
    boxes: int
    min_score: float
    scores: Figures | None
    """The scores, or None if the labels are held."""
    submit_to: str | None
    synthetic: bool
    shapes: Shapes


@dataclass(frozen=True)
class _Target:
    pinned: BoardTruth
    source: Dataset | None
    submit_to: str | None
    wants_held_ids: bool
    """Whether the submission must use held ids, because it may be published where the images' own ids are secret."""
    synthetic: bool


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
    shapes: Shapes | None = None,
    classes: Classes | None = None,
    columns: str | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Submitted:
    """Check predictions and write a submission, by default into the board's folder.

    `board` is a board's folder, or else the dataset or Hub release that a board pins, with `split`, `views` and
    `shapes`. A board of boxes leaves out any outlines.

    `dataset` is the copy that the predictions were made on. Its version is checked, and its labels are used.

    The confidence threshold is `min_score`, or the best one for the `val` predictions, or else the
    predictions' own. A model is refused if its predictions record that it trained on the board's images. That record is
    not copied into the submission.
    """
    if min_score is not None and val is not None:
        raise InputError("give --min-score or --val, and not both.")
    if is_board(board):
        if split or views or shapes:
            raise InputError(f"{board} has its own split, views and shapes. Leave out --split, --views and --shapes.")
        target = _board_target(Path(str(board)), dataset, needs_validation=val is not None)
        folder = Path(output or Path(str(board), SUBMISSIONS, safe_name(name).lower()))
    else:
        target, folder = _dataset_target(board, dataset, split, views, shapes), Path(output or safe_name(name).lower())
    require_plain_name(folder)
    pinned, images, name = target.pinned, target.pinned.images, " ".join(name.split())
    if joined := board_around(folder, pinned) or (Path(str(board)) if is_board(board) else None):
        require_free_name(joined, folder, name)

    tested = _test_predictions(predictions, pinned, classes, columns)
    require_covered(images, tested, name_of(predictions))
    _warn_of_bare_images(tested, pinned.labels, name_of(predictions))
    overlapping = _require_unseen(tested, target)
    shapes = pinned.pin.shapes
    boxes = _stored(tested.boxes, images, shapes, name_of(predictions))
    parts: dict[BoxesName, Boxes] = {"predictions.parquet": boxes}
    if target.wants_held_ids and pinned.held_ids:
        parts["predictions.parquet"] = renumbered(boxes, pinned.held_ids)
        # Renumbering sorts the boxes. They are scored in that order, as `verify` will read them.
        boxes = with_own_ids(parts["predictions.parquet"], pinned)
    if val is not None:
        if pinned.validation is None or pinned.validation_labels is None:
            raise InputError(
                f"{pinned.name} has no validation labels. Name their dataset with --dataset, or give --min-score."
            )
        clear = pinned.threshold_truth()
        tuned = load_predictions(
            val, pinned.validation, classes=classes, columns=columns, outlines=shapes == "outlines"
        )
        require_few_enough(tuned.boxes, name_of(val))
        require_covered(clear, tuned, name_of(val))
        kept = [image for image in pinned.validation_labels.images if not image.overlaps_test]
        _warn_of_bare_images(tuned, replace(pinned.validation_labels, images=kept), name_of(val))
        # Boxes on the other validation images would reveal what is on the test ground that they overlap.
        parts["validation.parquet"] = _stored(tuned.boxes.on(clear.images), clear, shapes, name_of(val))
        min_score = best_threshold(clear, parts["validation.parquet"], name_of(val), shapes=shapes)
    elif (min_score := tested.min_score if min_score is None else min_score) is None:
        raise InputError(
            "the predictions have no confidence threshold. Give one with --min-score, "
            "or give predictions on the val split with --val to have it chosen."
        )
    if images_per_second is not None and hardware is None:
        raise InputError("a speed is shown only with the hardware that it was measured on. Give --hardware too.")
    card = validated(
        SubmissionCard,
        format=2 if shapes == "outlines" else 1,
        name=name,
        link=link,
        licence=licence,
        parameters=parameters,
        extra_data=extra_data,
        hardware=hardware,
        images_per_second=None if images_per_second is None else float(images_per_second),
        min_score=float(min_score),
        recaptured=_is_recaptured(target.source, images),
        overlapping_images=overlapping,
        ids_are_held=pinned.labels.ids_are_held or (target.wants_held_ids and bool(pinned.held_ids)),
        pin=pinned.pin,
    )
    scores = checked_figures(pinned.truth, Predictions(boxes, card.min_score), shapes) if pinned.truth else None
    if joined:
        warn_of_same_boxes(joined, folder, boxes, pinned)
    with atomic.new_folder(folder) as partial:
        for file, part in parts.items():
            write_predictions(partial / file, Predictions(part, card.min_score, card.name))
            if (size := (partial / file).stat().st_size) > MAX_FILE_BYTES:
                raise CheckError(
                    f"{folder / file} would have {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Keep the most "
                    "confident predictions."
                )
        card = replace(card, files={file: file_digest(partial / file) for file in parts})
        write_card(partial / CARD_NAME, card.as_written())
        if scores:
            write_card(partial / SCORES_NAME, scores)
    version, count = pinned.pin.version, len(tested.boxes)
    return Submitted(folder, name, version, count, card.min_score, scores, target.submit_to, target.synthetic, shapes)


def _stored(boxes: Boxes, images: ImageSet, shapes: Shapes, source: str) -> Boxes:
    boxes = as_submitted(boxes, images, shapes)
    if shapes == "outlines":
        require_masks(boxes, source)
    return boxes


def _board_target(folder: Path, dataset: DatasetRef | None, *, needs_validation: bool) -> _Target:
    board, pinned = read_board(folder)
    if dataset is None and needs_validation and pinned.validation is None:
        dataset = board.release
    if dataset is None:
        return _Target(with_remembered_ids(pinned), None, board.submit_to, pinned.labels.ids_are_held, board.synthetic)
    source = _require_version(dataset, pinned.pin.version, pinned.name)
    complete = board_truth_of(source, pinned.pin, pinned.name)
    return _Target(complete, source, board.submit_to, pinned.labels.ids_are_held, board.synthetic)


def _dataset_target(
    ref: DatasetRef,
    dataset: DatasetRef | None,
    split: str | None,
    views: str | Collection[str] | None,
    shapes: Shapes | None,
) -> _Target:
    source = open_dataset_or_release(ref)
    release, name = release_of(source), str(source)
    link = release.board if release else None
    pin = pin_of(
        source, split or "test", views or (link.views if link else None), shapes or (link.shapes if link else "boxes")
    )
    source = source if dataset is None else _require_version(dataset, pin.version, name)
    # The boards of a release of format 1 know only the images' own ids.
    older = release is not None and release.format == 1
    synthetic = bool(source.images.column("synthetic").any())
    return _Target(board_truth_of(source, pin, name), source, link.submit_to if link else None, not older, synthetic)


def _require_version(ref: DatasetRef, version: str, name: str) -> Dataset:
    dataset = open_dataset_or_release(ref)
    if (source := at_version(dataset, version)) is None:
        found = version_of(dataset)[:12]
        raise CheckError(f"{ref} is version {found}, and {name} is pinned to {version[:12]}. Give the pinned version.")
    return source


def _test_predictions(
    given: PredictionsRef, pinned: BoardTruth, classes: Classes | None, columns: str | None
) -> Predictions:
    """Return predictions with the ids of the board's labels, whether they were made on a held release or not."""
    raw, name = raw_predictions_of(given, columns=columns, outlines=pinned.pin.shapes == "outlines"), name_of(given)
    if not len(raw.boxes):
        log.warning(f"There are no boxes in {name}, so every label counts as missed.")
    keys: list[int | str] = [*(raw.image_names or np.unique(raw.boxes.image_id).tolist())]
    numbers = {number_in(key) for key in [*keys, *(image.name for image in raw.ran_on or ())]}
    listing = pinned.listing(held=True)
    if listing and numbers & {image.id for image in listing.images + listing.unscored_images}:
        found = load_predictions(raw, listing.image_set(pinned.name, pinned.pin.split), classes=classes)
        own = {held: one for one, held in pinned.held_ids.items()}
        ran_on = found.ran_on and tuple(replace(image, id=own.get(image.id, image.id)) for image in found.ran_on)
        found = Predictions(with_own_ids(found.boxes, pinned), found.min_score, ran_on=ran_on)
    elif pinned.labels.ids_are_held and keys:
        raise InputError(
            f"{name}: none of its images is among those of {pinned.name}, which lists them under held ids.\n"
            "If the predictions were made on a complete copy of the dataset, name that with --dataset. "
            "Otherwise predict on the test images of the board's release."
        )
    else:
        found = load_predictions(raw, pinned.images, classes=classes)
    require_few_enough(found.boxes, name)
    return found


def _warn_of_bare_images(predictions: Predictions, labels: BoardLabels, source: str) -> None:
    """Warn if the detector seems to have skipped a kind of view, unless a record says that it ran on every image."""
    if predictions.ran_on is not None or not len(predictions.boxes):
        return
    with_boxes = np.isin([image.id for image in labels.images], predictions.boxes.image_id)
    kinds = np.array([image.view for image in labels.images], object)
    sentence = unpredicted_part(kinds, with_boxes, "kind of view")
    # A board that holds its labels, or an older one, does not list the kinds.
    if not any(kinds) and (bare := int((~with_boxes).sum())) >= _MANY_WITHOUT_BOXES * len(kinds):
        sentence = f"No box is on {bare:,} of the {len(kinds):,} images, so any labels there count as missed."
    if sentence:
        log.warning(f"{source}: {sentence} Check that the detector ran on all of the board's images.")


def _require_unseen(predictions: Predictions, target: _Target) -> int:
    """Stop if the model learnt from scored images, and return how many others overlap its training images.

    Images that the dataset flags as overlapping the train split are not counted. Every model has seen that ground, and
    the board also shows scores without them. An unflagged copy of a training image counts as an overlap.
    """
    scored = target.pinned.images
    flagged = overlapping_train(scored)
    if target.pinned.truth is None:
        # A board that holds its labels holds its flags too, so those of the submitter's copy are used.
        flagged = scored.images.has("id", (image.id for image in predictions.ran_on or () if image.overlaps_train))
    clear = scored.where(~flagged)
    learnt = clear.images.has("id", ids_seen(predictions.ran_on, "trained", "validated"))
    if count := int((learnt & ~copies_of_train(clear)).sum()):
        raise CheckError(
            f"the model was trained or tuned on {count:,} of the {len(scored.images):,} images of {scored.name}, so "
            "its "
            "score could not be compared with other models'.\nTrain it again on the train split of the board's version."
            + (
                ""
                if target.source
                else " If it was trained on that split, name your copy of that version with --dataset."
            )
        )
    if count := int((learnt | clear.images.has("id", ids_seen(predictions.ran_on, "overlap"))).sum()):
        log.warning(
            f"The model's training images overlap {counted(count, 'scored image')}, so the board will give it no rank."
        )
    return count


def _is_recaptured(source: Dataset | None, scored: ImageSet) -> bool:
    if source is None:
        return False
    return bool(recaptured(source.images.where(source.images.has("id", scored.images.column("id"))), source).any())
