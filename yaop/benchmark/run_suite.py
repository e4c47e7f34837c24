"""The `benchmark` command, which runs a suite on a dataset from training to tables."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from yaop import atomic
from yaop.benchmark.row_predictions import RowRun, SuiteOptions, file_stem, run_entry
from yaop.benchmark.stages import Stage, stages_of
from yaop.benchmark.suite import Suite, load_suite
from yaop.benchmark.suite_figures import write_convergence, write_precision_recall, write_sweep
from yaop.benchmark.suite_report import Paired, SuiteRow, tables_of, write_suite_report
from yaop.benchmark.text_tables import TextTable
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.dataset.truth_selection import Unverified, view_kinds
from yaop.errors import CheckError
from yaop.evaluation.comparing import Differences, differences
from yaop.evaluation.fair_images import scorable, unseen_part
from yaop.evaluation.judgement import threshold_of
from yaop.evaluation.score import score_truth
from yaop.evaluation.score_tables import remarks
from yaop.formats.names import safe_name
from yaop.leaderboard.submitting import submit
from yaop.progress import log
from yaop.records.outline_column import Shapes
from yaop.records.predicted_images import in_common
from yaop.records.truth import Truth

_MARKER = ".yaop-benchmark"
"""This empty file marks a benchmark's output folder, whose results may be overwritten."""


@dataclass(frozen=True)
class Benchmarked:
    """What a suite found, and the files that it wrote."""

    title: str
    notes: list[str]
    rows: list[SuiteRow]
    paired: list[Paired]
    tables: list[TextTable]
    files: list[Path]


def _rows(runs: Collection[RowRun], seed: int) -> Iterator[SuiteRow]:
    """Score the rows of one stage on the same images. A test image that one model has seen is left out for all."""
    rivals = [run.predictions for run in runs]
    for run in runs:
        scores = score_truth(run.stage.test, run.on(run.stage.test), rivals=rivals, seed=seed, shapes=run.stage.shapes)
        yield SuiteRow(run.entry.name, run.stage.view, scores, run.facts)


def _on_scored_images(stage: Stage, runs: dict[str, RowRun]) -> dict[str, RowRun]:
    fair = replace(stage, test=scorable(stage.test, in_common([run.predictions.ran_on for run in runs.values()]))[0])
    return {name: replace(run, stage=fair) for name, run in runs.items()}


def _notes_on(runs: Collection[RowRun], rows: Collection[SuiteRow]) -> Iterator[str]:
    yield from remarks(*(row.scores for row in rows))
    for run in runs:
        if "min_score" not in run.facts.validation and run.predictions.min_score != 0:
            yield (
                f"{run.label} has no true positive on the validation images, so its confidence threshold of "
                f"{threshold_of(run.predictions):g} could not be tuned."
            )


def _pairs(suite: Suite, staged: list[dict[str, RowRun]]) -> Iterator[tuple[RowRun, RowRun]]:
    for runs in staged if suite.compare else []:
        yield from ((runs[str(suite.compare)], run) for name, run in runs.items() if name != suite.compare)
    for earlier, later in combinations(staged, 2):
        yield from zip(later.values(), earlier.values(), strict=True)


def _paired(first: RowRun, second: RowRun, seed: int) -> Paired:
    one, other = first.stage.test, second.stage.test

    def tested(truth: Truth, second_truth: Truth | None = None) -> Differences:
        return differences(
            truth,
            first.predictions,
            second.predictions,
            second_truth=second_truth,
            seed=seed,
            shapes=first.stage.shapes,
        )

    if one is not other:
        return Paired(first.label, second.label, tested(one, other))
    unseen = unseen_part(one)
    return Paired(first.label, second.label, tested(one), tested(unseen) if unseen else None)


def _figures(suite: Suite, staged: list[dict[str, RowRun]], stem: Path) -> Iterator[Path]:
    runs = [run for stage in staged for run in stage.values()]
    yield write_precision_recall(Path(f"{stem}-precision-recall.png"), runs)
    if suite.curves and (trained := [run for run in runs if run.facts.curve]):
        yield write_convergence(Path(f"{stem}-convergence.png"), trained)
    for stage in staged if suite.sweep else []:
        fusion = stage[str(suite.sweep)]
        path = Path(f"{stem}-f1-{file_stem(fusion.entry, fusion.stage)}.png")
        yield write_sweep(path, fusion, [stage[member] for member in fusion.entry.fuse or ()])


