"""Finding images that show the same ground, beside two OpenCV scripts, and re-splitting dynahead."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely

import yaop
from benchmarks.speed import timing
from yaop.dataset.overlaps.search import visual_overlaps
from yaop.formats.pictures import encode
from yaop.kernels import in_threads

CROPS, SIDE_PX, TIMED_PAIRS = 100, 512, 200
BANDS = ((0.5, 1.01), (0.25, 0.5), (0.1, 0.25))


def write_crops(ortho, folder):
    """Seeded crops, each turned, scaled, re-lit and maybe flipped. Returns the ground that each covers."""
    with rasterio.open(ortho) as raster:
        ground = np.dstack(raster.read()[:3])
    rng, squares = np.random.default_rng(0), []
    folder.mkdir()
    for index in range(CROPS):
        side, turn = rng.uniform(130, 260), rng.uniform(0, 2 * np.pi)
        axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * [rng.choice([-1, 1]), 1] * side
        origin = rng.uniform(185, np.array(ground.shape[1::-1]) - 185) - axes.sum(axis=1) / 2
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
        crop = cv2.warpAffine(ground, np.c_[axes / SIDE_PX, origin], (SIDE_PX, SIDE_PX), flags=flags)
        lit = 255 * (crop / 255) ** rng.uniform(0.6, 1.6) * rng.uniform(0.7, 1.1, 3)
        (folder / f"{index:04}.jpg").write_bytes(encode(lit.clip(0, 255).astype(np.uint8), quality=85))
        squares.append(shapely.Polygon(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ axes.T + origin))
    return squares


def sift(files, *, flipped=False):
    def describe(file):
        grey = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        points, descriptors = cv2.SIFT.create(700).detectAndCompute(cv2.flip(grey, 1) if flipped else grey, None)
        return np.float32([point.pt for point in points]), descriptors

    return in_threads(describe, files)


def verified(first, second):
    """Lowe's ratio test, then RANSAC."""
    matches = cv2.BFMatcher().knnMatch(first[1], second[1], k=2)
    good = np.array([(a.queryIdx, a.trainIdx) for a, b in matches if a.distance < 0.75 * b.distance]).reshape(-1, 2)
    good = good[np.unique(good[:, 1], return_index=True)[1]]
    return len(good) >= 10 and cv2.estimateAffine2D(first[0][good[:, 0]], second[0][good[:, 1]])[1].sum() >= 10


def flann_index(features):
    return cv2.flann_Index(np.concatenate([each[1] for each in features]), {"algorithm": 1, "trees": 4})


def with_flann(index, features, queries):
    """The usual indexed script: FLANN's k-d trees propose the pairs that have ten close matches."""
    owners, votes = np.repeat(np.arange(len(features)), [len(each[1]) for each in features]), defaultdict(int)
    results = in_threads(lambda each: index.knnSearch(each[1], 4, params={"checks": 32}), queries)
    for image, (nearest, distances) in enumerate(results):
        for other in owners[nearest[distances < 200**2]].tolist():
            votes[min(image, other), max(image, other)] += other != image
    proposed = [pair for pair, count in votes.items() if count >= 10]
    checked = in_threads(lambda pair: verified(queries[pair[0]], features[pair[1]]), proposed)
    return {pair for pair, same in zip(proposed, checked, strict=True) if same}


def timed(work):
    result = []
    return timing.seconds(lambda: result.append(work()), 1, warm_up=False), result[0]


def on_crops(data, scratch):
    squares = write_crops(data / "iburi" / "ortho.tif", scratch / "crops")
    yaop.import_dataset(scratch / "crops", scratch / "cropped")
    dataset, files = yaop.open_dataset(scratch / "cropped"), sorted((scratch / "crops").iterdir())
    visual_overlaps(dataset.images.where(np.arange(CROPS) < 12), dataset)
    os.environ["YAOP_CACHE"] = str(scratch / "cold")
    own_s, overlaps = timed(lambda: visual_overlaps(dataset.images, dataset))
    number = {image.id: int(Path(image.name).stem) for image in dataset.images}
    own = {tuple(sorted((number[each.first], number[each.second]))) for each in overlaps}

    sift_s, features = timed(lambda: sift(files))
    index_s, index = timed(lambda: flann_index(features))
    search_s, flann = timed(lambda: with_flann(index, features, features))
    flips_s, flips = timed(lambda: with_flann(index, features, sift(files, flipped=True)))
    flann_s = sift_s + index_s + search_s
    pairs = list(combinations(range(CROPS), 2))
    pair_s = timed(lambda: in_threads(lambda at: verified(*(features[i] for i in at)), pairs[:TIMED_PAIRS]))[0]
    every_s = sift_s + pair_s / TIMED_PAIRS * len(pairs)

    share = {(a, b): (squares[a] & squares[b]).area / min(squares[a].area, squares[b].area) for a, b in pairs}
    bands = [{pair for pair in pairs if low <= share[pair] < high} for low, high in BANDS]

    def row(name, took, found):
        cells = [f"{len(band & found)} of {len(band)}" for band in bands]
        return [name, f"{took:.1f} s", f"{took / own_s:.1f}×", *cells, sum(share[pair] == 0 for pair in found)]

    header = ["", "Time", "Against yaop", "Over 50% shared", "25% to 50%", "10% to 25%", "False pairs"]
    rows = [row("yaop", own_s, own), row("SIFT and FLANN", flann_s, flann)]
    rows.append(row("SIFT and FLANN, with flips", flann_s + flips_s, flann | flips))
    return timing.table(header, [*rows, ["SIFT, all pairs", f"{every_s:.0f} s", f"{every_s / own_s:.0f}×", *"––––"]])


def on_dynahead(data, scratch):
    yaop.import_dataset(data / "dynahead", scratch / "dynahead")

    def run(*command):
        arguments = [sys.executable, "-m", "yaop", "dataset", *command, str(scratch / "dynahead"), "--json"]
        took, done = timed(lambda: json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout))
        seen = done["overlapping_train"]
        return [f"`yaop dataset {' '.join(command)}`", f"{took:.1f} s", len(done["leaks"]), seen["val"], seen["test"]]

    header = ["", "Time", "Pairs across splits", "Val images that overlap train", "Test images that do"]
    return timing.table(header, [run("group"), run("split", "--resplit")])


def main():
    data = timing.arguments(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YAOP_CACHE"] = str(Path(folder) / "warm-up")
        crops, dynahead = on_crops(data, Path(folder)), on_dynahead(data, Path(folder))
    timing.write_results(
        "overlaps",
        "Finding overlaps",
        "## dynahead\n\n950 images with their published splits. Times are of the whole command. The first starts "
        "with none of the images in its cache, and the second uses what the first left there.",
        dynahead,
        f"## Crops of known ground\n\n{CROPS} seeded crops of the Iburi orthophoto, at {SIDE_PX} px: turned by "
        "any angle, up to 2× apart in scale, re-lit, and half of them flipped. The shared part is of the smaller crop. "
        "Each tool starts from the JPEG files, on all cores. The scripts keep 700 features an image, as yaop does. "
        "The one with flips also searches for each image's mirror image; the others do not look for flips. "
        f"All pairs is scaled up from {TIMED_PAIRS}.",
        crops,
        packages=["opencv-python-headless", "numba"],
    )


if __name__ == "__main__":
    main()
