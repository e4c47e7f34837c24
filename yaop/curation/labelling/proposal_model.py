"""Train Scarp on the images that are labelled so far, and propose labels in the rest.

Training and proposing are separate steps. The App trains in another process, and takes the proposals only at a sync,
after it has merged the user's decisions on the earlier ones.
"""

import os
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from yaop import atomic
from yaop.curation.dataset_predictions import predictions_on
from yaop.curation.label_boxes import without_unmapped
from yaop.curation.labelling.proposals import HELD_OUT, propose_in
from yaop.curation.working_folder import working_folder
from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.store import Dataset, open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.errors import InputError, require_extra
from yaop.progress import log
from yaop.records.boxes import Boxes, threshold_or_default
from yaop.records.rows import Image
from yaop.records.table import Table

MODEL_FOLDER = "proposal-model"
"""The model is kept under this name in the dataset's folder. It is no part of any version or release."""
DEFAULT_MINUTES = 2.0
_MOST_PER_LABEL = 3
"""On average an image gets at most this many proposals for each label that a reviewed image has, or for one label."""


@dataclass(frozen=True)
class Proposed:
    """The result of `train_and_propose`."""

    model: Path
    boxes: int
    outlines: int
    replaced: int
    """The number of the previous model's proposals that nobody had decided, and that were removed."""
    label_next: list[str]
    """The names of the images that the model ran on, starting with those that would teach it most."""


class _Round(msgspec.Struct):
    """What the last model proposed."""

    labels: list[int] = []
    images: list[int] = []
    """The ids of the images, in the order in which to label them."""


def _round_path(root: Path) -> Path:
    return working_folder(root.resolve()) / "proposed.json"


def _last_round(root: Path) -> _Round:
    return msgspec.json.decode(path.read_bytes(), type=_Round) if (path := _round_path(root)).exists() else _Round()


def waiting_path(root: Path) -> Path:
    """Return the file that holds a finished model's predictions until they are proposed."""
    return working_folder(root.resolve()) / "waiting.parquet"


def teaching_ranks(root: Path) -> dict[int, int]:
    """Return each image's place, from 1, in the order in which the last model would have them labelled."""
    return {image: rank for rank, image in enumerate(_last_round(root).images, 1)}


def images_to_propose_in(dataset: Dataset) -> Table[Image]:
    """Return the unreviewed images outside val and test. Labels there would favour the model that proposed them."""
    images = dataset.images.where(~dataset.images.column("reviewed") & ~dataset.images.has("split", HELD_OUT))
    return images.where(np.array([dataset.pixels_path(image) is not None for image in images], bool))


def images_to_learn_from(dataset: Dataset) -> Table[Image]:
    """Return the reviewed images of the train split, or all reviewed images if the dataset has no splits."""
    images = dataset.images
    split = None if images.has("split", [None]).all() else "train"
    return images.where(images.column("reviewed") & images.has("split", [split]))


def require_trainable(dataset: Dataset) -> None:
    """Stop unless there is something to learn from and somewhere to propose."""
    require_extra("models")
    if not len(images_to_learn_from(dataset)):
        raise InputError(
            f"{dataset} has no reviewed training image. Label some images and mark them as reviewed. If the dataset "
            "has splits, `yaop dataset split` gives new images theirs."
        )
    if not len(images_to_propose_in(dataset)):
        raise InputError(f"{dataset} has no unreviewed image outside val and test. Import more images to label.")


