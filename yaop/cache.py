"""Where yaop keeps what it can make or fetch again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, or under `YAOP_CACHE` if that is set. Deleting it loses nothing."""
    folder = Path(os.environ.get("YAOP_CACHE") or user_cache_path("yaop", appauthor=False)) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
