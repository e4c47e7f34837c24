"""The peers' side of `formats.py`. It imports nothing of yaop, so that Datumaro can run it in its own environment."""

import hashlib
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

SPLITS = ("train", "val", "test")
ENOUGH_SECONDS = 2


def timed(
    load: Callable[[], Any], files: Callable[[Any], Iterable[str]], save: Callable[[Any], None], out: Path, repeats: int
) -> dict[str, float]:
    """Median seconds to import, to hash the images and to export."""
    runs = []
    for _ in range(repeats):
        marks = [time.perf_counter()]
        dataset = load()
        marks.append(time.perf_counter())
        digests = [hashlib.sha256(Path(file).read_bytes()).digest() for file in files(dataset)]
        marks.append(time.perf_counter())
        save(dataset)
        marks.append(time.perf_counter())
        if len(list(out.rglob("*.jpg"))) != len(digests):
            raise SystemExit(f"{out} lacks images")
        shutil.rmtree(out)
        runs.append([marks[step + 1] - marks[step] for step in range(3)])
        if sum(map(sum, runs)) > ENOUGH_SECONDS:
            break
    medians = map(statistics.median, zip(*runs, strict=True))
    return dict(zip(("import", "hash", "export"), medians, strict=True)) | {"images": len(digests)}


def datumaro(form: str, source: Path, out: Path, repeats: int) -> dict[str, float]:
    """Datumaro reads lazily, so its import ends when every item has been parsed."""
    import datumaro as dm

    name = {"coco": "coco_instances", "voc": "voc_detection", "yolo": "yolo_ultralytics"}[form]

    def load() -> Any:
        dataset = dm.Dataset.import_from(str(source), "yolo" if form == "yolo" else name)
        dataset.init_cache()
        return dataset

    return timed(
        load,
        lambda dataset: (item.media.path for item in dataset),
        lambda dataset: dataset.export(str(out), name, save_media=True),
        out,
        repeats,
    )


def fiftyone(form: str, source: Path, out: Path, repeats: int) -> dict[str, float]:
    """FiftyOne's database must be running."""
    import fiftyone as fo

    fo.config.show_progress_bars = False
    kind = {"coco": fo.types.COCODetectionDataset, "voc": fo.types.VOCDetectionDataset, "yolo": fo.types.YOLOv5Dataset}

    def load() -> Any:
        dataset = fo.Dataset()
        if form == "voc":
            paths = {"data_path": str(source / "JPEGImages"), "labels_path": str(source / "Annotations")}
            dataset.add_dir(dataset_type=kind[form], **paths)
        for split in SPLITS if form == "coco" else ():
            paths = {"data_path": f"images/{split}", "labels_path": f"annotations/instances_{split}.json"}
            dataset.add_dir(str(source), kind[form], label_types="detections", tags=split, **paths)
        for split in SPLITS if form == "yolo" else ():
            dataset.add_dir(str(source), kind[form], yaml_path="data.yaml", split=split, tags=split)
        return dataset

    return timed(
        load, lambda dataset: dataset.values("filepath"), lambda d: d.export(str(out), kind[form]), out, repeats
    )


if __name__ == "__main__":
    from importlib.metadata import version

    form, source, out, repeats = sys.argv[1:]
    print(json.dumps(datumaro(form, Path(source), Path(out), int(repeats)) | {"version": version("datumaro")}))
