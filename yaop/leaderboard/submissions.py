"""Read a submission's folder, which holds a JSON card and Parquet tables. Nothing in it is ever run or unpickled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import pyarrow.parquet as pq
from msgspec import Meta, Struct

from yaop.dataset.manifest import Digest
from yaop.dataset.releases.fields import Address, Line
from yaop.errors import CheckError
from yaop.evaluation.prediction_sources import read_predictions
from yaop.formats.bounded_parquet import require_bounded
from yaop.formats.predictions.raw_predictions import mapped_ids
from yaop.leaderboard.board_masks import with_measured_areas
from yaop.leaderboard.board_truth import BoardTruth, Pin
from yaop.leaderboard.submission_scores import FIGURES_OF, Figures
from yaop.leaderboard.untrusted_files import IGNORED_FILES, read_card, require_plain_name, unchanged_file
from yaop.records.boxes import Boxes, Predictions
from yaop.records.image_set import ImageSet
from yaop.records.outline_column import Shapes

CARD_NAME = "submission.json"
SCORES_NAME = "scores.json"

MAX_BOXES = 500_000
MAX_BOXES_PER_IMAGE = 1_000
MAX_MASK_BYTES = 24 << 20
MAX_FILE_BYTES = 32 << 20
"""This and the limits on boxes and masks keep a pull request small, and the check with pycocotools quick."""
_NEWER_FIELDS = ("overlapping_images", "ids_are_held")

BoxesName = Literal["predictions.parquet", "validation.parquet"]


class SubmissionCard(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The content of `submission.json`. Only the pin, the threshold and the digests can be verified."""

    format: Literal[1, 2] = 1
    """It is 2 only for a board of outlines, so that an older yaop refuses it and does not score its boxes."""
    name: Line
    link: Address | None = None
    licence: Line | None = None
    parameters: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    extra_data: Line | None = None
    """What the model learnt from besides the dataset's training split, pretraining included."""
    hardware: Line | None = None
    images_per_second: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None
    min_score: Annotated[float, Meta(ge=0, le=1)]
    recaptured: bool = False
    """Whether the model ran on images that were captured again, and not on the pixels that were labelled."""
    overlapping_images: Annotated[int, Meta(ge=0, le=10**9)] = 0
    """How many of the scored images show ground that the model trained on, besides those that the board knows of."""
    ids_are_held: bool = False
    """Whether `predictions.parquet` has the images' held ids, and not their own."""
    pin: Pin
    files: dict[BoxesName, Digest] = {}

    def as_written(self) -> dict[str, object]:
        """Return the file's content. Newer fields are left out where unused, so an older yaop can still verify it."""
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if value or name not in _NEWER_FIELDS}

    @property
    def threshold_is_derived(self) -> bool:
        """Whether the threshold was chosen by F1 on validation predictions, and not fixed by the submitter."""
        return "validation.parquet" in self.files


@dataclass(frozen=True, eq=False)
class Submission:
    """A submission that has been read, and that fits its board."""

    card: SubmissionCard
    predictions: Predictions
    validation: Predictions | None
    """The predictions on the val split. They are read only if the validation labels are available."""
    recorded: Figures | None
    """The scores stored in the folder, if any. They are not trusted."""


def require_few_enough(boxes: Boxes, place: object) -> None:
    """Stop if there are more boxes than a submission may have."""
    most = int(np.unique(boxes.image_id, return_counts=True)[1].max(initial=0))
    if len(boxes) > MAX_BOXES or most > MAX_BOXES_PER_IMAGE:
        raise CheckError(
            f"{place} has {len(boxes):,} boxes, and {most:,} in one image. The limits are {MAX_BOXES:,} and "
            f"{MAX_BOXES_PER_IMAGE:,}; keep the most confident boxes."
        )


def require_masks(boxes: Boxes, place: object) -> None:
    """Stop unless the predictions for a board of outlines have masks, and few enough to fit in a file."""
    stored = [] if boxes.outline is None else boxes.outline.stored[boxes.has_outline].tolist()
    if len(boxes) and not stored:
        raise CheckError(
            f"{place}: no prediction has an outline, and the board ranks by outlines. Predict with a model that gives "
            "masks or polygons."
        )
    if (size := sum(len(runs["counts"]) for runs in stored)) > MAX_MASK_BYTES:
        raise CheckError(
            f"{place} has {size:,} bytes of run lengths, and the limit is {MAX_MASK_BYTES:,}. Keep the most confident "
            "predictions."
        )


