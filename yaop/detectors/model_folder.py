"""A model folder: `model.json`, which describes the model, beside its weights or its members."""

import csv
import hashlib
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yaop import atomic
from yaop.dataset.truth_selection import Unverified
from yaop.detectors.recipe import NetworkSettings, Recipe, ScarpSettings
from yaop.errors import InputError
from yaop.formats.text import read_json, read_text
from yaop.records.rows import Colouring, TruthRule, ViewKind

FORMAT = 2
"""The version of `model.json` that yaop writes. Format 1 only lacks some fields, so it is read as it is."""
INFO_NAME = "model.json"
WEIGHTS_NAME = "model.safetensors"
HISTORY_NAME = "history.csv"
CURVES_NAME = "curves.png"
SHEET_NAME = "samples.jpg"
SEEN_NAME = "seen.parquet"
"""The private record of the model's training and validation images."""
MEMBERS_NAME = "members"
CHECKPOINT_NAME = "checkpoint.pt"
JOB_NAME = "unfinished.json"
"""This file holds the job until the training has finished."""

Calibration = tuple[float, float]
"""The slope and intercept that turn the log odds of a network's confidence into those of a true positive."""
TunedOn = Literal["val", "held-back", "train"]
"""What chose a model's thresholds: a val split, training images that were held back until then, or trained images."""


class Outlining(Struct, frozen=True):
    """How a network's map of landslide area becomes outlines."""

    level: float = 0.5
    """Outlines follow the map's contour at this probability."""
    calibration: Calibration | None = None
    """An outline's confidence comes from its box and the map together, so it is calibrated after they are combined."""


class Job(Struct, frozen=True, kw_only=True):
    """Everything that decides the result of a training.

    `start_digest` hashes the names of this class, its fields and the classes inside it, so they must not be renamed.
    """

    recipe: Recipe
    dataset: str
    """The hash of the dataset's content."""
    other_datasets: tuple[str, ...] = ()
    """The hashes of the datasets that add training images."""
    views: tuple[ViewKind, ...] | None = None
    unverified: Unverified = "ignore"
    """With the dataset, this decides the truth rule. `ModelInfo.rule` states the result."""
    seed: int = 0
    minutes: float | None = None
    epochs: int | None = None
    """The training ends when it reaches `minutes` or `epochs`, whichever comes first."""
    start: str | None = None
    """The `start_digest` of the model that is fine-tuned, if there is one."""


class Effort(Struct, frozen=True, kw_only=True):
    """The time and hardware that a training used."""

    minutes: float
    hardware: str
    epochs: float = 0
    chosen_epoch: float = 0
    """The epoch whose weights were kept."""


class _Versioned(Struct, frozen=True, kw_only=True):
    format: int = FORMAT


class ModelInfo(_Versioned, frozen=True, kw_only=True):
    """The contents of `model.json`, which describes a finished model."""

    name: str
    job: Job
    classes: tuple[str, ...]
    training_images: int
    synthetic: bool
    """Whether any training image was synthetic."""
    effort: Effort
    parameters: int = 0
    min_score: float | None = None
    """The confidence threshold, which is chosen on the validation images."""
    calibration: Calibration | None = None
    sides_px: tuple[int, int] | None = None
    """The median and the maximum of the training images' longer sides. Much larger images are cut into tiles."""
    camera: tuple[float, float] | None = None
    """The training views' median range in metres and field of view in degrees. A survey uses them by default."""
    validation: dict[str, float] = {}
    """The scores on the validation images, or on those held back. It is empty if there were none."""
    boxes: tuple[tuple[float, float, float, float, float, int], ...] = ()
    """Only `fixed-box` has these. Each is x1, y1, x2, y2 as fractions of the image, a confidence and a class."""
    members: tuple[str, ...] = ()
    """Only a fusion has these. Each is a folder inside the fusion's own, or the absolute name of another model."""
    fusion_iou: float | None = None
    rule: TruthRule | None = None
    """The rule for which sites were ground truth in training. Older models did not record it."""
    colourings: tuple[Colouring | None, ...] = ()
    """The bands, stretch and shading of the training images, most common first. None means plain 8-bit RGB."""
    outlining: Outlining | None = None
    """Only a network that draws outlines has this."""
    image_px: int | None = None
    """The side of the network's input, if the size of the labels made it smaller than the recipe's."""
    tuned_on: TunedOn = "val"

    @property
    def recipe(self) -> Recipe:
        """The job's recipe with the choices that depended on the data, which together describe the network."""
        recipe = self.job.recipe
        if isinstance(recipe.model, ScarpSettings):
            recipe = replace(recipe, model=replace(recipe.model, outlines=self.outlining is not None))
        return replace(recipe, training=replace(recipe.training, image_px=self.image_px or recipe.training.image_px))

    @property
    def unverified(self) -> Unverified | None:
        """The value of `unverified` that gives any dataset this model's truth rule, or None if that is unknown."""
        if self.rule is None:
            return "truth" if self.job.unverified == "truth" else None
        return "ignore" if self.rule == "verified-only" else "truth"


