"""Tables as people save them: CSV with any separator or XLSX, perhaps with a title, blank rows and other spellings."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, filterfalse, islice, zip_longest
from pathlib import Path
from typing import Any

from yaop import atomic
from yaop.errors import InputError
from yaop.formats.archive import open_zip
from yaop.formats.cells import is_blank
from yaop.formats.text import decode, read_bytes

MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 50_000_000
MAX_CSV_BYTES = 256 << 20
HEADER_WITHIN_ROWS = 50
_XLSX_FREE_BYTES = 16 << 20
_HEAD_CHARS = 1 << 17
_BATCH_ROWS = 256

# The default of 128 kB is less than a long outline takes as WKT.
csv.field_size_limit(max(csv.field_size_limit(), 16 << 20))

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile('[",\r\n]')
_MAY_NEED_ESCAPE = (*'",\r\n', *(f"\0{start}" for start in "'=+-@\t"))
"""In cells that each follow a NUL."""


Required = Collection[str | tuple[str, ...]]


@dataclass(frozen=True)
class Columns:
    """A table's filled rows, with the cells of `SheetRow` in one list for each column."""

    place: str
    numbers: list[int]
    """Of the rows, as a spreadsheet shows them."""
    cells: dict[str, list[str]]
    others: dict[str, list[str]]
    headings: dict[str, str]


@dataclass(frozen=True)
class SheetRow:
    """One row under the header. Cells are stripped text; a date cell is YYYY-MM-DD."""

    place: str
    """The file and the row, for messages."""
    cells: dict[str, str]
    """Under the caller's column names, for the columns that the file has."""
    others: dict[str, str]
    """The other filled cells, under their own headings."""
    headings: dict[str, str]
    """The file's own heading of each of `cells`, whose note in brackets may say how to read it."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


def heading_key(heading: str) -> str:
    """What is left of a heading without its case, spacing, punctuation and any note in brackets."""
    plain = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"[\W_]+", "", re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", plain))


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if value is None else unicodedata.normalize("NFC", str(value))


@dataclass(frozen=True)
class _Header:
    """Finds the header: the first row that has every required column."""

    names: dict[str, str]
    required: list[tuple[str, ...]]
    joined: Collection[str]

    def missing(self, row: Sequence[str]) -> list[tuple[str, ...]]:
        present = {self.names.get(heading_key(heading)) for heading in row[:MAX_COLUMNS]}
        return [choices for choices in self.required if present.isdisjoint(choices)]

    def fewest_missing(self, rows: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
        return min(map(self.missing, islice(rows, HEADER_WITHIN_ROWS)), key=len, default=self.required)


def _too_large(place: str) -> InputError:
    return InputError(
        f"{place} is past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Split it."
    )


def _workbook_tables(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    import openpyxl

    from yaop.formats.xml import require_shallow

    # It warns of styles and extensions that it could not write back.
    warnings.filterwarnings("ignore", module="openpyxl")
    data, cells = read_bytes(path), 0
    with open_zip(path, free_bytes=_XLSX_FREE_BYTES) as (archive, entries):
        for entry in entries:
            if entry.filename.startswith("xl/") and entry.filename.endswith((".xml", ".rels")):
                with archive.open(entry) as part:
                    require_shallow(part, f"{path}, {entry.filename}")
        try:
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                # Some programs declare a size that is too small, which would cut rows off.
                sheet.reset_dimensions()
                place, rows = f'{path}, sheet "{sheet.title}"', []
                for row in sheet.iter_rows(values_only=True):
                    rows.append(row[:MAX_COLUMNS])
                    cells += len(row) + 1
                    # A cell that is only formatted makes its row as long as a filled one would.
                    if len(rows) > MAX_ROWS or cells > MAX_CELLS or any(row[MAX_COLUMNS:]):
                        raise _too_large(place)
                yield place, (list(map(_cell_text, row)) for row in rows)
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, SyntaxError, OSError) as error:
            raise InputError(f"{path} is not a readable XLSX workbook: {error}.") from None


def _csv_table(path: Path, header: _Header, encoding: str | None) -> Iterator[list[str]]:
    text = unicodedata.normalize("NFC", decode(read_bytes(path, MAX_CSV_BYTES), path, encoding))
    # The separator is the one under which the header appears.
    start = text[:_HEAD_CHARS]
    separator = min(
        ",;\t|",
        key=lambda mark: len(
            header.fewest_missing(csv.reader(io.StringIO(start, newline=""), delimiter=mark, skipinitialspace=True))
        ),
    )
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        if "'" in text:
            yield from ([c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in row] for row in reader)
        else:
            yield from reader
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _headings(row: list[str], upper: list[str], header: _Header) -> list[str]:
    """In a header of two rows, a heading that is merged over both is stored in the upper one. A title is one cell."""
    own, upper = list(map(str.strip, row)), list(map(str.strip, upper))
    if sum(map(bool, upper)) < 2:
        return own
    taken = {header.names.get(heading_key(heading)) for heading in own} - {None}
    return [
        heading or ("" if header.names.get(heading_key(above)) in taken else above)
        for heading, above in zip_longest(own, upper, fillvalue="")
    ]


def _move(rows: list[list[str]], columns: list[list[str]]) -> None:
    """Empty rows into columns. Cells that repeat share one string, which spares most of a long table's memory."""
    for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
        repeats = len(set(cells[:8])) < 8
        column += map({cell: cell.strip() for cell in set(cells)}.__getitem__ if repeats else str.strip, cells)
    rows.clear()


