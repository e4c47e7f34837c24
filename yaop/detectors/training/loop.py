"""The training loop: steps, validation, the choice of weights, and checkpoints."""

import itertools
import math
import pickle
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from msgspec import structs
from torch import Tensor

from yaop import atomic
from yaop.detectors.calibration import tuned
from yaop.detectors.engines.network_detector import NetworkDetector
from yaop.detectors.engines.torch_engine import PlainEngine
from yaop.detectors.inference.detect_images import detect_images
from yaop.detectors.model_folder import CHECKPOINT_NAME, CURVES_NAME, HISTORY_NAME, SHEET_NAME, Effort, ModelInfo
from yaop.detectors.networks.device import Device, pick_device
from yaop.detectors.networks.from_recipe import build_network
from yaop.detectors.networks.weights import first_network, write_weights
from yaop.detectors.training.augmentation import Augmenter
from yaop.detectors.training.batches import Batch, Batches, BatchKey
from yaop.detectors.training.learner import Learner
from yaop.detectors.training.processes import from_first_process, process_place
from yaop.detectors.training.samples import Samples
from yaop.detectors.training.schedule import Schedule, rates
from yaop.detectors.training.task import TrainingTask
from yaop.detectors.training.training_pictures import CURVES, write_curves, write_sheet
from yaop.detectors.validation import merit, validation_figures
from yaop.errors import InputError, counted
from yaop.formats.sheets import write_csv
from yaop.progress import log
from yaop.records.rows import stable_id
from yaop.records.truth import Truth

CHECKPOINT_EVERY_S = 20.0
"""The shortest time between checkpoints, and so roughly the most work that an interruption loses."""
_CHECKPOINT_SHARE = 0.02
"""Checkpoints are written less often if they would take more than this fraction of the time."""
_VALIDATION_SHARE = 0.08
"""With a budget in minutes, validation is skipped once it has used this fraction of the time so far."""
_MAX_REPORTS = 20
"""The history has at most this many rows, evenly spaced over the schedule."""
_HELD_BACK_SHARE = 0.7
"""Held-back images choose the thresholds after this fraction of the schedule, and then train with the others."""
_TUNING_COST = 2.5
"""Tuning the thresholds takes about this many times as long as a validation."""
_WRITING_S = 1.5
"""This many seconds of the budget are reserved for writing the model."""


