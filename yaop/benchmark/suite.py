"""Read a suite, which lists the detectors that one experiment compares and the figures that it reports."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, structs

from yaop.detectors.recipe import Fraction, FusionIou, RecipeSection
from yaop.detectors.recipe_files import find_toml, read_toml
from yaop.errors import InputError
from yaop.evaluation.score_results import OUTLINE_TITLES, TITLES
from yaop.formats.names import safe_name
from yaop.fusion.methods import Method
from yaop.records.outline_column import Shapes
from yaop.records.rows import ViewKind

SHIPPED = Path(__file__).with_name("suites")

FACT_COLUMNS = {"fps": ("FPS", "{:.1f}"), "size_mb": ("Size (MB)", "{:.1f}"), "parameters": ("Parameters", "{:,}")}
"""The title and number format of each column that describes a model. The other columns are the headline figures."""


class SuiteEntry(RecipeSection, frozen=True, kw_only=True):
    """A row of the table: a recipe to train, an existing model or predictions file, or earlier rows to fuse."""

    name: str
    recipe: str | None = None
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    model: str | None = None
    flips: Literal[1, 2, 4, 8] = 1
    fuse: Annotated[tuple[str, ...], Meta(min_length=2)] | None = None
    method: Method = "wbf"
    iou: FusionIou | None = None
    cut: Fraction | None = None


class Suite(RecipeSection, frozen=True, kw_only=True):
    """The content of a suite's TOML file. docs/benchmarks.md explains each field."""

    title: str
    models: Annotated[tuple[SuiteEntry, ...], Meta(min_length=1, max_length=200)]
    views: tuple[ViewKind, ...] = ()
    """Every model is trained and scored once for each of these. If it is empty, that happens once on all images."""
    columns: tuple[str, ...] = ("precision", "recall", "f1", "ap@0.5", "ap_mean")
    compare: str | None = None
    """The row that is tested against each of the others."""
    sweep: str | None = None
    """The fusion whose thresholds are swept."""
    curves: bool = False


def _file_key(name: str) -> str:
    return safe_name(name).casefold()


def _check(suite: Suite, path: Path) -> None:
    names = [entry.name for entry in suite.models]
    for index, entry in enumerate(suite.models):
        place = f'{path}, model "{entry.name}"'
        if sum(source is not None for source in (entry.recipe, entry.model, entry.fuse)) != 1:
            raise InputError(f"{place}: give exactly one of recipe, model and fuse.")
        if (entry.settings and not entry.recipe) or (
            not entry.fuse and (entry.iou is not None or entry.cut is not None or entry.method != "wbf")
        ):
            raise InputError(
                f"{place}: settings can be given only with a recipe, and method, iou and cut with fuse. Remove those "
                "that do not apply."
            )
        if entry.fuse and entry.flips > 1:
            raise InputError(f"{place}: a fusion cannot have flips. Give them to the rows that it fuses.")
        if unknown := [member for member in entry.fuse or () if member not in names[:index]]:
            raise InputError(
                f'{place}: it fuses "{unknown[0]}", which is not the name of a model above it. Check the spelling and '
                "the order of the rows."
            )
    if (commonest := Counter(map(_file_key, names)).most_common(1)[0])[1] > 1:
        raise InputError(f'{path}: several models would be written to files named "{commonest[0]}". Rename one.')
    for column in sorted(set(suite.columns) - {*OUTLINE_TITLES, *FACT_COLUMNS}):
        known = ", ".join([*OUTLINE_TITLES, *FACT_COLUMNS])
        raise InputError(f'{path}: there is no column "{column}". Choose from {known}.')
    if suite.compare not in (None, *names):
        raise InputError(f'{path}: compare names "{suite.compare}". The models are: {", ".join(names)}.')
    if suite.sweep not in (None, *(entry.name for entry in suite.models if entry.fuse)):
        raise InputError(f'{path}: sweep names "{suite.sweep}", but it must name a row that has fuse.')


def _beside(name: str | None, folder: Path) -> str | None:
    """Return the path of a file beside the suite if there is one of this name, and otherwise the name unchanged."""
    if name is None or folder == SHIPPED:
        return name
    return str(folder / name) if (folder / name).exists() or (folder / name.rpartition(":")[0]).is_file() else name


def load_suite(
    name: str | os.PathLike[str], given: Mapping[str, str | os.PathLike[str]] | None = None, shapes: Shapes = "boxes"
) -> Suite:
    """Load a shipped suite or a TOML file. Each given model replaces the row of its name, or becomes a new row."""
    path = find_toml(name, SHIPPED, "suite")
    try:
        suite = msgspec.convert({"title": path.stem} | read_toml(path), Suite)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}. docs/benchmarks.md lists the fields.") from None
    _check(suite, path)
    entries = {
        _file_key(each.name): structs.replace(
            each, recipe=_beside(each.recipe, path.parent), model=_beside(each.model, path.parent)
        )
        for each in suite.models
    }
    for label, model in (given or {}).items():
        key = _file_key(label)
        old = entries.get(key, SuiteEntry(name=label))
        entries[key] = SuiteEntry(name=old.name, model=os.fspath(model), flips=old.flips)
    suite = structs.replace(suite, models=tuple(entries.values()))
    _check(suite, path)
    areas = [column for column in suite.columns if column in OUTLINE_TITLES and column not in TITLES]
    if areas and shapes != "outlines":
        raise InputError(
            f'{path}: the column "{areas[0]}" is a figure of outlines. Use --shapes outlines, or remove it.'
        )
    return structs.replace(suite, columns=("area_iou", *suite.columns)) if shapes == "outlines" and not areas else suite


def parse_models(assignments: list[str]) -> dict[str, str]:
    """Parse models that were typed as `NAME=MODEL`."""
    parts = [assignment.partition("=") for assignment in assignments]
    if faulty := [name for name, _, model in parts if not (name and model)]:
        raise InputError(f'--model "{faulty[0]}" needs both a name and a model, as in --model YOLOv7=yolov7.json.')
    return {name.strip(): model.strip() for name, _, model in parts}
