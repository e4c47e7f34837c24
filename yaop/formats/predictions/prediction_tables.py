"""Predictions as a table with named columns, in Parquet or in a spreadsheet."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from yaop import atomic
from yaop.errors import InputError, counted
from yaop.formats.bounded_parquet import require_bounded
from yaop.formats.cells import parse_number
from yaop.formats.predictions.checks import entries_of
from yaop.formats.predictions.notes import Notes, replacing_with_notes, with_notes
from yaop.formats.predictions.outline_columns import OUTLINE_SCHEMA, outline_columns, with_outline_columns
from yaop.formats.predictions.raw_predictions import (
    BOX_FORMS,
    CENTRE_AND_SIZE,
    CORNER_AND_SIZE,
    CORNERS,
    Place,
    RawPredictions,
    are_fractions,
    boxes_in_form,
    coded,
    numbers_or_names,
)
from yaop.formats.sheets import heading_key, read_columns, write_csv
from yaop.formats.text import require_size
from yaop.progress import log
from yaop.records.boxes import Boxes

MAX_ROWS = 50_000_000
"""The most rows that are read from a Parquet file. It is a generous guard against running out of memory."""
_NOTES_KEY = b"yaop"

COLUMNS = {
    "image": ("file_name", "file", "image_name", "image_path", "path", "img"),
    "image_id": (),
    "class_name": ("name", "label", "category", "category_name"),
    "category_id": (),
    "class": ("cls", "class_id"),
    "score": ("confidence", "conf", "probability", "prob"),
    "x1": ("xmin", "xtl"),
    "y1": ("ymin", "ytl"),
    "x2": ("xmax", "xbr", "right"),
    "y2": ("ymax", "ybr", "bottom"),
    "x": ("left", "bbox_x"),
    "y": ("top", "bbox_y"),
    "w": ("width", "bbox_w", "bbox_width"),
    "h": ("height", "bbox_h", "bbox_height"),
    "cx": ("xc", "x_center", "x_centre", "center_x", "centre_x"),
    "cy": ("yc", "y_center", "y_centre", "center_y", "centre_y"),
    "bbox": (),
}
"""The name of each column that is understood, with the other headings that tools use for it."""
_NUMERIC = {"score", *(name for form in BOX_FORMS for name in form)}
_MEANINGS = {heading_key(alias): name for name, aliases in COLUMNS.items() for alias in (name, *aliases)}

Columns = dict[str, NDArray[Any]]


def meaning(heading: str) -> str | None:
    """Return the column that a heading such as `xmin` or `Confidence` stands for, or None."""
    return _MEANINGS.get(heading_key(heading))


def from_columns(columns: Columns, source: object, place: Place) -> RawPredictions:
    """Return the predictions in named columns.

    Corners are preferred to sizes, because `width` and `height` may be the image's. Names are preferred to ids.
    """
    # Some tools mix the names of two forms, as in left, top, right, bottom.
    if {"x", "y", "x2", "y2"} <= columns.keys():
        columns = {"x1": columns["x"], "y1": columns["y"]} | columns
    if {"x1", "y1", "w", "h"} <= columns.keys():
        columns = {"x": columns["x1"], "y": columns["y1"]} | columns
    form = next((form for form in BOX_FORMS if set(form) <= columns.keys()), None)
    if "score" not in columns or not columns.keys() & {"image", "image_id"} or not (form or "bbox" in columns):
        raise InputError(
            f"{source} needs the columns image or image_id; class or category_id; score; and x1, y1, x2, y2 "
            f"(or x, y, w, h, or cx, cy, w, h). It has {', '.join(columns) or 'none of them'}."
        )
    values = np.column_stack([columns[name] for name in form]) if form else columns["bbox"]
    images, image_id = coded(columns["image"]) if "image" in columns else numbers_or_names(columns["image_id"])
    by = next((name for name in ("class_name", "category_id", "class") if name in columns), None)
    classes, category_id = numbers_or_names(columns[by]) if by else (None, np.zeros(len(values), np.int64))
    boxes = boxes_in_form(values, form or CORNER_AND_SIZE, image_id, category_id, columns["score"])
    relative = form == CENTRE_AND_SIZE and are_fractions(values)
    return RawPredictions(boxes, place, images, classes, "ids" if by == "category_id" else "unknown", relative=relative)


def _arrow_columns(table: pa.Table, path: Path, place: Place) -> Columns:
    columns: Columns = {}
    for heading, column in zip(table.column_names, table.columns, strict=True):
        if (name := meaning(heading)) is None:
            continue
        if name in columns:
            raise InputError(f'{path}: two columns mean {name}. Rename or remove "{heading}".')
        if column.null_count:
            raise InputError(
                f"{place(column.is_null().index(True).as_py())}: {heading} is empty or NaN. "
                "Fill it in, or remove the row."
            )
        if name == "bbox":
            column = column.cast(pa.list_(pa.float64(), 4)).combine_chunks().flatten()
        elif name in _NUMERIC:
            column = column.cast(pa.float64())
        values = np.asarray(column.to_numpy(zero_copy_only=False))
        columns[name] = values.reshape(-1, 4) if name == "bbox" else values
    return columns


def read_parquet(path: Path, *, by_name: bool, outlines: bool) -> RawPredictions:
    """Read a Parquet file of predictions. Without `by_name`, yaop's own files keep their ids."""
    place = entries_of(path, "row")
    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise InputError(
                    f"{path} has {file.metadata.num_rows:,} rows, and the limit is {MAX_ROWS:,}. "
                    "Remove the boxes with the lowest scores."
                )
            schema = file.schema_arrow
            if not all(map(pa.types.is_primitive, schema.types)):
                require_bounded(path, max_values=4 * MAX_ROWS)
            columns = _arrow_columns(file.read(list(filter(meaning, schema.names))), path, place)
            raw = from_columns(columns, path, place)
            if outlines and {"outline_wkb", "mask_counts"} & set(schema.names):
                table = file.read([name for name in OUTLINE_SCHEMA.names if name in schema.names])
                raw.boxes = with_outline_columns(raw.boxes, table, place)
        notes = msgspec.json.decode((schema.metadata or {}).get(_NOTES_KEY, b"{}"), type=Notes)
    except (pa.ArrowException, OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is not a readable Parquet file of predictions: {error}. Copy it again, or predict again."
        ) from None
    return with_notes(raw, notes, by_name=by_name)


