"""Undo the last action that changed many labels, and keep whatever anybody has changed since."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from yaop import atomic
from yaop.curation.working_folder import working_folder
from yaop.dataset.editing import edit_dataset, table_bytes
from yaop.dataset.store import ROW_TYPES, Dataset, parse_table
from yaop.errors import InputError
from yaop.records.table import Table

_TABLES = ("images", "sites", "labels", "decisions")
"""Visits are not here, because they are never erased."""


@dataclass(frozen=True)
class _Record:
    action: str
    tables: dict[str, tuple[bytes, bytes]]
    """Each table that the action changed, as Parquet files from before and after it."""


@dataclass(frozen=True)
class Undone:
    """The result of undoing an action."""

    action: str
    labels: int
    """The number of labels that were put back as they were."""
    images: int
    kept: int
    """The number of labels, images and sites that stay as they are, because they were changed again later."""


def _record_path(dataset: Dataset) -> Path:
    return working_folder(dataset.root.resolve()) / "undo.msgpack"


@contextmanager
def undoable_edit(folder: str | os.PathLike[str], action: str) -> Iterator[Dataset]:
    """Edit a dataset as `edit_dataset` does, and remember the change for `undo_last_action`."""
    with edit_dataset(folder) as dataset:
        yield dataset
        states = {name: (dataset.as_stored(name), getattr(dataset, name)) for name in _TABLES if name in vars(dataset)}
        tables = {
            name: (table_bytes(old), table_bytes(new))
            for name, (old, new) in states.items()
            if not old.arrow.equals(new.arrow)
        }
        # This is written while other writers wait. If the edit then fails, no row matches it and nothing is undone.
        if tables:
            atomic.write_bytes(_record_path(dataset), msgspec.msgpack.encode(_Record(action, tables)))


def _reversal(name: str, old: Table[Any], new: Table[Any], now: Table[Any]) -> tuple[dict[Any, Any], int]:
    """Return the rows to put back by id, with None for one to delete, and how many others were changed again."""
    rows, kept = {}, 0
    for key in old.by_id.keys() | new.by_id.keys():
        before, after, current = old.by_id.get(key), new.by_id.get(key), now.by_id.get(key)
        if before in (after, current):
            continue
        if name == "images" and before and after and current:
            # Only the action's own fields count, so that a later tag or split does not keep an image reviewed.
            fields = {field: value for field, value in asdict(before).items() if value != getattr(after, field)}
            before, after = replace(current, **fields), replace(current, **{f: getattr(after, f) for f in fields})
        if current == after:
            rows[key] = before
        else:
            kept += 1
    return rows, kept


def undo_in(dataset: Dataset) -> Undone:
    """Undo the last action in the tables of an open dataset. Outside an edit, this only tells what would happen."""
    path = _record_path(dataset)
    try:
        record = msgspec.msgpack.decode(path.read_bytes(), type=_Record)
    except (FileNotFoundError, msgspec.DecodeError):
        raise InputError(f"{dataset} has no action to undo. Only the last one is remembered.") from None
    restored: dict[str, set[Any]] = {name: set() for name in _TABLES}
    sites, kept = dataset.sites, 0
    for name, files in record.tables.items():
        old, new = (parse_table(ROW_TYPES[name], data, path) for data in files)
        rows, later = _reversal(name, old, new, getattr(dataset, name))
        setattr(dataset, name, getattr(dataset, name).without(rows).upsert(filter(None, rows.values())))
        restored[name], kept = set(rows), kept + later
    # A label cannot come back to an image that has left since, and a site stays while later work refers to it.
    labels = dataset.labels
    orphans = ~labels.has("image_id", dataset.images.column("id"))
    orphans |= ~labels.has("site_id", [None, *sites.column("id"), *dataset.sites.column("id")])
    dataset.labels = labels.where(~orphans)
    needed = sites.has("id", [*dataset.labels.column("site_id"), *dataset.visits.column("site_id")])
    dataset.sites = sites.where(needed).upsert(dataset.sites)
    lost = int(orphans.sum())
    return Undone(record.action, len(restored["labels"]) - lost, len(restored["images"]), kept + lost)


def undo_last_action(folder: str | os.PathLike[str]) -> Undone:
    """Undo the last accepting, dismissing, marking, outlining, fix or removal that was done on this computer.

    A label, image or site that anybody has changed since stays as it is. Visits are never undone.
    """
    with edit_dataset(folder) as dataset:
        undone = undo_in(dataset)
    _record_path(dataset).unlink(missing_ok=True)
    return undone