def _submit(run: RowRun, folder: Path) -> bool:
    """Write a submission and return True. Return False if a board would refuse the row for seen or missing images."""
    shutil.rmtree(folder, ignore_errors=True)
    left_out = scorable(run.stage.test, run.predictions.ran_on)[1]
    if left_out.not_predicted:
        return False
    try:
        submit(
            run.stage.dataset,
            run.on(run.stage.test),
            name=run.entry.name,
            parameters=run.facts.parameters or None,
            hardware=run.facts.timed_on,
            images_per_second=run.facts.fps if run.facts.timed_on else None,
            min_score=threshold_of(run.predictions),
            split="test",
            views=run.stage.views,
            shapes=run.stage.shapes,
            output=folder,
        )
    except CheckError:
        if left_out.trained_on or left_out.validated_on:
            return False
        raise
    return True


def run_benchmark(
    suite: str | os.PathLike[str],
    dataset: DatasetRef,
    output: str | os.PathLike[str],
    *,
    models: Mapping[str, str | os.PathLike[str]] | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    views: str | Collection[str] | None = None,
    unverified: Unverified | None = None,
    shapes: Shapes = "boxes",
    seed: int = 0,
    device: str = "auto",
) -> Benchmarked:
    """Train what a suite lacks, score every row on the test split, and write tables, figures and submissions.

    `minutes`, `epochs`, `preset` and `settings` apply to each training. `models` maps row names to anything that
    `predict` accepts, and replaces or adds those rows. Work that the output folder already holds is reused. With
    `shapes="outlines"`, every row must predict outlines, and its threshold, scores and submission are for those.
    """
    loaded, opened, folder = load_suite(suite, models, shapes), open_dataset(dataset), Path(output)
    options = SuiteOptions(minutes, epochs, preset, settings or {}, unverified, seed, device)
    stages = stages_of(opened, loaded.views, view_kinds(views) if views else (), unverified, shapes)
    for entry in loaded.models:
        options.check(entry, stages)
    options.require_used(loaded.models)
    with atomic.claim_folder(folder, "a benchmark's folder", (folder / _MARKER).exists()):
        (folder / _MARKER).touch()
        return _run(loaded, stages, options, folder / safe_name(Path(suite).stem))


def _run(suite: Suite, stages: list[Stage], options: SuiteOptions, stem: Path) -> Benchmarked:
    folder, dataset, seed = stem.parent, stages[0].dataset, options.seed
    staged: list[dict[str, RowRun]] = [{} for _ in stages]
    for stage, done in zip(stages, staged, strict=True):
        for entry in suite.models:
            log.info(entry.name + (f" on {stage.view} views" if stage.view else ""))
            done[entry.name] = run = run_entry(entry, stage, done, options, folder)
            # If the row has seen every test image, this raises an error before the other rows are trained.
            scorable(replace(stage.test, name=f'{dataset} (row "{entry.name}")'), run.predictions.ran_on)
    runs = [run for stage in staged for run in stage.values()]
    rows = [row for done in staged for row in _rows(done.values(), seed)]
    staged = [_on_scored_images(stage, done) for stage, done in zip(stages, staged, strict=True)]
    paired = [_paired(first, second, seed) for first, second in _pairs(suite, staged)]
    notes = [f"Dataset {dataset.root.resolve().name}, hash {dataset.hash[:12]}."]
    notes += ["Every figure compares outlines, and not boxes."] * (stages[0].shapes == "outlines")
    if "fps" in suite.columns:
        for place in dict.fromkeys(row.facts.timed_on for row in rows if row.facts.timed_on):
            timed = ", ".join(row.label for row in rows if row.facts.timed_on == place)
            notes.append(f"The FPS of {timed} was measured on {place}, and includes reading the image files.")
    notes += _notes_on(runs, rows)
    tables = tables_of(suite, rows, paired)
    figures = list(_figures(suite, staged, stem))
    files = write_suite_report(stem, suite.title, notes, rows, tables, figures) + figures
    for run in runs:
        submission = folder / "submissions" / file_stem(run.entry, run.stage)
        if _submit(run, submission):
            files.append(submission)
        else:
            notes.append(f"{run.label} has no submission, because it has seen some test images or did not run on them.")
    return Benchmarked(suite.title, notes, rows, paired, tables, files)
