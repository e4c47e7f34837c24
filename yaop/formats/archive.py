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


def _checked_entries(path: Path, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"{path} has {len(entries):,} entries, and the limit is {MAX_ENTRIES:,}.")
    # zipfile never reads past an entry's declared size, so the declarations can be trusted.
    size = sum(entry.file_size for entry in entries)
    if size > FREE_BYTES + MAX_EXPANSION * path.stat().st_size:
        raise InputError(f"{path} would unpack to {size / 2**20:,.0f} MB, over {MAX_EXPANSION} times its size.")
    seen = set()
    for entry in entries:
        name = PureWindowsPath(entry.filename)
        if name.anchor or ".." in name.parts or stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f'{path}: the entry "{entry.filename}" points outside the archive.')
        if entry.flag_bits & 1:
            raise InputError(f"{path} has a password. Unpack it yourself, and name the folder.")
        entry.filename = entry.filename.replace("\\", "/")
        if entry.filename in seen and not entry.is_dir():
            raise InputError(f'{path} holds two files named "{entry.filename}".')
        seen.add(entry.filename)
    return [entry for entry in entries if not entry.filename.startswith("__MACOSX/")]


@contextmanager
def open_zip(path: Path, encoding: str | None = None) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    """An archive that keeps within the limits, and its entries. `encoding` is that of names not marked as UTF-8."""
    try:
        with zipfile.ZipFile(path, metadata_encoding=encoding) as archive:
            yield archive, _checked_entries(path, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} is not a readable zip archive: {error}.") from None


@contextmanager
def unpacked(path: Path, encoding: str | None = None) -> Iterator[Path]:
    """The archive's contents, in a folder that lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="yaop-") as folder:
        with open_zip(path, encoding) as (archive, entries):
            archive.extractall(folder, entries)
        yield Path(folder)
