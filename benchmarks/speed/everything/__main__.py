"""Time every command and its Python function. Name some rows to time only those; the others keep their last times."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.everything import commands
from benchmarks.speed.everything.jobs import NAMED
from benchmarks.speed.everything.page import write_page
from yaop.cache import cache_folder


def _module(name: str, *arguments: object) -> list[str]:
    # Each part is a process of its own, since Linux counts a parent's peak memory into its children's.
    return [sys.executable, "-m", f"{__package__}.{name}", *map(str, arguments)]


@contextmanager
def _stand_in_hub(work: Path) -> Iterator[None]:
    with subprocess.Popen(_module("hub", work), stdout=subprocess.PIPE) as hub:
        try:
            os.environ.update(json.loads(hub.stdout.readline()))
            yield
        finally:
            hub.terminate()


def main() -> None:
    """Make the inputs that are missing, time the rows, and write the page once every row has times."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The rows are {', '.join(NAMED)}.")
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--work", type=Path, help="where inputs and times are kept; by default in yaop's cache")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(NAMED):
        parser.error(f"no row is called {', '.join(unknown)}; --help lists them")
    work = (options.work or cache_folder("speed")).resolve()
    subprocess.run(_module("inputs", work), check=True)

    for name in ("kernels", "times"):
        (work / name).mkdir(exist_ok=True)
    os.environ["NUMBA_CACHE_DIR"] = str(work / "kernels")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with _stand_in_hub(work):
        for name in options.rows or NAMED:
            print(f"Timing {name}", file=sys.stderr)
            printed = subprocess.run(_module("functions", name, work), check=True, stdout=subprocess.PIPE).stdout
            times = json.loads(printed) | commands.measure(NAMED[name], work)
            (work / "times" / f"{name}.json").write_text(json.dumps(times), encoding="utf-8")

    stored = {path.stem: json.loads(path.read_bytes()) for path in (work / "times").iterdir()}
    if missing := [name for name in NAMED if name not in stored]:
        print(f"The page still needs {' '.join(missing)}.")
    else:
        write_page(stored)


if __name__ == "__main__":
    main()