def renumbered(boxes: Boxes, ids: Mapping[int, int]) -> Boxes:
    """Return the boxes with other image ids, sorted by those, because the earlier order could reveal image names."""
    new = mapped_ids(boxes.image_id, ids)
    return replace(boxes, image_id=new)[np.argsort(new, kind="stable")]


def with_own_ids(boxes: Boxes, pinned: BoardTruth) -> Boxes:
    """Return boxes that have held ids with the ids that the board's labels use."""
    return renumbered(boxes, {held: own for own, held in pinned.held_ids.items()}) if pinned.held_ids else boxes


def _test_predictions(path: Path, card: SubmissionCard, pinned: BoardTruth) -> Predictions:
    if listing := pinned.listing(held=card.ids_are_held):
        predictions = _boxes(path, listing.image_set(pinned.name, pinned.pin.split), card.pin.shapes)
        if card.ids_are_held == pinned.labels.ids_are_held:
            return predictions
        return replace(predictions, boxes=with_own_ids(predictions.boxes, pinned))
    if pinned.truth:
        raise CheckError(
            f"{path} has held ids, which {pinned.name} does not list. Name its dataset with --truth, or submit "
            "that file again to the board's folder with `yaop leaderboard submit --dataset`."
        )
    # The board and the submission number the images differently. Only the dataset can match and score them.
    return _boxes(path, None, card.pin.shapes)


def _boxes(path: Path, images: ImageSet | None, shapes: Shapes) -> Predictions:
    require_bounded(path, max_values=MAX_BOXES, max_bytes=2 * MAX_FILE_BYTES)
    with pq.ParquetFile(path) as file:
        if shapes == "outlines" and any(one.null_count < len(one) for one in file.read(["outline_wkb"]).columns):
            raise CheckError(f"{path} has a polygon, and `yaop leaderboard submit` writes only masks. Submit it again.")
    predictions = read_predictions(path, images, outlines=shapes == "outlines")
    # The scorer leaves out images that a record omits or marks as seen, so a submitter could use one to cheat.
    if predictions.ran_on is not None:
        raise CheckError(
            f"{path} has a record of its images, which `yaop leaderboard submit` never writes. Submit it again."
        )
    require_few_enough(predictions.boxes, path)
    if shapes == "outlines":
        require_masks(predictions.boxes, path)
    return replace(predictions, boxes=with_measured_areas(predictions.boxes))


def read_submission(folder: Path, pinned: BoardTruth) -> Submission:
    """Read a submission, and stop if it was made for another pin or has been changed."""
    if folder.is_symlink() or not folder.is_dir():
        raise CheckError(f"{folder} is not a folder that `yaop leaderboard submit` wrote. Remove it.")
    require_plain_name(folder)
    card = read_card(folder / CARD_NAME, SubmissionCard)
    if extra := sorted(
        {path.name for path in folder.iterdir()} - {CARD_NAME, SCORES_NAME, *card.files, *IGNORED_FILES}
    ):
        raise CheckError(f"{folder} contains {extra[0]!r}, which is not part of a submission. Remove it.")
    if card.pin != pinned.pin:
        raise CheckError(
            f"{folder} was made for {card.pin}, and {pinned.name} is pinned to {pinned.pin}. Predict on that "
            "version, and submit again."
        )
    if "predictions.parquet" not in card.files:
        raise CheckError(f"{folder / CARD_NAME} names no predictions. Submit again.")
    paths = {name: unchanged_file(folder / name, digest, MAX_FILE_BYTES) for name, digest in card.files.items()}
    val, scores = pinned.validation_labels, folder / SCORES_NAME
    val_images = val.image_set(pinned.name, "val") if val and card.threshold_is_derived else None
    return Submission(
        card,
        replace(
            _test_predictions(paths["predictions.parquet"], card, pinned),
            min_score=card.min_score,
            model=card.name,
        ),
        _boxes(paths["validation.parquet"], val_images, card.pin.shapes) if val_images else None,
        read_card(scores, FIGURES_OF[card.pin.shapes]) if scores.is_symlink() or scores.exists() else None,
    )
