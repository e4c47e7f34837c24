"""Where a report may be written."""

import os
from pathlib import Path

from yaop.errors import InputError


def report_path(path: str | os.PathLike[str] | None) -> Path | None:
    """The path, if it names a web page. Any other may be a file of predictions or labels, which would be lost."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is a web page, so its name must end in .html.")
    return None if path is None else Path(path)
