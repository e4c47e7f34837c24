"""Timing, and the results page that each benchmark writes."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--data`, the folder of real data sets."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of real data sets")
    return parser


def seconds(work: Callable[[], object], repeats: int = 3, *, warm_up: bool = True) -> float:
    """The median wall time of several runs, by default after one that is not counted."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def machine(packages: Iterable[str] = ()) -> str:
    """One sentence on the hardware and the versions."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text(encoding="utf-8").splitlines() if info.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor())
    versions = "".join(f", {name} {version(name)}" for name in packages)
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}{versions}."


def write_results(name: str, title: str, *sections: str, packages: Iterable[str] = ()) -> None:
    """Print the page and store it as `results/NAME.md`. Sections are Markdown: the method, then tables."""
    footer = f"One run of `python -m benchmarks.speed.{name}` on {machine(packages)}"
    page = "\n\n".join([f"# {title}", *(section.strip() for section in sections), footer]) + "\n"
    print(page)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(page, encoding="utf-8")