def _below_header(place: str, top: list[list[str]], rest: Iterator[list[str]], header: _Header) -> Columns:
    above = next(index for index, row in enumerate(top) if not header.missing(row))
    if len(top[above]) > MAX_COLUMNS:
        raise _too_large(place)
    headings = _headings(top[above], top[above - 1][:MAX_COLUMNS] if above else [], header)
    width = len(headings)
    last_row = min(MAX_ROWS, MAX_CELLS // width)
    sheet, batch, columns = Columns(place, [], {}, {}, {}), list[list[str]](), [list[str]() for _ in headings]
    for number, row in enumerate(chain(top[above + 1 :], rest), above + 2):
        if number > last_row:
            raise _too_large(place)
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{place}, row {number} has more cells than the header has columns. "
                    "Is there a separator in a value that is not in quotes?"
                )
            row = row[:width] + [""] * (width - len(row))
        if row[0].strip() or "".join(row).strip():
            sheet.numbers.append(number)
            batch.append(row)
            if len(batch) == _BATCH_ROWS:
                _move(batch, columns)
    _move(batch, columns)
    for index, (heading, cells) in enumerate(zip(headings, columns, strict=True)):
        name = header.names.get(heading_key(heading))
        if name in sheet.cells and name in header.joined:
            pairs = zip(sheet.cells[name], cells, strict=True)
            sheet.cells[name] = ["; ".join(dict.fromkeys(filterfalse(is_blank, pair))) for pair in pairs]
        elif name in sheet.cells:
            raise InputError(
                f'{place}: "{sheet.headings[name]}" and "{heading}" both mean {name}. Rename or remove one.'
            )
        elif name:
            sheet.cells[name], sheet.headings[name] = cells, heading
        elif any(cells):
            unique = heading and heading not in sheet.others
            sheet.others[heading if unique else f"{heading} (column {index + 1})".strip()] = cells
    return sheet


def read_columns(
    path: Path,
    columns: Mapping[str, Collection[str]],
    required: Required,
    *,
    joined: Collection[str] = (),
    encoding: str | None = None,
) -> Columns:
    """The filled rows under the header, column by column.

    `columns` gives each wanted column's other accepted headings. A tuple in `required` asks for any one of its names.
    A column of free text that is named in `joined` may be there twice, as Note and Remarks. `encoding` is a CSV file's.
    """
    header = _Header(
        {heading_key(alias): name for name, aliases in columns.items() for alias in (*aliases, name)},
        [(choices,) if isinstance(choices, str) else choices for choices in required],
        joined,
    )
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".et"):
        raise InputError(f"{path}: {suffix} files are not read. Save it as XLSX or CSV.")
    sheets = (
        _workbook_tables(path) if suffix in (".xlsx", ".xlsm") else [(str(path), _csv_table(path, header, encoding))]
    )
    tables = [(place, list(islice(rows, HEADER_WITHIN_ROWS)), rows) for place, rows in sheets]
    found = [_below_header(place, top, rest, header) for place, top, rest in tables if not header.fewest_missing(top)]
    if not found:
        missing = min((header.fewest_missing(top) for _, top, _ in tables), key=len, default=header.required)
        names = ", ".join(" or ".join(f'"{name}"' for name in choices) for choices in missing)
        raise InputError(f"{path}: no header with the columns {names} in the first {HEADER_WITHIN_ROWS} rows.")
    filled = [sheet for sheet in found if sheet.numbers]
    if len(filled) > 1:
        raise InputError(f"{filled[0].place} and {filled[1].place} each hold such a table. Put the rows on one sheet.")
    return (filled or found)[0]


def read_sheet(
    path: Path,
    columns: Mapping[str, Collection[str]],
    required: Required,
    *,
    joined: Collection[str] = (),
    encoding: str | None = None,
) -> list[SheetRow]:
    """`read_columns`, row by row."""
    sheet = read_columns(path, columns, required, joined=joined, encoding=encoding)
    return [
        SheetRow(
            f"{sheet.place}, row {number}",
            {name: cells[index] for name, cells in sheet.cells.items()},
            {heading: cells[index] for heading, cells in sheet.others.items() if cells[index]},
            sheet.headings,
        )
        for index, number in enumerate(sheet.numbers)
    ]


def _csv_cell(cell: object) -> str:
    text = "" if cell is None else str(cell)
    text = "'" + text if isinstance(cell, str) and _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _csv_column(cells: Sequence[Any]) -> Iterable[str]:
    """Most cells repeat, or are text that needs no escape. Seeing that is several times as fast as the csv module."""
    distinct = set(cells)
    if set(map(type, distinct)) == {str}:
        text = "\0" + "\0".join(distinct)
        if not any(mark in text for mark in _MAY_NEED_ESCAPE):
            return cells
    return map({cell: _csv_cell(cell) for cell in distinct}.__getitem__, cells)


def _csv_lines(rows: Iterator[Sequence[object]]) -> Iterator[str]:
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield "\r\n".join(map(",".join, zip(*map(_csv_column, zip(*batch, strict=True)), strict=True))) + "\r\n"


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table for spreadsheets. Text that they would run as a formula gets a leading `'`, which we read off.

    Excel reads UTF-8 only after a byte-order mark, and most scripts trip over one, so plain ASCII goes without.
    """
    text = "".join(_csv_lines(chain([header], rows)))
    atomic.write_bytes(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))