@dataclass
class _Progress:
    """What a checkpoint holds besides the learner's state. Checkpoints store these fields by name."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    validating_s: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_row: dict[str, float] = field(default_factory=dict)
    best_figures: dict[str, float] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    tuned: str = ""
    """The `ModelInfo` as JSON, once held-back images have chosen its thresholds."""


class _Trainer:
    def __init__(self, task: TrainingTask, info: ModelInfo, device: Device) -> None:
        job, lessons = task.job, task.lessons
        self.job, self.info, self.lessons, self.folder, self.device = job, info, lessons, task.folder, device
        self.began, self.classes = task.began, info.classes
        self.rejoin_at = _HELD_BACK_SHARE if lessons.tuned_on == "held-back" and not task.is_member else math.inf
        self.rank, self.processes = process_place()
        recipe, checkpoint = info.recipe, task.folder / CHECKPOINT_NAME
        samples = Samples(lessons.train, recipe.training.image_px, outlines=info.outlining is not None)
        size = min(recipe.training.batch, len(samples))
        weights = lessons.weights_with(recipe.training.empty_share)
        self.batches = Batches(Augmenter(samples, recipe.augmentation), size, job.seed, weights, lessons.waiting)
        self.epochs_per_step = size * self.processes / len(samples)
        device.seed(job.seed)
        if resuming := checkpoint.exists():
            network = build_network(recipe, len(self.classes))
        else:
            network = first_network(recipe, self.classes, samples.box_sizes_px, task.start)
        self.learner = Learner(network, recipe.training, device, size)
        self.record = self._resume(checkpoint) if resuming else _Progress()
        self.schedule = Schedule(
            steps=math.ceil(job.epochs / self.epochs_per_step) if job.epochs else None,
            deadline=self.began + 60 * job.minutes if job.minutes else None,
            reserve_s=_WRITING_S,
            progress=self.record.progress,
        )

    def _resume(self, checkpoint: Path) -> _Progress:
        try:
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            raise InputError(f"{checkpoint} is damaged. Delete it to train from the start.") from None
        self.learner.restore(saved["learner"])
        record = _Progress(**saved["record"])
        self.began -= record.seconds
        log.info(f"Resuming at {record.progress:.0%} of the schedule.")
        return record

    def _checkpoint(self) -> float:
        """Write a checkpoint, and return the time at which the next is due."""
        before = time.monotonic()
        self.record.progress, self.record.seconds = self.schedule.progress, before - self.began
        with atomic.replacing(self.folder / CHECKPOINT_NAME) as partial, partial.open("wb") as file:
            torch.save({"learner": self.learner.state(), "record": vars(self.record)}, file)
        return before + max(CHECKPOINT_EVERY_S, (time.monotonic() - before) / _CHECKPOINT_SHARE)

    def batch_keys(self) -> Iterator[BatchKey]:
        for step in itertools.count(self.record.step):
            progress = self.schedule.by_steps(step)
            plain = progress >= 1 - self.job.recipe.augmentation.plain_share
            yield step * self.processes + self.rank, plain, progress >= self.rejoin_at

    def _engine(self) -> PlainEngine:
        return PlainEngine(self.learner.average, self.info.recipe.training.image_px, self.device)

    def _validate(self, val: Truth) -> dict[str, float]:
        before = time.monotonic()
        detector = NetworkDetector("Validating", self.classes, None, self._engine(), self.info.outlining)
        figures = validation_figures(val, detect_images(detector, val).boxes)
        took = time.monotonic() - before
        self.record.validating_s += took
        self.schedule.reserve_s = (1 + _TUNING_COST) * took + _WRITING_S
        return figures

    def _report(self, losses: list[dict[str, Tensor]]) -> None:
        """Add a row to the history, and keep the averaged weights if they are the best so far."""
        record, progress = self.record, self.schedule.progress
        means = {f"loss_{name}": torch.stack([step[name] for step in losses]).mean().item() for name in losses[0]}
        if not math.isfinite(total := sum(means.values())):
            raise InputError(f"the training diverged at step {record.step}. Train again with a lower training.rate.")
        row = {"epoch": record.step * self.epochs_per_step, "minutes": (time.monotonic() - self.began) / 60, **means}
        line = f"{progress:4.0%}  epoch {row['epoch']:5.1f}  {row['minutes']:5.1f} min  loss {total:.4f}"
        affordable = not self.job.minutes or record.validating_s < _VALIDATION_SHARE * 60 * self.job.minutes * progress
        has_val = self.lessons.tuned_on == "val"
        figures = self._validate(self.lessons.val) if has_val and (affordable or progress == 1) else {}
        if shown := {key: figures[key] for key in CURVES if key in figures}:
            row |= shown
            line += "  validation " + "  ".join(f"{CURVES[key]} {value:.3f}" for key, value in shown.items())
        # A few held-back images can choose a threshold, but between weights they would choose by chance.
        if merit(figures) >= merit(record.best_figures) if figures else not has_val:
            record.best_row, record.best_figures = row, figures
            record.best_weights = {k: v.to("cpu", copy=True) for k, v in self.learner.average.state_dict().items()}
        record.history.append(row)
        log.info(line)

    def train(self, batches: Iterator[Batch]) -> None:
        record, schedule, settings = self.record, self.schedule, self.job.recipe.training
        reports = min(_MAX_REPORTS, self.job.epochs or _MAX_REPORTS)
        losses, checkpoint_due = [], time.monotonic() + CHECKPOINT_EVERY_S
        schedule.advance(record.step)
        while (before := schedule.progress) < 1:
            batch = next(batches)
            self.device.seed(stable_id(self.job.seed, record.step, self.rank))
            losses.append(self.learner.step(batch, record.step, *rates(settings, before, self.job.start is not None)))
            record.step += 1
            schedule.advance(record.step)
            schedule.progress = from_first_process(schedule.progress)
            if self.rank == 0 and schedule.progress >= self.rejoin_at and not record.tuned:
                record.tuned = msgspec.json.encode(tuned(self.info, self._engine(), self.lessons.val)).decode()
            if int(schedule.progress * reports) > int(before * reports):
                if self.rank == 0:
                    self._report(losses)
                losses = []
            if self.rank == 0 and schedule.progress < 1 and time.monotonic() >= checkpoint_due:
                checkpoint_due = self._checkpoint()

    def finish(self) -> ModelInfo:
        record = self.record
        self.learner.average.load_state_dict(record.best_weights)
        if record.tuned:
            info = msgspec.json.decode(record.tuned, type=ModelInfo)
        else:
            info = tuned(self.info, self._engine(), self.lessons.val)
        write_weights(self.folder, record.best_weights)
        columns = list({key: None for row in record.history for key in row})
        rows = [[f"{row[key]:.5g}" if key in row else "" for key in columns] for row in record.history]
        write_csv(self.folder / HISTORY_NAME, columns, rows)
        write_curves(self.folder / CURVES_NAME, record.history, self.job.recipe.name)
        effort = Effort(
            minutes=round((time.monotonic() - self.began) / 60, 2),
            hardware=f"{self.processes} × {self.device}" if self.processes > 1 else str(self.device),
            epochs=round(record.history[-1]["epoch"], 1),
            chosen_epoch=round(record.best_row["epoch"], 1),
        )
        parameters = sum(weight.numel() for weight in self.learner.network.parameters())
        return structs.replace(info, effort=effort, parameters=parameters)


def fit(task: TrainingTask, info: ModelInfo) -> ModelInfo:
    """Train a network into the task's folder, resuming from its checkpoint if it has one.

    Return `info` with the results added. Under `torchrun`, only the first process has results.
    """
    recipe, device = task.job.recipe, pick_device(task.device)
    with device.training():
        run = _Trainer(task, info, device)
        if run.rank == 0:
            images, side_px = counted(len(task.lessons.train.images), "image"), info.recipe.training.image_px
            log.info(f"Training {recipe.name} ({recipe.preset} preset) on {images} at {side_px} px, using {device}.")
            write_sheet(task.folder / SHEET_NAME, run.batches.samples(0, plain=False)[:16])
        with closing(run.batches.stream(run.batch_keys(), device)) as batches:
            run.train(batches)
    return run.finish() if run.rank == 0 else info
