"""Scoring outlines beside hotcoco, faster-coco-eval and ultrafast-pycocotools, on synthetic masks."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import faster_coco_eval
import hotcoco
import msgspec
import numpy as np
import shapely
import ultrafast_pycocotools
from pycocotools import mask as coco_masks

import yaop
from benchmarks.speed.timing import arguments, seconds, table, write_results
from yaop.evaluation.judgement import Judgement
from yaop.geometry.mask_patches import MaskPatch
from yaop.geometry.tracing import RunLengths, run_lengths_of

PEERS = {
    "hotcoco": (hotcoco.COCO, hotcoco.COCOeval),
    "faster-coco-eval": (faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
    "ultrafast": (ultrafast_pycocotools.COCO, ultrafast_pycocotools.COCOeval),
}
METHOD = """
All masks are synthetic, and predictions are compressed run lengths. The peers' twelve `segm` figures are checked to
equal ours to 1e-9. Times are medians in milliseconds, after a warm-up. A ratio is the fastest peer's time over ours.

- **Many** is 100,000 predictions on 1,000 images of 640 px. An image has 10 labels on average, which are polygons of 24
  points and 10 to 250 px across. Three predictions in ten are shifted copies of a label.
- **Dense** is 4 images of 4,096 px, each with 300 labels and 400 predictions. They are ragged masks with holes and
  islands, 100 to 600 px across. Three predictions in four are noisy copies of a label.

In both, 2% of the labels are crowds. COCO's rules count 100 predictions of each image and class, and the peers skip the
rest, while yaop finds the overlaps of all. So with one class the peers do a quarter of the dense case, and with four
classes all of it.
"""
LOADED = """
## The twelve figures from loaded data

Each tool has read both files into its own objects, and has checked or measured the predicted masks as it does on
loading. yaop then holds the compressed text of each mask and the points of each polygon. It decodes and draws all of
them in every timed run, and keeps no pixels or overlaps between runs.

"From a dataset" is yaop with every label as a polygon, which is how a dataset stores even an imported mask. `score` is
`yaop.score` with no intervals, which adds P, R, F1, AP, the area figures, errors and breakdowns.
"""
Mask = tuple[int, RunLengths, list[float] | None, float]
"""An image's id, a mask, the polygon that it came from, and a score."""


def many(rng: np.random.Generator, images: int) -> Iterator[tuple[list[Mask], list[Mask]]]:
    """Each image's labels and predictions, which are small and simple."""
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns)])

    def rings(count: int) -> np.ndarray:
        radius = np.exp(rng.uniform(np.log(5), np.log(125), (count, 1, 1)))
        return rng.uniform(radius, 640 - radius, (count, 1, 2)) + circle * radius * rng.uniform(0.7, 1, (count, 24, 1))

    def masks(image: int, points: np.ndarray, scores: np.ndarray) -> list[Mask]:
        drawn = zip(shapely.polygons(points.round(2)), points.round(2), scores.round(5).tolist(), strict=True)
        return [(image, run_lengths_of(one, 640, 640), ring.ravel().tolist(), score) for one, ring, score in drawn]

    for image in range(1, images + 1):
        labels, slip = rings(rng.integers(1, 20)), rng.uniform(0.01, 0.15, 30)
        copies = labels[rng.integers(len(labels), size=30)]
        copies += rng.normal(0, 1, (30, 1, 2)) * slip[:, None, None] * np.ptp(copies, axis=1, keepdims=True)
        scores = np.r_[rng.beta(2, 2, 30) * (1 - 4 * slip), rng.beta(1, 6, 70)]
        yield masks(image, labels, np.ones(len(labels))), masks(image, np.vstack([copies, rings(70)]), scores)


