"""Tables as people save them: CSV with any separator or XLSX, perhaps with a title, blank rows and other spellings."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from yaop import atomic
from yaop.errors import InputError
from yaop.formats.archive import open_zip
from yaop.formats.text import read_bytes, read_text

MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
HEADER_WITHIN_ROWS = 50

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class SheetRow:
    """One row under the header. Cells are stripped text; a date cell is YYYY-MM-DD."""

    place: str
    """The file and the row, for messages."""
    cells: dict[str, str]
    """Under the caller's column names, for the columns that the file has."""
    others: dict[str, str]
    """The other filled cells, under their own headings."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


def heading_key(heading: str) -> str:
    """What is left of a heading without its case, spacing, punctuation and any note in brackets."""
    plain = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"[\W_]+", "", re.sub(r"\(.*?\)|\[.*?\]", "", plain))


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _workbook_tables(path: Path) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    import openpyxl

    data = read_bytes(path)
    with open_zip(path):
        try:
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                # Some programs declare a size that is too small, which would cut rows off.
                sheet.reset_dimensions()
                rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS + HEADER_WITHIN_ROWS + 1)
                yield f'{path}, sheet "{sheet.title}"', [list(map(_cell_text, row[: MAX_COLUMNS + 1])) for row in rows]
        except (KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
            raise InputError(f"{path} is not a readable XLSX workbook: {error}.") from None


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[Sequence[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _tables(path: Path) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    """Each way to read the file: its sheets, or its text under each separator."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".et"):
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as XLSX or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_tables(path)
    text = read_text(path)
    return ((str(path), _csv_rows(path, text, separator)) for separator in ",;\t|")


def read_sheet(path: Path, columns: Mapping[str, Collection[str]], required: Collection[str]) -> list[SheetRow]:
    """The filled rows under the header, which is the first row that has every required column.

    `columns` gives each wanted column's other accepted headings.
    """
    wanted = {heading_key(alias): name for name, aliases in columns.items() for alias in (*aliases, name)}
    nearest: set[str] = set()
    found: dict[str, list[SheetRow]] = {}
    for place, table in _tables(path):
        rows = enumerate(table, 1)
        for _, header in islice(rows, HEADER_WITHIN_ROWS):
            names = [wanted.get(heading_key(heading)) for heading in header]
            if set(required) <= set(names):
                found.setdefault(place, list(_body(place, header, names, rows)))
                break
            nearest = max(nearest, set(required).intersection(names), key=len)
    filled = {place: rows for place, rows in found.items() if rows}
    if len(filled) > 1:
        raise InputError(f"{' and '.join(filled)} each hold such a table. Put the rows on one sheet.")
    if not found:
        missing = ", ".join(f'"{name}"' for name in required if name not in nearest)
        raise InputError(f"{path}: no header with the columns {missing} in the first {HEADER_WITHIN_ROWS} rows.")
    return next(iter(filled.values()), [])


def _body(
    place: str, header: Sequence[str], names: list[str | None], rows: Iterator[tuple[int, Sequence[str]]]
) -> Iterator[SheetRow]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{place} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    for name in filter(None, names):
        if names.count(name) > 1:
            headings = " and ".join(f'"{text}"' for text, other in zip(header, names, strict=True) if other == name)
            raise InputError(f"{place}: the columns {headings} both mean {name}. Rename or remove one.")
    for number, raw in rows:
        if number > MAX_ROWS:
            raise InputError(f"{place} has more than {MAX_ROWS:,} rows, which is the limit.")
        row = [unicodedata.normalize("NFC", cell).strip() for cell in raw]
        if any(row[len(header) :]):
            raise InputError(
                f"{place}, row {number} has more cells than the header has columns. "
                "Is there a separator in a value that is not in quotes?"
            )
        if any(row):
            cells = list(zip(names, header, row + [""] * (len(header) - len(row)), strict=False))
            yield SheetRow(
                f"{place}, row {number}",
                {name: cell for name, _, cell in cells if name},
                {heading.strip(): cell for name, heading, cell in cells if cell and not name},
            )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table for spreadsheets. Text that they would run as a formula gets a leading `'`, which we read off.

    Excel reads UTF-8 only after a byte-order mark, and most scripts trip over one, so plain ASCII goes without.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(
        ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    atomic.write_bytes(path, text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig"))
