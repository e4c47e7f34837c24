"""The folder in the user's cache that holds a dataset's working copy and its record of the last action."""

import hashlib
import os
import re
from pathlib import Path

from yaop.cache import cache_folder


def working_folder(root: Path) -> Path:
    """Return a private folder for the dataset at this resolved path. The working copy is named after it."""
    # The name becomes part of the App's URL, which allows only a few kinds of character.
    stem = "-".join(re.findall("[a-z0-9]+", root.name.lower()))[:40] or "dataset"
    name = f"{stem}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:8]}"
    folder = cache_folder("labelling") / name
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
