"""Lines of YOLO-seg text: a class, the x and y of each point of a polygon, and a score."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from yaop.arrays import Floats
from yaop.errors import InputError
from yaop.formats.labels.labelset import number
from yaop.formats.predictions.prediction_tables import Columns
from yaop.formats.predictions.raw_predictions import CORNERS, Place
from yaop.records.outline_column import Outlines

FEWEST_VALUES = 7
"""A triangle and its score have this many values."""


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def polygon_fields(line: str) -> list[str] | None:
    """Return the name that starts a line, and then its values, or None if they are too few for a polygon."""
    if len(words := line.split()) <= FEWEST_VALUES:
        return None
    named = max(len(words) - len(list(takewhile(_is_number, reversed(words)))), 1)
    return [" ".join(words[:named]), *words[named:]] if len(words) - named >= FEWEST_VALUES else None


def _values(cells: list[str], place: str) -> Floats:
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        values = np.array([number(cell, place, "the value") for cell in cells])
    if not np.isfinite(values).all():
        raise InputError(f"{place} contains NaN or infinity. Check whether the model's training diverged.")
    if len(values) % 2 == 0:
        raise InputError(
            f"{place} has a polygon and no score. If Ultralytics wrote the file, predict again with save_conf=True."
        )
    return values


def read_polygons(cells: Sequence[list[str]], place: Place) -> tuple[Columns, Outlines]:
    """Return the score of each line and the corners around its polygon, and the polygons before any mending."""
    from yaop.formats.labels.drawn_shapes import polygon_through

    rows, shapes = [], []
    for row, line in enumerate(cells):
        values = _values(line, place(row))
        shapes.append(polygon_through(values[:-1], place(row)))
        rows.append((*shapes[-1].bounds, values[-1]))
    return dict(zip((*CORNERS, "score"), np.transpose(rows), strict=True)), Outlines.of_shapes(shapes)
