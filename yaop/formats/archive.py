"""Zip archives from strangers."""

import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from yaop.errors import InputError

MAX_ENTRIES = 2_000_000
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to, beyond `FREE_BYTES`."""
FREE_BYTES = 256 << 20
MAX_DEPTH = 64

_END_RECORDS_BYTES = 56 + 20 + 22
_BY_HAND = "Unpack it yourself, and name the folder."


def _require_few(path: Path, count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"{path} has {count:,} entries, and the limit is {MAX_ENTRIES:,}. {_BY_HAND}")


def _declared_entries(path: Path) -> int:
    """The count in a Zip64 end record, or 0. zipfile would build every entry before it told."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _END_RECORDS_BYTES, 0))
        end = file.read()
    return int.from_bytes(end[32:40], "little") if end.startswith(b"PK\6\6") else 0


def _checked_entries(path: Path, archive: zipfile.ZipFile, free_bytes: int) -> list[zipfile.ZipInfo]:
    entries = archive.infolist()
    _require_few(path, len(entries))
    # zipfile inflates no more than an entry's declared size. It sets bzip2 and LZMA no such bound.
    size = sum(entry.file_size for entry in entries)
    if size > free_bytes + MAX_EXPANSION * path.stat().st_size:
        raise InputError(f"{path} would unpack to {size / 2**20:,.0f} MB, over {MAX_EXPANSION} times its size.")
    seen = set()
    for entry in entries:
        name = PureWindowsPath(entry.filename)
        if not entry.filename or name.anchor or ".." in name.parts or stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f'{path}: the entry "{entry.filename}" points outside the archive.')
        if entry.flag_bits & 1:
            raise InputError(f"{path} has a password. {_BY_HAND}")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{path} is compressed by another method than Deflate. {_BY_HAND}")
        if len(name.parts) > MAX_DEPTH:
            raise InputError(f"{path} has folders nested more than {MAX_DEPTH} deep.")
        entry.filename = entry.filename.replace("\\", "/")
        # On Windows and macOS, one would be unpacked over the other.
        if name in seen and not entry.is_dir():
            raise InputError(f'{path} holds two files named "{entry.filename}", in one letter case or another.')
        seen.add(name)
    return [entry for entry in entries if not entry.filename.startswith("__MACOSX/")]


@contextmanager
def open_zip(
    path: Path, encoding: str | None = None, free_bytes: int = FREE_BYTES
) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    """An archive that keeps within the limits, and its entries. `encoding` is that of names not marked as UTF-8."""
    _require_few(path, _declared_entries(path))
    try:
        with zipfile.ZipFile(path, metadata_encoding=encoding) as archive:
            yield archive, _checked_entries(path, archive, free_bytes)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} is not a readable zip archive: {error}.") from None


@contextmanager
def unpacked(path: Path, encoding: str | None = None) -> Iterator[Path]:
    """The archive's contents, in a folder that lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="yaop-") as folder:
        with open_zip(path, encoding) as (archive, entries):
            try:
                archive.extractall(folder, entries)
            except OSError as error:
                raise InputError(
                    f"{path} cannot be unpacked in {Path(folder).parent}: {error.strerror}. {_BY_HAND}"
                ) from None
        yield Path(folder)