def is_model(folder: Path) -> bool:
    """Return whether `train` wrote the folder, even if the training is unfinished."""
    return (folder / INFO_NAME).is_file() or (folder / JOB_NAME).is_file()


def read_info(folder: Path) -> ModelInfo:
    """Read a finished model's `model.json`."""
    if not (folder / INFO_NAME).is_file():
        if is_model(folder):
            raise InputError(f"the training in {folder} is not finished. Run the same `yaop train` again to resume it.")
        raise InputError(f"{folder} is not a model that `yaop train` wrote: it has no {INFO_NAME}. Check the path.")
    if (stored := read_json(folder / INFO_NAME, _Versioned).format) not in range(1, FORMAT + 1):
        raise InputError(f"{folder} has model format {stored}, and this yaop reads up to {FORMAT}. Upgrade yaop.")
    return read_json(folder / INFO_NAME, ModelInfo)


def is_own_member(name: str) -> bool:
    """Return whether an entry of `ModelInfo.members` is a folder inside the fusion's own."""
    return bool(re.fullmatch(rf"{MEMBERS_NAME}/\d+(-[^/\\]+)?", name))


def model_folders(folder: Path) -> list[Path]:
    """Return a model's folder, followed by the folders of the members inside it at any depth."""
    members = filter(is_own_member, read_info(folder).members)
    return [folder, *(inner for member in members for inner in model_folders(folder / member))]


def outside_members(folder: Path) -> list[str]:
    """Return the names of a fusion's members, at any depth, that are not inside its folder."""
    return [name for each in model_folders(folder) for name in read_info(each).members if not is_own_member(name)]


def own_networks(folder: Path) -> list[Path]:
    """Return the folders of the trained networks in a model: its own, or those of a fusion's members."""
    return [each for each in model_folders(folder) if isinstance(read_info(each).job.recipe.model, NetworkSettings)]


def _stored_repr(value: object, stored: Any) -> str:
    """Return `repr(value)` without the fields that the stored JSON lacks."""
    if not isinstance(value, Struct):
        return repr(value)
    names = [name for name in value.__struct_fields__ if name in stored]
    fields = ", ".join(f"{name}={_stored_repr(getattr(value, name), stored[name])}" for name in names)
    return f"{type(value).__name__}({fields})"


def start_digest(folder: Path) -> str:
    """Return the `Job.start` of a training that fine-tunes this model.

    Only the stored fields enter it, so a training still resumes after an upgrade has added fields to `ModelInfo`.
    """
    described = _stored_repr(read_info(folder), read_json(folder / INFO_NAME, dict[str, Any]))
    return hashlib.sha256(described.encode()).hexdigest()


def read_history(folder: Path, column: str) -> tuple[tuple[float, float], ...]:
    """Return one column of the training history as pairs of epoch and value. Only networks have a history."""
    if not (folder / HISTORY_NAME).is_file():
        return ()
    rows = csv.DictReader(read_text(folder / HISTORY_NAME).splitlines())
    return tuple((float(row["epoch"]), float(row[column])) for row in rows if row.get(column))


def record_bytes(record: Struct) -> bytes:
    """Encode a record as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def write_record(path: Path, record: Struct) -> None:
    """Write a record as JSON."""
    atomic.write_bytes(path, record_bytes(record))
