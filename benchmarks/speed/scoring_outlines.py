"""Scoring outlines beside hotcoco, faster-coco-eval and ultrafast-pycocotools, on synthetic masks."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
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
from yaop.records.outline_column import Outlines

PEERS = {
    "hotcoco": (hotcoco.COCO, hotcoco.COCOeval),
    "faster-coco-eval": (faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
    "ultrafast": (ultrafast_pycocotools.COCO, ultrafast_pycocotools.COCOeval),
}
METHOD = """
All masks are synthetic, and predictions are compressed run lengths. The peers' twelve `segm` figures are checked to
equal ours to 1e-9. Times are medians in milliseconds, after a warm-up. A ratio is the fastest peer's time over ours.

| Case | Images | Labels | Predictions |
| --- | --- | --- | --- |
| Many | 1,000 of 640 px | 10 in each on average: polygons of 24 points, 10 to 250 px wide, 2% of them crowds | 100 in each. Three in ten are shifted copies of a label |
| Dense | 4 of 4,096 px | 300 in each: ragged masks with holes and islands, 100 to 600 px wide | 400 in each. Three in four are noisy copies of a label |

The peers match only the best 100 predictions of an image, as COCO's rules ask. yaop finds the overlaps of all of them.
"""
LOADED = """
## The twelve figures from loaded data

Each tool has read both files into its own objects, and the peers' `loadRes` has measured every predicted mask. yaop
starts from the compressed text of each prediction and the stored polygon of each label. It decodes, draws and measures
all of them in every timed run, and keeps nothing between runs. `score` is `yaop.score` with no intervals: it checks the
predictions again, and adds P, R, F1, AP, the area figures, errors and breakdowns, which the peers do not compute here.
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


def write_case(folder: Path, images: list[tuple[list[Mask], list[Mask]]], *, polygons: bool) -> tuple[Path, Path]:
    """Write the truth as COCO JSON and the predictions as COCO results."""

    def text(runs: RunLengths) -> dict[str, object]:
        return {"size": runs["size"], "counts": runs["counts"].decode()}

    labels, found = ([mask for image in images for mask in image[side]] for side in (0, 1))
    height, width = labels[0][1]["size"]
    truth = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": width, "height": height} for n in range(1, len(images) + 1)
        ],
        "categories": [{"id": 1, "name": "landslide"}],
        "annotations": [
            {"id": n, "image_id": image, "category_id": 1, "segmentation": [ring] if polygons else text(runs)}
            | {
                "area": int(coco_masks.area(runs)),
                "bbox": coco_masks.toBbox(runs).tolist(),
                "iscrowd": int(n % 50 == 0),
            }
            for n, (image, runs, ring, _) in enumerate(labels, 1)
        ],
    }
    results = [
        {"image_id": image, "category_id": 1, "segmentation": text(runs), "score": score}
        for image, runs, _, score in found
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
    truth = yaop.load_truth(truth_file)
    predicted = yaop.read_predictions(results_file, truth).boxes

    def fresh() -> tuple[Any, Any]:
        # A truth and a column of outlines both keep what they have worked out.
        return replace(truth), replace(predicted, outline=Outlines(predicted.outline.stored))

    def from_files() -> dict[str, float]:
        loaded = yaop.load_truth(truth_file)
        return Judgement(loaded, yaop.read_predictions(results_file, loaded).boxes, "outlines").coco

    figures = list(Judgement(*fresh(), "outlines").coco.values())
    times = {
        "yaop loaded": seconds(lambda: Judgement(*fresh(), "outlines").coco, 7),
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
    for name, images, polygons in (("Many", small, True), ("Many", small, False), ("Dense", large, False)):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            files = write_case(Path(folder), images, polygons=polygons)
            cases[name, "polygons" if polygons else "run lengths"] = measure(*files)

    def section(text: str, stage: str, **more: Callable[[dict[str, float]], str]) -> str:
        rows = [
            [*case, *(f"{times[f'{tool} {stage}']:,.0f}" for tool in ("yaop", *PEERS))]
            + [f"{min(times[f'{peer} {stage}'] for peer in PEERS) / times[f'yaop {stage}']:.2f}"]
            + [cell(times) for cell in more.values()]
            for case, times in cases.items()
        ]
        return f"{text.strip()}\n\n{table(['Case', 'Labels in the file', 'yaop', *PEERS, 'Ratio', *more], rows)}"

    write_results(
        "scoring_outlines",
        "Scoring outlines",
        METHOD,
        section(LOADED, "loaded", score=lambda times: f"{times['score']:,.0f}"),
        section("## From JSON files to the twelve figures\n\nEach is timed once.", "files"),
        packages=("numba", "hotcoco", "faster-coco-eval", "ultrafast-pycocotools"),
    )


if __name__ == "__main__":
    main()
