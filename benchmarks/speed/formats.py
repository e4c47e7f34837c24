"""Importing and exporting COCO, VOC and YOLO, beside Datumaro and FiftyOne."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaop
from benchmarks.speed import formats_peers
from benchmarks.speed.timing import arguments, seconds, table, write_results
from yaop.curation.labelling.database import fiftyone_database

FORMATS = {"coco": "COCO", "voc": "VOC", "yolo": "YOLO"}
REPEATS = 7

METHOD = f"""
Each set is first written in the three formats. Every tool then imports one and exports it again in the same format,
with its images, in a process that has already loaded the tool; the files are in the page cache. Times are seconds:
the median of {REPEATS} runs, or for a peer of as many as start within {formats_peers.ENOUGH_SECONDS} s.

yaop's import also checks every image's header, hashes it, copies it into the dataset and stores the tables. The
peers' imports open no image that they need not, and copy none; Datumaro's result stays in memory. Their time to
hash the images with `hashlib` is therefore shown apart. The ratio is that of the faster peer to yaop.

"With start-up" is one run of yaop's two commands against one Datumaro script, each in a new process with its
bytecode cached.

Most of yaop's and Datumaro's time for COCO and YOLO is the kernel's, creating files, and varies from run to run. yaop
writes each image twice, once into the dataset and once into the export, where the peers write it once.
"""


def median_seconds(work: Callable[[], object], output: Path) -> float:
    """The output is removed before each run, and is left after the last."""
    times = []
    for _ in range(REPEATS):
        shutil.rmtree(output, ignore_errors=True)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def datumaro(python: str, form: str, source: Path, out: Path, repeats: int) -> dict[str, float]:
    """Datumaro brings its own OpenCV, so it runs in another environment."""
    command = [python, "-I", formats_peers.__file__, form, str(source), str(out), str(repeats)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])


def run_commands(source: Path, dataset: Path, form: str, out: Path) -> None:
    """The same work as a user types it. As for Datumaro, `-I` leaves out the environment's settings for Python."""
    python = [sys.executable, "-I", "-X", f"pycache_prefix={source.with_name('bytecode')}"]
    shutil.rmtree(dataset)
    for words in (["import", source, "-o", dataset], ["export", dataset, "--format", form, "-o", out]):
        subprocess.run([*python, "-m", "yaop", "dataset", *words], check=True, capture_output=True)
    shutil.rmtree(out)


def compare(original: Path, form: str, work: Path, python: str) -> tuple[list[object], str]:
    """One row of the table, and Datumaro's version."""
    source, dataset, out = work / "source", work / "dataset", work / "out"
    images = yaop.export_dataset(original, source, format=form).images
    importing = median_seconds(lambda: yaop.import_dataset(source, dataset), dataset)
    exporting = median_seconds(lambda: yaop.export_dataset(dataset, out, format=form), out)
    shutil.rmtree(out)
    peers = [datumaro(python, form, source, out, REPEATS), formats_peers.fiftyone(form, source, out, REPEATS)]
    if any(peer["images"] != images for peer in peers):
        raise SystemExit(f"A peer did not read all {images} images: {peers}")
    script = seconds(lambda: datumaro(python, form, source, out, 1), 1, warm_up=False)
    commands = seconds(lambda: run_commands(source, dataset, form, out), 1)
    shutil.rmtree(source)
    ratios = [
        min(sum(peer[step] for step in steps) for peer in peers) / ours
        for steps, ours in (
            (["import", "hash"], importing),
            (["export"], exporting),
            (["import", "hash", "export"], importing + exporting),
            (["import", "export"], importing + exporting),
        )
    ]
    times = [f"{peer['import']:.3f} + {peer['hash']:.3f} + {peer['export']:.3f}" for peer in peers]
    row = [f"{original.name}, {images:,} images", FORMATS[form], f"{importing:.3f} + {exporting:.3f}", *times]
    fresh = f"{commands:.2f} against {script:.2f}"
    return [*row, *(f"{ratio:.1f}×" for ratio in ratios), fresh], str(peers[0]["version"])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--datumaro", default=sys.executable, help="a Python that has Datumaro installed")
    parser.add_argument("--sets", nargs="+", default=["dynahead"], help="the sets in the data folder to time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, fiftyone_database(Path(folder) / "database"):
        work, results = Path(folder), []
        for name in options.sets:
            yaop.import_dataset(options.data / name, work / name)
            results += [compare(work / name, form, work, options.datumaro) for form in FORMATS]
    header = ["Set", "Format", "yaop: import + export", "Datumaro: import + hash + export", "FiftyOne: the same"]
    header += ["Import", "Export", "Both", "Both, peers not hashing", "With start-up"]
    rows = table(header, [row for row, _ in results])
    write_results(
        "formats", "Import and export", METHOD, rows, f"Datumaro is version {results[0][1]}.", packages=["fiftyone"]
    )


if __name__ == "__main__":
    main()
