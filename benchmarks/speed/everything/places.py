"""Where a job runs: a new folder among its inputs, with an empty cache."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from benchmarks.speed.everything.jobs import Job


@contextmanager
def fresh_folder(job: Job, inputs: Path) -> Iterator[Callable[[str], str]]:
    """Work in such a folder, and yield the function that fills in the names of repositories."""
    with tempfile.TemporaryDirectory("0", "run", inputs) as folder, chdir(folder):
        for name in job.copies:
            # yaop writes no file in place, so links serve as copies.
            shutil.copytree(inputs / name, name, copy_function=os.link)
        Path("cache").mkdir(exist_ok=True)
        Path("cache", "mongodb").symlink_to(inputs.parent / "mongodb")
        os.environ["YAOP_CACHE"] = str(Path("cache").resolve())
        yield lambda text: text.replace("us/SIZE", f"us/{inputs.name}").replace("us/NEW", f"us/{Path(folder).name}")
