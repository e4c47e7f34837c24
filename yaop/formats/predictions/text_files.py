"""Predictions as one text file for each image, named after it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yaop.arrays import Floats
from yaop.errors import InputError, counted
from yaop.formats.labels.class_lists import is_class_list
from yaop.formats.labels.labelset import number
from yaop.formats.labels.tree import list_files, with_suffix
from yaop.formats.predictions.polygon_lines import FEWEST_VALUES, polygon_fields, read_polygons
from yaop.formats.predictions.prediction_tables import from_columns, meaning
from yaop.formats.predictions.raw_predictions import BOX_FORMS, MAX_FRACTION, Place, RawPredictions
from yaop.formats.text import read_text
from yaop.progress import log
from yaop.records.boxes import Boxes

ULTRALYTICS = ("class", "cx", "cy", "w", "h", "score")
_SCORE_SECOND = [("class", "score", *form) for form in BOX_FORMS]
_SCORE_LAST = [("class", *form, "score") for form in BOX_FORMS]


class _Line(NamedTuple):
    """A line that is not empty, in the file of this name."""

    name: str
    number: int
    fields: list[str]

    def place(self, files: Mapping[str, str]) -> str:
        return f"{files[self.name]}, line {self.number}"


def _fields(line: str, class_is_first: bool) -> list[str]:
    if not class_is_first or line.lstrip()[:1].isdigit():
        return line.split()
    # A class's name may have spaces in it.
    return polygon_fields(line) or line.strip().rsplit(None, 5)


def _asked_layout(columns: str) -> tuple[str, ...]:
    layout = tuple((meaning(word) or word).replace("class_name", "class") for word in columns.replace(",", " ").split())
    if not any(sorted(layout) == sorted(known) for known in _SCORE_LAST):
        raise InputError(
            f'--columns "{columns}" must name class, score and one of x1,y1,x2,y2 or x,y,w,h or cx,cy,w,h, '
            "in the order of the file."
        )
    return layout


def _could_be(layout: tuple[str, ...], values: Floats) -> bool:
    """Return whether every row is valid in this column order. Centres must be normalised, and corners in pixels."""
    column = dict(zip(layout[1:], values.T, strict=True))
    if column["score"].min() < 0 or column.pop("score").max() > 1:
        return False
    if ("cx" in column) != (max(values.max() for values in column.values()) <= MAX_FRACTION):
        return False
    if "cx" in column:
        # Every box must lie inside the image, give or take 2% of its size.
        return all((np.abs(column[c] - 0.5) + column[size] / 2 < 0.52).all() for c, size in (("cx", "w"), ("cy", "h")))
    return "w" in column or bool((column["x2"] >= column["x1"]).all() and (column["y2"] >= column["y1"]).all())


def _layout(values: Floats, folder: Path) -> tuple[str, ...]:
    """Return Ultralytics' column order if it fits the values, or else the only order that does."""
    fitting = [layout for layout in _SCORE_LAST + _SCORE_SECOND if _could_be(layout, values)]
    if ULTRALYTICS in fitting:
        return ULTRALYTICS
    if len(fitting) != 1:
        options = " or ".join(f"--columns {','.join(layout)}" for layout in fitting or [ULTRALYTICS])
        raise InputError(
            f"{folder}: the order of the columns cannot be told from the values. Give it, as in {options}."
        )
    log.info(f"The columns of {folder} are read as {','.join(fitting[0])}, the only order that fits the values.")
    return fitting[0]


def _numbers(cells: list[list[str]], place: Place) -> Floats:
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return np.array([[number(cell, place(row), "the value") for cell in cells[row]] for row in range(len(cells))])


def _read_segmented(lines: list[_Line], files: Mapping[str, str], source: Path) -> RawPredictions:
    """Read lines of which some are polygons."""
    polygons = [line for line in lines if len(line.fields) > FEWEST_VALUES]
    if short := [line for line in lines if len(line.fields) <= FEWEST_VALUES]:
        # Older versions of Ultralytics write a line even for a mask of two pixels or fewer. It can look like a box.
        if len(short) > len(polygons) or any(len(line.fields) % 2 for line in short):
            raise InputError(
                f"{polygons[0].place(files)} is a polygon with a score, but {short[0].place(files)} has only "
                f"{counted(len(short[0].fields), 'value')}. Write only polygons, or only boxes."
            )
        log.warning(f"Left out {counted(len(short), 'line')} too short for a polygon, such as {short[0].place(files)}.")

    def place(row: int) -> str:
        return polygons[row].place(files)

    table, outlines = read_polygons([line.fields[1:] for line in polygons], place)
    table["image"] = np.array([line.name for line in polygons], object)
    table["class"] = np.array([line.fields[0] for line in polygons], object)
    raw = from_columns(table, source, place)
    relative = bool(np.median(raw.boxes.xyxy[:, 2:].max(axis=1)) <= MAX_FRACTION)
    return replace(raw, boxes=replace(raw.boxes, outline=outlines), numbering="ultralytics-text", relative=relative)


def read_text_files(path: Path, columns: str | None) -> RawPredictions:
    """Read the predictions in a folder of text files, or in one file. An image with no file has no boxes."""
    folder = path / "labels" if (path / "labels").is_dir() else path
    files = list_files(folder) if folder.is_dir() else {path.name: str(path)}
    names = [name for name in with_suffix(files, [".txt"]) if not is_class_list(name)]
    if files and not names:
        raise InputError(f"{path} contains no text files of predictions. Name a .json, .parquet or .csv file in it.")
    layout = None if columns is None else _asked_layout(columns)
    at = layout.index("class") if layout else 0
    lines = [
        _Line(name, count, fields)
        for name in names
        for count, line in enumerate(read_text(Path(files[name])).splitlines(), 1)
        if (fields := _fields(line, at == 0))
    ]
    if layout is None and any(len(line.fields) > FEWEST_VALUES for line in lines):
        return _read_segmented(lines, files, path)
    if odd := next((line for line in lines if len(line.fields) != 6), None):
        hint = " If Ultralytics wrote the file, predict again with save_conf=True." if len(odd.fields) in (5, 7) else ""
        raise InputError(
            f"{odd.place(files)} has {counted(len(odd.fields), 'value')}, and a prediction has six: a class, a box and "
            f"a score.{' If it is a polygon, leave out --columns.' if len(odd.fields) > FEWEST_VALUES else hint}"
        )
    classes, cells = [line.fields.pop(at) for line in lines], [line.fields for line in lines]

    def place(row: int) -> str:
        return lines[row].place(files)

    if not cells:
        return RawPredictions(Boxes.of([]), place)
    values = _numbers(cells, place)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"{place(int(finite.argmin()))} contains NaN or infinity. Check whether the model's training diverged."
        )
    layout = layout or _layout(values, path)
    table = dict(zip((name for name in layout if name != "class"), values.T, strict=True))
    table |= {"image": np.array([line.name for line in lines], object), "class": np.array(classes, object)}
    raw = from_columns(table, path, place)
    raw.numbering = "ultralytics-text" if layout == ULTRALYTICS else "unknown"
    return raw