def train_for_proposals(root: Path, minutes: float, settings: Mapping[str, Any] | None, device: str) -> None:
    """Train the model, and leave its predictions waiting. The previous model is replaced only if both succeed."""
    from yaop.detectors.predict import predict
    from yaop.detectors.training.train import train
    from yaop.detectors.validation import has_learnt

    require_trainable(dataset := open_dataset(root))
    try:
        lock = FileLock(working_folder(root.resolve()) / "training.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"a model is being trained on {root} already. Wait until it is done.") from None
    with lock:
        model, unfinished = root / MODEL_FOLDER, working_folder(root.resolve()) / "unfinished" / MODEL_FOLDER
        shutil.rmtree(unfinished, ignore_errors=True)
        figures = train(
            "scarp", dataset, unfinished, minutes=minutes, settings=settings, device=device
        ).model.validation
        if figures and not has_learnt(truth_of(dataset), figures):
            raise InputError(
                f"the model in {unfinished} is too weak to propose labels, so the earlier proposals stay. "
                "Train for longer, or label more images."
            )
        dataset = open_dataset(root)
        dataset.images = images_to_propose_in(dataset)
        predict(unfinished, dataset, found := unfinished.with_name("found.parquet"), device=device)
        shutil.rmtree(model, ignore_errors=True)
        shutil.move(unfinished, model)
        found.replace(waiting_path(root))


def teaching_order(images: Table[Image], boxes: Boxes, threshold: float) -> list[Image]:
    """Order images by the model's doubt, taking one image of each piece of ground before a second of any.

    A box's doubt is 1 at the threshold, and falls steeply to 0 at a confidence of 0 or 1.
    """
    doubts = np.interp(boxes.score, [0, threshold, 1], [0, 1, 0]) ** 4
    doubt = np.bincount(np.searchsorted(images.column("id"), boxes.image_id), doubts, len(images))
    seen, turns = Counter[object](), []
    for image in (images.rows[row] for row in np.argsort(-doubt, kind="stable")):
        ground = image.view.target if image.view else ("image", image.id) if image.group is None else image.group
        seen[ground] += 1
        turns.append((seen[ground], image))
    return [image for _, image in sorted(turns, key=lambda turn: turn[0])]


def _plausible_threshold(dataset: Dataset, images: int, boxes: Boxes, threshold: float) -> float:
    """Raise a threshold that would bury the images in proposals, as one that was chosen on a few labels may."""
    reviewed, labels = images_to_learn_from(dataset), without_unmapped(dataset.labels)
    known = (labels.has("image_id", reviewed.column("id")) & labels.has("state", ["accepted"])).sum()
    most = int(_MOST_PER_LABEL * images * max(known / max(len(reviewed), 1), 1))
    if (boxes.score >= threshold).sum() <= most:
        return threshold
    log.warning(f"the model finds far more landslides than your labels have, so only its {most:,} surest are proposed.")
    return float(np.sort(boxes.score)[-most])


def propose_waiting(root: Path) -> Proposed:
    """Replace the previous model's undecided proposals with the waiting predictions, which are then used up."""
    try:
        with edit_dataset(root) as dataset:
            labels, images = dataset.labels, images_to_propose_in(dataset)
            found, _ = predictions_on(dataset, waiting_path(root), None, None)
            stale = labels.has("id", _last_round(root).labels) & labels.has("state", ["proposed"])
            dataset.labels = kept = labels.where(~stale)
            boxes = found.boxes[np.isin(found.boxes.image_id, images.column("id"))]
            threshold = _plausible_threshold(dataset, len(images), boxes, threshold_or_default(found.min_score))
            loaded = propose_in(dataset, replace(found, boxes=boxes), threshold)
            order = teaching_order(images, boxes, threshold)
            added = dataset.labels.without(kept.column("id")).column("id").tolist()
    except InputError:
        # Otherwise every later sync would fail on the same file.
        waiting_path(root).unlink()
        raise
    atomic.write_bytes(_round_path(root), msgspec.json.encode(_Round(added, [image.id for image in order])))
    waiting_path(root).unlink()
    names = [image.name for image in order]
    return Proposed(root / MODEL_FOLDER, loaded.proposed, loaded.outlines, int(stale.sum()), names)


def train_and_propose(
    folder: str | os.PathLike[str],
    *,
    minutes: float = DEFAULT_MINUTES,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> Proposed:
    """Train Scarp on a dataset's reviewed images, and propose labels in the unreviewed ones outside val and test.

    The proposals replace those of the previous call that nobody has decided. The model replaces the one in the
    dataset's folder `proposal-model`. `settings` changes the recipe, as in `train`.
    """
    train_for_proposals(root := writable_root(folder), minutes, settings, device)
    return propose_waiting(root)
