"""`yaop dataset check`: recomputing every hash in a dataset."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yaop.dataset.blobs import blob_path
from yaop.dataset.hashing import seal_of, table_digest
from yaop.dataset.integrity import require_consistent
from yaop.dataset.manifest import StoredTable, hash_of, read_manifest
from yaop.dataset.store import ROW_TYPES, Dataset, DatasetRef, parse_table, split_ref, table_file, table_path
from yaop.dataset.stored_outlines import outline_faults
from yaop.errors import InputError
from yaop.formats.labels.file_batches import for_each_file
from yaop.formats.text import read_text
from yaop.records.table import Table

WITHHELD_NAME = "withheld.txt"
"""The file in which a pulled dataset lists the blobs that its release did not include, one on each line."""


@dataclass(frozen=True)
class Checked:
    """The result of `check`: how much was verified, and a sentence for each problem."""

    ok: bool
    versions: int
    tables: int
    files: int
    withheld: int
    """The number of files that are absent because a release left them out."""
    problems: list[str]
    outlines: int
    """The number of outlines in the working state, whose shapes were checked."""


def _read_table(root: Path, name: str, stored: StoredTable) -> Table[Any]:
    path = table_path(root, stored)
    if name not in ROW_TYPES:
        raise InputError(f'{path} is a table of "{name}", which this yaop does not know. Upgrade yaop.')
    table = parse_table(ROW_TYPES[name], table_file(root, name, stored), path)
    if table_digest(table) != stored.digest:
        raise InputError(f"{path} does not contain the {name} that yaop.json says it does. Restore it from a backup.")
    table.require_valid(path)
    return table


def _blobs_of(name: str, table: Table[Any]) -> Iterator[tuple[str | None, str]]:
    """Yield each blob that a table refers to, with a description of it for messages."""
    if name == "images":
        for field in ("pixels", "recaptured"):
            yield from zip(table.column(field), map('the image "{}"'.format, table.column("name")), strict=True)
    elif name == "visits":
        yield from ((photo, f'a photo of the visit "{visit.id}"') for visit in table for photo in visit.photos)
    elif name == "sites":
        yield from zip(
            table.column("finding.picture"), map('the picture of "{}"'.format, table.column("name")), strict=True
        )
    elif name == "terrains":
        yield from ((terrain.blob, f'the terrain "{terrain.id}"') for terrain in table)


def _file_problem(path: Path) -> str | None:
    if not path.exists():
        return "is missing"
    with path.open("rb") as file:
        return None if hashlib.file_digest(file, "sha256").hexdigest() == path.stem else "has been changed or damaged"


def check(dataset: DatasetRef) -> Checked:
    """Verify every version, table, seal and stored file of a dataset against its hash, and check its outlines."""
    root = dataset.root if isinstance(dataset, Dataset) else split_ref(dataset)[0]
    manifest = read_manifest(root)
    problems = [
        f"version {version.hash[:12]} is not the hash of its tables."
        for version in manifest.versions
        if hash_of(version.tables) != version.hash
    ]
    known = {version.hash for version in manifest.versions}
    problems += [f'the tag "{tag}" names no version.' for tag, named in manifest.tags.items() if named not in known]

    states = [manifest.tables, *(version.tables for version in manifest.versions)]
    tables = dict.fromkeys(item for state in states for item in state.items())
    blobs: dict[str, str] = {}
    for name, stored in tables:
        try:
            table = _read_table(root, name, stored)
        except InputError as error:
            problems.append(str(error))
            continue
        blobs |= {blob: description for blob, description in _blobs_of(name, table) if blob}
        if name == "visits":
            broken = [visit.id for visit in table if visit.salt and visit.seal != seal_of(visit)]
            problems += [f'the private fields of the visit "{visit}" do not match its seal.' for visit in broken]
    outlines = 0
    if not problems:
        try:
            require_consistent(working := Dataset(root, manifest), ROW_TYPES)
            outlines = len(working.labels) - working.labels.arrow["outline"].null_count
            faults = outline_faults(working.labels, working.images, must_fit=True)
            problems += [f"{fault}. Draw it again, or remove it." for fault in faults]
        except InputError as error:
            problems.append(str(error))

    withheld_list = root / WITHHELD_NAME
    never_sent = set(read_text(withheld_list).split()) if withheld_list.exists() else set()
    paths = {name: blob_path(root, name) for name in blobs}
    described = {path: blobs[name] for name, path in paths.items() if name not in never_sent or path.exists()}
    damage = for_each_file(_file_problem, list(described), "Checking")
    problems += [f"{path}, {described[path]}, {fault}." for path, fault in zip(described, damage, strict=True) if fault]
    withheld = len(blobs) - len(described)
    return Checked(not problems, len(manifest.versions), len(tables), len(described), withheld, problems, outlines)
