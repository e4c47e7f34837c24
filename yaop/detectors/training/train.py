"""The `train` command, which turns a recipe and a dataset into a model folder."""

import math
import os
import shutil
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from yaop import atomic
from yaop.dataset.store import Dataset, DatasetRef, open_dataset
from yaop.dataset.truth_selection import Unverified, rule_of, view_kinds
from yaop.detectors.engines.compiling import compile_if_worthwhile
from yaop.detectors.fixed_box import FixedBox, typical_boxes
from yaop.detectors.fused import fuse_members, fusion_iou
from yaop.detectors.inference.detect_images import detect_images
from yaop.detectors.loading import load_members
from yaop.detectors.model_folder import (
    INFO_NAME,
    SEEN_NAME,
    SHEET_NAME,
    Effort,
    Job,
    ModelInfo,
    Outlining,
    is_own_member,
    read_info,
    start_digest,
    write_record,
)
from yaop.detectors.model_location import locate_model
from yaop.detectors.recipe import FixedBoxSettings, FusionSettings, NetworkSettings, Recipe, ScarpSettings
from yaop.detectors.recipe_files import is_recipe, load_recipe, merged
from yaop.detectors.training.folder_claim import claimed, finished_model
from yaop.detectors.training.fusion_members import (
    check_members,
    member_places,
    member_recipe,
    require_same_members,
    trained_recipes,
)
from yaop.detectors.training.lessons import Lessons, lessons_of
from yaop.detectors.training.processes import from_first_process, process_group, process_place
from yaop.detectors.training.task import TrainingTask
from yaop.detectors.training_record import read_seen, seen_images, write_seen
from yaop.detectors.validation import has_learnt, has_outlines, matching_threshold, validation_figures
from yaop.errors import InputError, require_extra
from yaop.geometry.box_math import area
from yaop.progress import log
from yaop.records.truth import Truth

_MEMBERS_SHARE = 0.95
"""This fraction of a fusion's minutes goes to training its members. The rest is for choosing its thresholds."""
_SMALLEST_INPUT_PX = 224
"""The backbones were pretrained at this size, and their features are poor at a smaller one."""


@dataclass(frozen=True)
class Trained:
    """A trained model. It can be passed to `predict` in place of its folder."""

    folder: Path
    model: ModelInfo
    reused: bool
    """Whether the folder already held the finished result of the same job, so that nothing was trained."""

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def recipe_for(
    name: str | os.PathLike[str], preset: str | None, settings: Mapping[str, Any] | None, device: str
) -> Recipe:
    """Load the recipe with the given preset. The default preset is `paper` on a GPU and `cpu` otherwise."""
    recipe = load_recipe(name, preset or "cpu", settings)
    if preset or isinstance(recipe.model, FixedBoxSettings):
        return recipe
    require_extra("models")
    from yaop.detectors.networks.device import pick_device

    return load_recipe(name, "paper", settings) if pick_device(device).is_gpu else recipe


def _unverified_setting(dataset: Dataset, asked: Unverified | None) -> Unverified:
    """Return the `Job.unverified` that gives the truth rule asked for, or else the dataset's own rule.

    If both values would do, "ignore" is used, because older models store that value when no option was given.
    """
    return "ignore" if asked != "truth" and rule_of(dataset, asked) == rule_of(dataset, "ignore") else "truth"


def _train_fixed_box(task: TrainingTask, info: ModelInfo) -> ModelInfo:
    info = structs.replace(info, boxes=typical_boxes(task.lessons.train), min_score=0.0)
    figures = validation_figures(task.lessons.val, detect_images(FixedBox(info), task.lessons.val).boxes)
    return structs.replace(info, validation=figures)


def _add_member(task: TrainingTask, member: str, place: str, to_train: int) -> str:
    """Train or copy one member of a fusion, and return its entry for `ModelInfo.members`."""
    job, folder = task.job, task.folder / place
    if is_recipe(member):
        minutes = job.minutes and _MEMBERS_SHARE * job.minutes / to_train
        job = structs.replace(job, recipe=member_recipe(job.recipe, member), minutes=minutes)
        start = task.start / place if task.start else None
        inner = replace(task, job=_with_default_epochs(job), folder=folder, start=start, began=time.monotonic())
        _run_task(replace(inner, is_member=True))
    elif (source := locate_model(member)).info is None:
        return source.absolute_name
    elif process_place()[0] == 0 and not folder.exists():
        with atomic.new_folder(folder) as partial:
            shutil.copytree(source.path, partial, dirs_exist_ok=True)
    return place


def _warn_of_no_record(model: object) -> None:
    log.warning(f"{model} has no record of its training images. Check yourself that none of them is a test image.")


