"""The table of everything."""

from typing import Any

from benchmarks.speed.everything.jobs import IMAGE_PX, IMAGES, JOBS, RANGE_M, SITES, VIEW_PX, Job
from benchmarks.speed.timing import table, write_results

STEEP = 13
"""Ten times the input may take this many times as long, to allow for sorting and for noise."""

METHOD = f"""
Every input is synthetic and seeded. We take as usual {IMAGES["usual"]:,} labelled images, about the size of `dynahead`,
and an inventory of {SITES["usual"]} sites. The large input is ten times that, and the small one is
{IMAGES["small"]} images and {SITES["small"]} sites. Frames are tiny and settings are the quickest, so the table shows
yaop's own costs and how they grow. The pages under Peer have the times for real images and networks. Times are seconds.
"""
NOTES = f"""
## Columns

- **Command** is one run in a new process, with bytecode and kernels compiled and the files in the page cache.
- **Function** is a call in a process that has made one before; the median of three if it takes under 0.2 s.
- **Growth** is the function's time on the large input over that on the usual one, and the same for its peak memory.
- **Peak MB** is the resident memory of the command, or of its largest child.
- **Start-up** is the command's time less the function's, on the small input: Python, imports and loading kernels.
- **Compiling** is what the first run after installing adds, estimated as the sum of the CPU times of the job's kernels.
  Jobs share kernels, and each is compiled once.
- **Peer** is a script's time over the command's on the large input, or the page that has the ratio. `hashlib` only
  hashes the images, and `load_dataset` neither checks hashes nor writes image files.

A job whose input does not grow has only the small columns, and its function's time is that of a first call.
`dataset export` mostly creates files, and its time on the large input varies twofold from run to run.

## Inputs and settings

- **Views** (`capture`, `add-sites`, `field`, and the rows marked posed): round sites on the demo's landscape, 170 m
  apart (1 km in the small input), each in eight views of {VIEW_PX} px from {RANGE_M} m. `split` is given a test area.
- **Images:** a COCO folder of {IMAGE_PX} px JPEGs of noise, with three boxes each, split 8:1:1. One in seven overlaps
  another. yaop's cache starts empty, except in the rows marked after group.
- **Boxes:** 100 predictions in each image, as Parquet. About three become proposals, which `diff` and `restore` see.
  A board has the test split and one submission. `benchmark` has two files and their fusion, and trains nothing.
- **Networks:** YOLOv5n at {IMAGE_PX} px. `train` is one epoch in batches of 64, `predict` runs in PyTorch, and
  `compile` takes at most 300 images. `survey` has the `fixed-box` baseline at a range of 300 m and keeps every box, on
  far less ground than a real region.
- **The Hub** is the tests' stand-in on loopback, so no network time is counted.
- `label` runs from a new database until the App is up, and then through the last sync.
- `demo` is `--small`, with three seconds of training. It compiles what the commands that it runs do.

Timing takes about nine minutes. Inputs and times are kept, so the rows may be timed in pieces, as `--help` says.
The script needs Linux.
"""


def _seconds(run: dict[str, float] | None) -> str:
    return f"{run['seconds']:.{1 if run['seconds'] >= 10 else 2 if run['seconds'] >= 0.1 else 3}f}" if run else "–"


def _growth(times: dict[str, Any], of: str) -> float:
    return times["function"]["large"][of] / times["function"]["usual"][of]


def _title(job: Job) -> str:
    return f"`{job.words}`" + f", {job.variant}" * bool(job.variant)


def _row(job: Job, times: dict[str, Any]) -> list[str]:
    command, function = times["command"], times["function"]
    peers = [f"{name} {run['seconds'] / command['large']['seconds']:.1f}×" for name, run in times["peers"].items()]
    return [
        _title(job),
        f"`{job.call.name}`",
        job.usual or "–",
        *(_seconds(command.get(size)) for size in ("small", "large")),
        *(_seconds(function.get(size)) for size in IMAGES),
        *(f"{_growth(times, of):.1f}×" if job.usual else "–" for of in ("seconds", "mb")),
        *(f"{command[size]['mb']:,.0f}" if size in command else "–" for size in ("small", "large")),
        f"{command['small']['seconds'] - function['small']['seconds']:.1f}" if job.usual else "–",
        f"{times['compiling']:.1f}" if job.usual and times["compiling"] else "–",
        ", ".join(peers + [f"[{job.page}]({job.page}.md)"] * bool(job.page)) or "–",
    ]


def _verdict(stored: dict[str, dict[str, Any]]) -> str:
    growing = [job for job in JOBS if job.usual]
    steep = [_title(job) for job in growing if _growth(stored[job.name], "seconds") > STEEP]
    memory = max(_growth(stored[job.name], "mb") for job in growing)
    who = (
        f"those that take over {STEEP} times as long are: {'; '.join(steep)}"
        if steep
        else f"none takes over {STEEP} times as long"
    )
    return f"Of {len(growing)} jobs at ten times the input, {who}. Peak memory grows by at most {memory:.1f} times."


def write_page(stored: dict[str, dict[str, Any]]) -> None:
    """Write `results/everything.md` from each job's times."""
    header = [
        *("Command", "Function", "Usual input", "Command, small", "Command, large"),
        *("Function, small", "Function, usual", "Function, large", "Growth, time", "Growth, memory"),
        *("Peak MB, small", "Peak MB, large", "Start-up", "Compiling", "Peer"),
    ]
    rows = table(header, [_row(job, stored[job.name]) for job in JOBS])
    write_results("everything", "Every command", METHOD, _verdict(stored), rows, NOTES, packages=("numba", "torch"))
