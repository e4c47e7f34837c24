"""The file `yaop/release.json`, which says what a release includes and leaves out, and the tables beside it.

A release is untrusted input. Everything read here has a size limit, and is checked against the stated hashes.
"""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import pyarrow.compute as pc
from msgspec import Meta, Struct

from yaop.dataset.editing import edit_dataset
from yaop.dataset.hashing import seal_of
from yaop.dataset.manifest import Digest
from yaop.dataset.releases.fields import Address, Line
from yaop.dataset.store import ROW_TYPES, Dataset, Tables, open_dataset, parse_table
from yaop.errors import CheckError, InputError
from yaop.formats.bounded_parquet import require_bounded
from yaop.formats.text import read_json
from yaop.records.outline_column import Shapes
from yaop.records.rows import Site, ViewKind
from yaop.records.table import Table

FORMAT = 2
"""The format that yaop writes. Format 1 had no truth rule, outlines, unmapped ground or held ids."""
RELEASE_PATH = "yaop/release.json"
TABLE_PATTERNS = [RELEASE_PATH, "yaop/*.parquet"]
PULLED_RELEASE = "release.json"
"""The name under which a pulled dataset keeps its copy of `release.json`."""

# These limits stop a malicious release from filling the memory. They are generous, and far above any real dataset.
MAX_TABLE_ROWS = 20_000_000
MAX_TABLE_BYTES = 1 << 30
_MAX_RELEASE_BYTES = 64 << 20

PixelChoice = Literal["licensed", "all", "none"]
ReleasedPath = Annotated[str, Meta(pattern=r"^(data/[a-z]+|yaop|yaop/photos)/[\w-]+\.\w+\Z")]


class BoardLink(Struct, frozen=True):
    """The leaderboard that a release names."""

    name: Line
    submit_to: Address | None = None
    views: tuple[ViewKind, ...] = ()
    shapes: Shapes = "boxes"


class Terms(Struct, frozen=True):
    """The publisher's options for a release."""

    repo: str
    tag: str
    hold: bool
    pixels: PixelChoice
    observers: bool
    licence: str | None
    credit: str | None
    board: BoardLink | None


class Release(Struct, frozen=True, kw_only=True):
    """The content of `release.json`."""

    format: int = FORMAT
    version: Digest
    """The hash of the publisher's full dataset, which boards and submissions refer to."""
    content: Digest
    """The hash of the published tables. It is `version` unless a split is held."""
    tag: Line
    held: Literal["test"] | None = None
    held_kinds: dict[int, ViewKind | None] = {}
    """The kind of view of each held image, by held id."""
    observers: bool = False
    unlicensed_pixels: bool = False
    cleaned: dict[int, str] = {}
    """It maps an image's id to the blob without metadata that was published in place of its file."""
    cleaned_photos: dict[str, str] = {}
    """It maps a field photo's blob to the blob without metadata that was published in its place."""
    board: BoardLink | None = None
    files: dict[ReleasedPath, Digest] = {}


class _Format(Struct):
    format: int


def file_digest(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_release(path: Path) -> Release:
    """Read a `release.json`."""
    if not 1 <= (found := read_json(path, _Format, _MAX_RELEASE_BYTES).format) <= FORMAT:
        raise InputError(f"{path} is a release of format {found}, and this yaop reads 1 to {FORMAT}. Upgrade yaop.")
    return read_json(path, Release, _MAX_RELEASE_BYTES)


def release_of(dataset: Dataset) -> Release | None:
    """Return the release that a dataset was pulled from, or None if there is none or the dataset has changed since."""
    path = dataset.root / PULLED_RELEASE
    release = read_release(path) if path.exists() else None
    return release if release and release.content == dataset.hash else None


def checked_file(folder: Path, release: Release, name: str, place: object) -> Path:
    """Return the path of one of a release's files, after checking its SHA-256."""
    if not (folder / name).is_file() or file_digest(folder / name) != release.files.get(name):
        raise CheckError(f"{place}: {name} is missing, or is not the file that was published. Ask for a new release.")
    return folder / name


def without_local_fields(tables: Tables, *, observers: bool) -> Tables:
    """Return the tables with every unhashed field cleared. With `observers`, the visits keep theirs."""
    return {name: table if observers and name == "visits" else _emptied(table) for name, table in tables.items()}


def _emptied(table: Table[Any]) -> Table[Any]:
    for field in msgspec.structs.fields(table.row_type):
        if field.name in table.row_type.UNHASHED:
            table = table.with_column(field.name, [field.default] * len(table))
    return table


def read_tables(folder: Path, release: Release, place: object) -> Tables:
    """Read and validate a release's tables. Any local path or address in them is cleared."""
    tables: Tables = {}
    for name, row_type in ROW_TYPES.items():
        tables[name] = Table.of(row_type)
        if f"yaop/{name}.parquet" in release.files:
            path = checked_file(folder, release, f"yaop/{name}.parquet", place)
            require_bounded(path, max_values=MAX_TABLE_ROWS, max_bytes=MAX_TABLE_BYTES)
            arrow = parse_table(row_type, path.read_bytes(), path).arrow
            tables[name] = Table(row_type, arrow.take(pc.sort_indices(arrow["id"])))
            _require_valid(tables[name], f"{place}: the table of {name}")
    tables = without_local_fields(tables, observers=release.observers)
    for visit in tables["visits"]:
        if (visit.salt or visit.observer or visit.note or visit.photos) and visit.seal != seal_of(visit):
            raise CheckError(
                f'{place}: the private fields of the visit "{visit.id}" do not match its seal. '
                "Ask its keeper for a new release."
            )
    return tables


def _require_valid(table: Table[Any], what: str) -> None:
    import shapely

    table.require_valid(what)
    try:
        for field in {"geometry", "footprint", "outline"}.intersection(table.arrow.column_names):
            shapely.from_wkb(table.column(field))
        if table.row_type is Site:
            for text in table.column("attributes"):
                attributes_of(text)
    except (msgspec.DecodeError, RecursionError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{what} is not valid: {error}. Ask its keeper for a new release.") from None


def attributes_of(text: str | None) -> dict[str, object]:
    """Parse `Site.attributes`, the other columns of the site's inventory."""
    return msgspec.json.decode(text, type=dict[str, object]) if text else {}


def stored_as(folder: Path, tables: Tables) -> Dataset:
    """Store the tables as a dataset in a folder, which validates and hashes them, and return that dataset."""
    with edit_dataset(folder, create=True) as dataset:
        for name, table in tables.items():
            setattr(dataset, name, table)
    return open_dataset(folder)