def _train_fusion(task: TrainingTask, info: ModelInfo, settings: FusionSettings) -> ModelInfo:
    to_train = sum(map(is_recipe, settings.members))
    names = [_add_member(task, member, place, to_train) for member, place in member_places(settings)]
    if process_place()[0] != 0:
        return info
    began, members = time.monotonic(), load_members(task.folder, names, task.device)
    folders = [task.folder / name for name in names if is_own_member(name)]
    own = [read_info(folder) for folder in folders]
    for member, name in zip(settings.members, names, strict=True):
        if not is_recipe(member) and not (task.folder / name / SEEN_NAME).is_file():
            _warn_of_no_record(member)
    write_seen(task.folder, map(read_seen, [task.folder, *folders]))
    val = task.lessons.val
    found = [detect_images(member, val) for member in members]
    iou = fusion_iou(settings, val, found)
    boxes = fuse_members(settings, found, iou).boxes
    figures = validation_figures(val, boxes, None if settings.cut is None else 0.0)
    minutes = sum(member.effort.minutes for member in own) + (time.monotonic() - began) / 60
    return structs.replace(
        info,
        members=tuple(names),
        fusion_iou=iou,
        colourings=tuple(dict.fromkeys(each for member in own for each in member.colourings)) or info.colourings,
        validation=figures,
        min_score=figures.get("min_score", matching_threshold(val, boxes)),
        parameters=sum(member.parameters for member in own),
        effort=Effort(minutes=round(minutes, 2), hardware="; ".join(sorted({each.effort.hardware for each in own}))),
    )


def _with_default_epochs(job: Job) -> Job:
    """Give a network its recipe's number of epochs, if the job has no limit of its own."""
    if job.minutes or job.epochs or isinstance(job.recipe.model, FixedBoxSettings | FusionSettings):
        return job
    return structs.replace(job, epochs=job.recipe.training.epochs)


def _record_seen(task: TrainingTask) -> None:
    parts = [read_seen(task.start)] if task.start else []
    if task.start and not len(parts[0]):
        _warn_of_no_record(task.start)
    parts += [seen_images(task.lessons.train, "train")] if trained_recipes(task.job.recipe) else []
    write_seen(task.folder, [*parts, seen_images(task.lessons.val, "val")])


def _check_options(job: Job) -> None:
    """Stop or warn if the job has options for a network, but trains none."""
    if any(isinstance(recipe.model, NetworkSettings) for recipe in trained_recipes(job.recipe)):
        return
    if job.start:
        raise InputError(f"{job.recipe.name} trains no network, so it cannot be fine-tuned. Leave out --from.")
    if job.epochs or job.minutes or job.seed:
        # This is only a warning, because a suite gives the same options to all its recipes.
        log.warning(f"{job.recipe.name} trains no network, so epochs, minutes and seed do not apply to it.")


def with_sides(info: ModelInfo, train: Truth) -> ModelInfo:
    """Add the training images' size and camera to the model. `fixed-box` gets neither, because it works at any size."""
    if isinstance(info.job.recipe.model, FixedBoxSettings):
        return info
    sides = np.maximum(train.images.column("width_px"), train.images.column("height_px"))
    cameras = np.array([(image.view.range_m, image.view.fov_deg) for image in train.images if image.view])
    camera = (float(np.median(cameras[:, 0])), float(np.median(cameras[:, 1]))) if len(cameras) else None
    return structs.replace(info, sides_px=(int(np.median(sides)), int(sides.max())), camera=camera)


def _input_px(recipe: Recipe, train: Truth) -> int | None:
    """Return a smaller input than the recipe's if the labels are large enough for it, since that trains faster."""
    if (label_px := recipe.training.label_px) is None:
        return None
    labels, sides = train.boxes[~train.boxes.crowd], np.maximum(*map(train.images.column, ("width_px", "height_px")))
    relative = np.sqrt(area(labels.xyxy)) / sides[np.searchsorted(train.images.column("id"), labels.image_id)]
    side = max(32 * round(label_px / max(float(np.median(relative)), 1e-3) / 32), _SMALLEST_INPUT_PX)
    return side if side < recipe.training.image_px else None


def _finished(info: ModelInfo, lessons: Lessons) -> ModelInfo:
    """Warn if the model learnt nothing, and drop validation figures that come from its own training images."""
    if not isinstance(info.job.recipe.model, FixedBoxSettings) and not has_learnt(lessons.val, info.validation):
        images = {"val": "validation", "held-back": "held-back", "train": "training"}[lessons.tuned_on]
        log.warning(
            f"{info.name} has learnt nothing of use: its best F1 on the {images} images is "
            f"{info.validation['f1']:.2f}. Train for longer, and label more landslides. "
            f"Look at {SHEET_NAME} to check that the labels fit them."
        )
    return structs.replace(
        with_sides(info, lessons.train), validation={} if lessons.tuned_on == "train" else info.validation
    )


