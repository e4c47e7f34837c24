"""Files stored under the hash of their content: images, field photos and terrain."""

import hashlib
import re
from pathlib import Path

from yaop import atomic
from yaop.errors import InputError

_BLOB_NAME = re.compile(r"[0-9a-f]{64}\.[a-z0-9]{1,8}")


def blob_name(data: bytes, suffix: str) -> str:
    """What this content is stored as. The suffix, such as `.jpg`, should come from the content and not from a name."""
    return hashlib.sha256(data).hexdigest() + suffix


def blob_path(root: Path, name: str) -> Path:
    """Where a blob is, or would be."""
    if not _BLOB_NAME.fullmatch(name):
        raise InputError(f'{root} refers to a stored file "{name}", which is not a SHA-256 and a suffix.')
    return root.joinpath("blobs", name[:2], name)


def put_blob(root: Path, data: bytes, suffix: str) -> str:
    """Store content and return its name. It needs no lock, and is safe from many threads."""
    name = blob_name(data, suffix)
    path = blob_path(root, name)
    if not path.exists():
        atomic.write_bytes(path, data)
    return name
