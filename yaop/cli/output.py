"""Printing a command's result on standard output."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import msgspec


def _plain(value: object) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(type(value))


def show(result: object, as_json: bool, text: str) -> None:
    """Print a result (a dataclass, struct or dict) as one JSON object, or else the text."""
    if as_json:
        sys.stdout.flush()
        sys.stdout.buffer.write(msgspec.json.encode(result, enc_hook=_plain) + b"\n")
    else:
        print(text)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Rows of equal length as lines whose columns line up."""
    from rich.cells import cell_len, set_cell_size

    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)
