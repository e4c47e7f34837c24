"""Weighted boxes fusion beside ensemble-boxes, on synthetic boxes."""

from functools import partial

import ensemble_boxes
import numpy as np

from benchmarks.speed.timing import arguments, seconds, table, write_results
from yaop.fusion.wbf import weighted_boxes_fusion
from yaop.records.boxes import Boxes

METHOD = """
Two synthetic detectors each give a jittered box for every object, fused at IoU 0.5. Objects are 10 to 100 px wide and
equally dense in every case, so a single scene grows with its boxes, as a survey does. ensemble-boxes is called once for
each image, on boxes that are already split and normalised, and must give as many boxes as we do, to 0.1%. It runs only
up to 30,000 boxes, as it is quadratic within an image. Times are medians of three runs; the peer's is of one.
"""


def detectors(boxes: int, images: int) -> tuple[list[Boxes], float]:
    """Two detectors' boxes, and the side of a frame that holds them all."""
    rng, objects = np.random.default_rng(0), boxes // 2
    side = 80 * (objects / images) ** 0.5
    corner, size = 50 + rng.random((objects, 2)) * side, np.exp(rng.uniform(np.log(10), np.log(100), (objects, 2)))
    xyxy, image = np.hstack([corner, corner + size]), np.arange(objects) * images // objects
    jitters = rng.normal(0, 0.06, (2, objects, 4)) * np.tile(size, 2)
    return [Boxes.of(xyxy + jitter, image_id=image, score=rng.random(objects)) for jitter in jitters], side + 200


def time_peer(members: list[Boxes], side: float, expected: int) -> float:
    """The seconds that ensemble-boxes takes."""
    images = [[boxes[boxes.image_id == image] for boxes in members] for image in np.unique(members[0].image_id)]
    calls = [
        ([part.xyxy / side for part in parts], [part.score for part in parts], [part.category_id for part in parts])
        for parts in images
    ]
    fused: list[np.ndarray] = []
    time = seconds(
        lambda: fused.extend(ensemble_boxes.weighted_boxes_fusion(*call, iou_thr=0.5)[1] for call in calls),
        1,
        warm_up=False,
    )
    assert abs(sum(map(len, fused)) - expected) <= expected / 1000
    return time


def main() -> None:
    """Time every case and write the page."""
    arguments(__doc__).parse_args()
    rows = []
    for per_image in (200, None):
        for boxes in (6_000, 30_000, 100_000, 1_000_000):
            images = boxes // per_image if per_image else 1
            members, side = detectors(boxes, images)
            fuse = partial(weighted_boxes_fusion, members)
            ours = seconds(fuse)
            peer = time_peer(members, side, len(fuse().boxes)) if boxes <= 30_000 else None
            versus = [f"{peer * 1000:,.0f}", f"{peer / ours:.0f}"] if peer else ["not run", ""]
            rows.append([f"{boxes:,}", f"{images:,}", f"{ours * 1000:,.1f}", f"{ours / boxes * 1e9:.0f}", *versus])
    header = ["Boxes", "Images", "yaop, ms", "yaop, ns a box", "ensemble-boxes, ms", "Ratio"]
    write_results("fusion", "Fusion", METHOD, table(header, rows), packages=("numba", "ensemble-boxes"))


if __name__ == "__main__":
    main()