def _read_plain_csv(path: Path) -> RawPredictions | None:
    """Read a tidy CSV file with Arrow, or return None if it needs the more tolerant `read_columns`.

    Arrow is about six times as fast, and takes files that are past the row limit of `read_columns`.
    """
    from pyarrow import csv

    place = entries_of(path, "row", first=2)
    try:
        with csv.open_csv(path) as opened:
            headings = opened.schema.names
        types = {heading: pa.float64() if meaning(heading) in _NUMERIC else pa.string() for heading in headings}
        table = csv.read_csv(
            path, None, csv.ParseOptions(ignore_empty_lines=False), csv.ConvertOptions(column_types=types)
        )
        raw = from_columns(_arrow_columns(table, path, place), path, place)
    except (pa.ArrowException, InputError, UnicodeDecodeError):
        return None
    names = (raw.image_names or []) + (raw.class_names or [])
    return raw if all(name == name.strip(" '") for name in names) else None


def read_spreadsheet(path: Path) -> RawPredictions:
    """Read the predictions in a CSV or XLSX file."""
    require_size(path.stat().st_size, path)
    if path.suffix.lower() == ".csv" and (raw := _read_plain_csv(path)):
        return raw
    headings = {name: aliases for name, aliases in COLUMNS.items() if name != "bbox"}
    sheet = read_columns(path, headings, ["score", ("image", "image_id")])

    def place(row: int) -> str:
        return f"{sheet.place}, row {sheet.numbers[row]}"

    # If the scores use a decimal point, the comma in 1,200 cannot be assumed to be a decimal comma.
    has_points = any("." in cell for cell in sheet.cells["score"])

    def numbers(name: str, cells: list[str]) -> NDArray[Any]:
        try:
            return np.array(cells, np.float64)
        except ValueError:
            return np.array(
                [parse_number(cell, place(row), name, below_1000=not has_points) for row, cell in enumerate(cells)]
            )

    columns = {
        name: numbers(name, cells) if name in _NUMERIC else np.array(cells, object)
        for name, cells in sheet.cells.items()
    }
    return from_columns(columns, path, place)


def has_only_prediction_columns(path: Path) -> bool:
    """Return whether a Parquet or CSV file has only columns of predictions, unlike a table of labels or a plan."""
    from pyarrow import csv

    try:
        if path.suffix.lower() == ".parquet":
            return all(meaning(name) or name in OUTLINE_SCHEMA.names for name in pq.read_schema(path).names)
        with csv.open_csv(path) as opened:
            return all(map(meaning, opened.schema.names))
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        return False


def _own_columns(boxes: Boxes) -> Columns:
    corners = dict(zip(CORNERS, np.ascontiguousarray(boxes.xyxy.T), strict=True))
    return {"image_id": boxes.image_id, "category_id": boxes.category_id, **corners, "score": boxes.score}


def write_parquet(path: Path, boxes: Boxes, notes: Notes) -> None:
    """Write a Parquet file. It is uncompressed, because floats hardly compress and plain ones are read fastest."""
    table = pa.table(_own_columns(boxes) | outline_columns(boxes), metadata={_NOTES_KEY: msgspec.json.encode(notes)})
    with atomic.replacing(path) as partial:
        pq.write_table(
            table, partial, row_group_size=MAX_ROWS, compression="none", use_dictionary=table.column_names[:2]
        )


def write_spreadsheet(path: Path, boxes: Boxes, notes: Notes) -> None:
    """Write a CSV file, with names for the images and classes where the notes have them."""
    if outlined := int(boxes.has_outline.sum()):
        log.warning(
            f"{path} has only boxes, because a CSV file cannot hold their {counted(outlined, 'outline')}. "
            "To keep outlines, write a .parquet or .json file."
        )
    columns = {name: values.tolist() for name, values in _own_columns(boxes).items()}
    for name, ids, names in (("class_name", "category_id", notes.categories), ("image", "image_id", notes.images)):
        if names:
            columns = {name: [names[one] for one in columns[ids]]} | columns
    with replacing_with_notes(path, notes) as partial:
        write_csv(partial, list(columns), zip(*columns.values(), strict=True))
