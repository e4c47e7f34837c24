"""The files of boards and submissions, which come from strangers' pull requests."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from yaop import atomic
from yaop.dataset.hub.references import WEB_ADDRESS
from yaop.dataset.hub.release import file_digest
from yaop.errors import CheckError, InputError
from yaop.formats.names import safe_name
from yaop.formats.text import read_json

T = TypeVar("T")

MAX_CARD_BYTES = 64 << 10
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep")
"""What file managers leave in folders. It is never read."""

Line = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]{1,200}\Z")]
"""Short text with nothing that steers a terminal or reverses the text after it."""
Address = Annotated[str, Meta(pattern=WEB_ADDRESS)]


def plain_file(path: Path, limit: int) -> Path:
    """The path, if it is an ordinary file within the limit. A link could lead anywhere on the checker's machine."""
    if path.is_symlink() or not path.is_file():
        raise CheckError(f"{path} is missing, or is not an ordinary file.")
    if (size := path.stat().st_size) > limit:
        raise CheckError(f"{path} has {size:,} bytes, and the limit is {limit:,}.")
    return path


def unchanged_file(path: Path, digest: str, limit: int) -> Path:
    """The path, if the file is the one that a card names by its SHA-256."""
    if file_digest(plain_file(path, limit)) != digest:
        raise CheckError(f"{path} has changed since it was written: its SHA-256 is not the one on record.")
    return path


def read_card(path: Path, kind: type[T]) -> T:
    """A small JSON file."""
    return read_json(plain_file(path, MAX_CARD_BYTES), kind)


def write_card(path: Path, card: object) -> None:
    """Write a small JSON file for people to read in a pull request."""
    atomic.write_bytes(path, msgspec.json.format(msgspec.json.encode(card)) + b"\n")


def validated(kind: type[T], **fields: object) -> T:
    """A card from a user's options, under the same rules as one from a file."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        reason, _, field = str(error).partition(" - at `$.")
        if "regex" in reason:
            reason = "start it with https://" if "http" in reason else "give one line of 1 to 200 characters"
        raise InputError(f"the {field.rstrip('`').replace('_', ' ')} cannot be used: {reason}.") from None


def require_plain_name(folder: Path) -> None:
    """Stop unless a folder's name can serve in a page's address, on every system."""
    if (name := folder.resolve().name) != safe_name(name):
        raise InputError(f'{folder}: name the folder with letters, digits and dashes, as in "{safe_name(name)}".')
