"""Changing one label of a large dataset, and the commands that follow."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import yaop
from benchmarks.speed.timing import seconds, table, write_results
from yaop.records.rows import Category, Image, Label
from yaop.records.table import Table

METHOD = """
The datasets are synthetic, with three labels to an image. Their images' files do not exist, so nothing here can have
read one. Times are seconds, the median of three runs; those of the command include starting Python. No peer versions a
dataset's rows, so there is no ratio.
"""


def build(folder, count):
    rng, ids = np.random.default_rng(0), np.arange(count)
    x, y = rng.uniform(0, 400, (2, 3 * count))
    with yaop.edit_dataset(folder, create=True) as dataset:
        dataset.categories = Table.of(Category, [Category(id=1, name="landslide")])
        dataset.images = Table.from_columns(
            Image,
            id=ids,
            name=[f"{index}.jpg" for index in ids],
            pixels=[f"{rng.bytes(32).hex()}.jpg" for _ in ids],
            **dict.fromkeys(("width_px", "height_px"), np.full(count, 512)),
        )
        dataset.labels = Table.from_columns(
            Label,
            id=np.arange(3 * count),
            image_id=ids.repeat(3),
            category_id=np.ones(3 * count, np.int64),
            x1=x,
            y1=y,
            x2=x + 50,
            y2=y + 50,
        )
    yaop.commit(folder, "First", tag="v1")


def timed(folder):
    def change_and_commit():
        with yaop.edit_dataset(folder) as dataset:
            (label,) = dataset.labels.where(dataset.labels.has("id", [7]))
            dataset.labels = dataset.labels.upsert([replace(label, x2=label.x2 + 1)])
        yaop.commit(folder, "One label")

    def command(*arguments):
        return lambda: subprocess.run(
            [sys.executable, "-m", "yaop", "dataset", *arguments], check=True, capture_output=True
        )

    jobs = {
        "Change one label and commit, in Python": change_and_commit,
        "`info`, in Python": lambda: yaop.info(folder),
        "`diff`, in Python": lambda: yaop.diff(f"{folder}@v1"),
        "`yaop dataset commit`": command("commit", folder, "-m", "Again"),
        "`yaop dataset info`": command("info", folder),
        "`yaop dataset diff`": command("diff", f"{folder}@v1"),
    }
    return {name: f"{seconds(job):.2f}" for name, job in jobs.items()}


def main():
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        for count in (10_000, 100_000):
            build(folder := Path(scratch, str(count)), count)
            columns[f"{count:,} images"] = timed(folder)
    rows = [(job, *(column[job] for column in columns.values())) for job in columns["10,000 images"]]
    write_results("versions", "Versions", METHOD, table(["Job", *columns], rows), packages=["pyarrow"])


if __name__ == "__main__":
    main()