def _run_task(task: TrainingTask) -> Trained:
    job, first = task.job, process_place()[0] == 0
    done = from_first_process(first and finished_model(task.folder, job) is not None)
    require_same_members(task.folder, job.recipe)
    if done:
        log.info(f"{task.folder} already contains this training.")
        return Trained(task.folder, read_info(task.folder), reused=True)
    check_members(job.recipe)
    if not task.is_member:
        _check_options(job)
    draws_outlines = isinstance(job.recipe.model, ScarpSettings) and job.recipe.model.outlines
    info = ModelInfo(
        name=job.recipe.name,
        job=job,
        classes=tuple(task.lessons.train.categories.column("name")),
        training_images=len(task.lessons.train.images),
        synthetic=bool(task.lessons.train.images.column("synthetic").any()),
        effort=Effort(minutes=0, hardware="CPU"),
        rule=task.lessons.train.rule,
        colourings=tuple(
            each for each, _ in Counter(image.colouring for image in task.lessons.train.images).most_common()
        ),
        outlining=Outlining() if draws_outlines and has_outlines(task.lessons.train.boxes) else None,
        image_px=_input_px(job.recipe, task.lessons.train),
        tuned_on=task.lessons.tuned_on,
    )
    with claimed(task.folder, job) if first else nullcontext():
        # The record is written first, so that reading the images counts against the budget in minutes.
        if first and not (task.folder / SEEN_NAME).exists():
            _record_seen(task)
        match job.recipe.model:
            case FixedBoxSettings():
                info = _train_fixed_box(task, info)
            case FusionSettings() as settings:
                info = _train_fusion(task, info, settings)
            case _:
                require_extra("models")
                from yaop.detectors.training.loop import fit

                info = fit(task, info)
        if first:
            write_record(task.folder / INFO_NAME, _finished(info, task.lessons))
    if first and isinstance(job.recipe.model, NetworkSettings):
        compile_if_worthwhile(info, task.folder, task.lessons.val, task.device)
    # The other processes wait here until the first has written the model.
    from_first_process(0)
    return Trained(task.folder, read_info(task.folder), reused=False)


def train(
    recipe: str | os.PathLike[str],
    dataset: DatasetRef | Sequence[DatasetRef],
    output: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    start: str | os.PathLike[str] | None = None,
    views: str | Collection[str] | None = None,
    unverified: Unverified | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Trained:
    """Train a recipe on a dataset's train split, and choose its weights and confidence threshold on the val split.

    Given several datasets, the model is for the first. The others only add training images, and an image is left out
    if it shows the val or test ground of another dataset. With no val split, some training ground is held back.

    The training ends after `minutes` or `epochs`, whichever comes first. With neither, it runs for the recipe's epochs.
    `settings` changes the recipe, as in `{"training.batch": 8}`, and `start` is a model to fine-tune. Repeating the
    same call resumes a training that was stopped, or returns the model if it had finished.
    """
    began = time.monotonic()
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be more than 0 minutes, but it is {minutes}.")
    if epochs is not None and epochs < 1:
        raise InputError(f"--epochs must be 1 or more, but it is {epochs}.")
    if not 0 <= seed < 1 << 63:
        raise InputError(f"--seed must be 0 or more and less than 2^63, but it is {seed}.")
    if "preset" in (settings or {}):
        raise InputError("a preset is not a setting of the recipe. Choose it with --preset.")
    named = [dataset] if isinstance(dataset, str | os.PathLike | Dataset) else dataset
    if not (datasets := list({each.hash: each for each in map(open_dataset, named)}.values())):
        raise InputError("no dataset was given. Name at least one to train on.")
    opened = datasets[0]
    source = None if start is None else locate_model(start).path
    job = Job(
        recipe=recipe_for(recipe, preset, settings, device),
        dataset=opened.hash,
        other_datasets=tuple(each.hash for each in datasets[1:]),
        views=view_kinds(views) if views else None,
        unverified=_unverified_setting(opened, unverified),
        seed=seed,
        minutes=None if minutes is None else float(minutes),
        epochs=epochs,
        start=start_digest(source) if source else None,
    )
    if (epochs or minutes) and "epochs" in merged({}, settings or {}).get("training", {}):
        log.warning("The setting training.epochs is not used, because --epochs or --minutes sets the length.")
    with process_group(device):
        job = _with_default_epochs(job)
        return _run_task(TrainingTask(job, lessons_of(datasets, job), Path(output), source, device, began))
