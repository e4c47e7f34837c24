"""Reading a table of decisions about findings, as the map page saves it, or a table that only names sites."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from yaop.errors import InputError, counted
from yaop.formats.sheets import read_sheet
from yaop.formats.terms import Words, term_for

Choice = Literal["keep", "reject", "undecided"]

_COLUMNS = {"site_id": ("site", "id", "finding", "finding id", "编号"), "decision": ("决定",)}
_CHOICES: Words[Choice] = {
    "keep": ("kept", "k", "保留"),
    "reject": ("rejected", "r", "排除"),
    "undecided": ("未定",),
}
_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class DecisionRow:
    """One row of the table. The choice is None if its cell is empty."""

    place: str
    site_id: str
    choice: Choice | None


def require_no_faults(faults: list[str], way_out: str) -> None:
    """Stop, and list the faulty rows, if there are any."""
    if faults:
        more = [f"... and {len(faults) - _FAULTS_SHOWN:,} more."] * (len(faults) > _FAULTS_SHOWN)
        start = f"nothing was changed, because {counted(len(faults), 'row')} cannot be used:"
        raise InputError("\n".join([start, *faults[:_FAULTS_SHOWN], *more, way_out]))


def read_decisions(path: Path, encoding: str | None = None) -> list[DecisionRow]:
    """Read the columns site_id and decision of a CSV or XLSX file. Other columns are ignored."""
    rows, faults = [], []
    for row in read_sheet(path, _COLUMNS, list(_COLUMNS), encoding=encoding):
        choice = term_for(row["decision"], _CHOICES)
        if row["decision"] and choice is None:
            faults.append(f'{row.place}: "{row["decision"]}" is not a decision.')
        elif choice and not row["site_id"]:
            faults.append(f"{row.place} has no site_id.")
        elif row["site_id"]:
            rows.append(DecisionRow(row.place, row["site_id"], choice))
    require_no_faults(faults, "Each row needs a finding's site_id, and keep, reject or undecided.")
    return rows


def read_site_ids(path: Path) -> list[str]:
    """Read the column site_id of a CSV or XLSX file."""
    rows = read_sheet(path, {"site_id": _COLUMNS["site_id"]}, ["site_id"])
    return [row["site_id"] for row in rows if row["site_id"]]