def dense(rng: np.random.Generator, images: int) -> Iterator[tuple[list[Mask], list[Mask]]]:
    """Each image's labels and predictions, which are large and intricate."""

    def noise(side: int) -> np.ndarray:
        layers = (rng.normal(0, weight, (side // cell + 2,) * 2) for cell, weight in ((48, 0.2), (16, 0.1), (5, 0.05)))
        return sum(cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC) for layer in layers)

    def mask(image: int, corner: list[int], field: np.ndarray, score: float) -> Mask:
        return image, MaskPatch(*corner, field > 0).run_lengths(4096, 4096), None, score

    for image in range(1, images + 1):
        labels, found = [], []
        for number in range(400):
            side, error = int(np.exp(rng.uniform(np.log(100), np.log(600)))), rng.uniform(0.2, 1.5)
            corner, across = rng.integers(0, 4096 - side, 2).tolist(), np.linspace(-1, 1, side)
            field = 0.7 - np.hypot(across, across[:, None]) + noise(side)
            if number < 300:
                labels.append(mask(image, corner, field, 1))
            found.append(mask(image, corner, field + error * noise(side), round(rng.beta(2, 1 + 2 * error), 5)))
        yield labels, found


def write_case(
    folder: Path, images: list[tuple[list[Mask], list[Mask]]], classes: int, *, polygons: bool
) -> tuple[Path, Path]:
    """Write the truth as COCO JSON and the predictions as COCO results."""

    def text(runs: RunLengths) -> dict[str, object]:
        return {"size": runs["size"], "counts": runs["counts"].decode()}

    labels, found = (
        [(row % classes + 1, *mask) for image in images for row, mask in enumerate(image[side])] for side in (0, 1)
    )
    height, width = images[0][0][0][1]["size"]
    truth = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": width, "height": height} for n in range(1, len(images) + 1)
        ],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, classes + 1)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": category, "segmentation": [ring] if polygons else text(runs)}
            | {
                "area": int(coco_masks.area(runs)),
                "bbox": coco_masks.toBbox(runs).tolist(),
                "iscrowd": int(n % 50 == 0),
            }
            for n, (category, image, runs, ring, _) in enumerate(labels, 1)
        ],
    }
    results = [
        {"image_id": image, "category_id": category, "segmentation": text(runs), "score": score}
        for category, image, runs, _, score in found
    ]
    files = folder / "truth.json", folder / "results.json"
    for file, content in zip(files, (truth, results), strict=True):
        file.write_bytes(msgspec.json.encode(content))
    return files


def peer_load(name: str, truth_file: Path, results_file: Path) -> tuple[Any, Any]:
    """A peer's truth and results."""
    truth = PEERS[name][0](str(truth_file))
    return truth, truth.loadRes(str(results_file))


def peer_figures(name: str, truth: Any, results: Any) -> list[float]:
    """A peer's twelve figures."""
    evaluation = PEERS[name][1](truth, results, "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return list(evaluation.stats[:12])


def measure(truth_file: Path, results_file: Path) -> dict[str, float]:
    """Every time for one case, in milliseconds."""
    truth = yaop.load_truth(truth_file, shapes="outlines")
    predicted = yaop.read_predictions(results_file, truth).boxes

    def fresh() -> tuple[Any, Any]:
        # A new truth has to turn its labels into arrays again, as on its first use.
        return replace(truth), predicted

    def from_files() -> dict[str, float]:
        loaded = yaop.load_truth(truth_file, shapes="outlines")
        return Judgement(loaded, yaop.read_predictions(results_file, loaded).boxes, "outlines").coco

    traced = replace(yaop.load_truth(truth_file), masks={})
    figures = list(Judgement(*fresh(), "outlines").coco.values())
    times = {
        "yaop loaded": seconds(lambda: Judgement(*fresh(), "outlines").coco, 7),
        "traced": seconds(lambda: Judgement(replace(traced), predicted, "outlines").coco),
        "score": seconds(lambda: yaop.score(*fresh(), shapes="outlines", resamples=0)),
        "yaop files": seconds(from_files, 1, warm_up=False),
    }
    for name in PEERS:
        loaded = peer_load(name, truth_file, results_file)
        assert np.allclose(peer_figures(name, *loaded), figures, rtol=0, atol=1e-9), name
        times[f"{name} loaded"] = seconds(partial(peer_figures, name, *loaded), warm_up=False)
        times[f"{name} files"] = seconds(
            lambda name=name: peer_figures(name, *peer_load(name, truth_file, results_file)), 1, warm_up=False
        )
    return {name: time * 1000 for name, time in times.items()}


def main() -> None:
    """Time every case and write the page."""
    arguments(__doc__).parse_args()
    rng, cases = np.random.default_rng(0), {}
    small, large = list(many(rng, 1000)), list(dense(rng, 4))
    for name, images, classes, polygons in (
        ("Many", small, 1, True),
        ("Many", small, 1, False),
        ("Dense", large, 1, False),
        ("Dense", large, 4, False),
    ):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            files = write_case(Path(folder), images, classes, polygons=polygons)
            cases[name, classes, "polygons" if polygons else "run lengths"] = measure(*files)

    def section(text: str, stage: str, more: dict[str, str]) -> str:
        rows = [
            [*case, *(f"{times[f'{tool} {stage}']:,.0f}" for tool in ("yaop", *PEERS))]
            + [f"{min(times[f'{peer} {stage}'] for peer in PEERS) / times[f'yaop {stage}']:.2f}"]
            + [f"{times[key]:,.0f}" for key in more.values()]
            for case, times in cases.items()
        ]
        header = ["Case", "Classes", "Labels in the file", "yaop", *PEERS, "Ratio", *more]
        return f"{text.strip()}\n\n{table(header, rows)}"

    write_results(
        "scoring_outlines",
        "Scoring outlines",
        METHOD,
        section(LOADED, "loaded", {"From a dataset": "traced", "`score`": "score"}),
        section("## From JSON files to the twelve figures\n\nEach is timed once.", "files", {}),
        packages=("numba", "hotcoco", "faster-coco-eval", "ultrafast-pycocotools"),
    )


if __name__ == "__main__":
    main()
