"""What a pull request does to the boards that were there before it."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

from yaop.errors import InputError


def rewritten(base: Path, folder: Path) -> Iterator[str]:
    """A sentence for each of the base's files that is changed or gone. Adding is free, and so is editing prose.

    Digests cannot do this job, since whoever rewrites a file can rewrite its digest too.
    """
    if not base.is_dir():
        raise InputError(f"--base {base} is not a folder.")
    for old in sorted(base.rglob("*")):
        new = folder / old.relative_to(base)
        if old.is_file() and old.suffix != ".md":
            if new.is_symlink() or not new.is_file():
                yield f"{new} was removed. Only the keeper removes a board or a submission."
            elif not filecmp.cmp(old, new, shallow=False):
                yield f"{new} was rewritten. New labels need a new board, and new predictions a new submission."
