"""The seeded, synthetic inputs of every job, written once into the folder that is given."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import msgspec
import numpy as np
import rasterio
import shapely
from pyproj import Transformer

import yaop
from benchmarks.speed.everything.jobs import IMAGE_PX, IMAGES, RANGE_M, SITES, TRAINING, VIEW_PX
from yaop.curation.labelling.mongod import installed_mongod
from yaop.curation.outlining.sam import default_folder
from yaop.demo.landscape.landscape_files import write_landscape
from yaop.formats.inventory.site_rows import read_sites

SEED = 2027
SITE_SPACING_M = 170
BOXES_PER_IMAGE = 100
SPLITS = ("train",) * 8 + ("val", "test")
SUITE = """
title = "Two synthetic detectors and their fusion"
columns = ["f1", "coco_ap"]
compare = "Both"
sweep = "Both"
models = [
    { name = "First", model = "first.parquet" },
    { name = "Second", model = "second.parquet" },
    { name = "Both", fuse = ["First", "Second"] },
]
"""


def _write_outlines(path: Path, outlines_m: list[shapely.Polygon], dem: Path) -> None:
    """Outlines are in metres from the middle of the DEM."""
    with rasterio.open(dem) as raster:
        middle = np.reshape(raster.bounds, (2, 2)).mean(axis=0)
        to_degrees = Transformer.from_crs(raster.crs, "EPSG:4326", always_xy=True)
    outlines = shapely.transform(outlines_m, lambda xy: np.column_stack(to_degrees.transform(*(xy + middle).T)))
    features = [
        {"type": "Feature", "properties": {"site_id": f"site-{number}"}, "geometry": outline.__geo_interface__}
        for number, outline in enumerate(outlines)
    ]
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))


def _write_ground(folder: Path, sites: int, dem: Path) -> None:
    """Sites, an area in proportion to them, and a form that has a visit to each."""
    rng, rows = np.random.default_rng(SEED), round((sites * 0.75) ** 0.5)
    cells = np.column_stack(np.divmod(np.arange(sites), rows))
    # A few sites this close would be one piece of ground, which cannot be split.
    spacing_m = SITE_SPACING_M if sites > SITES["small"] else 1000
    centres = (cells - cells.max(axis=0) / 2 + rng.uniform(-0.2, 0.2, cells.shape)) * spacing_m
    outlines = shapely.buffer(shapely.points(centres), rng.uniform(15, 35, sites))
    _write_outlines(folder / "sites.geojson", list(outlines), dem)
    corner = np.array([sites / rows, rows]) * SITE_SPACING_M / 2
    _write_outlines(folder / "area.geojson", [shapely.box(*-corner, *corner)], dem)
    results = ("confirmed,", "confirmed,", "rejected,erosion")
    visits = "".join(f"site-{number},2025-05-17,{results[number % 3]}\n" for number in range(sites))
    (folder / "form.csv").write_text(f"Site ID,Date,Result,Reason\n{visits}", encoding="utf-8")


def _add_findings(dataset: Path, sites: Path) -> None:
    """Store the sites as a survey's findings."""
    with yaop.edit_dataset(dataset) as edited:
        edited.sites = edited.sites.upsert(
            msgspec.structs.replace(site, origin="model", outlined_by="synthetic") for site in read_sites(sites)
        )


def _write_decisions(path: Path, sites: Path) -> None:
    rows = (f"{site.id},{('keep', 'reject')[number % 2]}\n" for number, site in enumerate(read_sites(sites)))
    path.write_text("site_id,decision\n" + "".join(rows), encoding="utf-8")


def _anywhere(rng: np.random.Generator, count: int) -> np.ndarray:
    size = rng.uniform(8, 20, (count, 2))
    corner = rng.random((count, 2)) * (IMAGE_PX - size)
    return np.hstack([corner, corner + size])


def _write_coco(folder: Path, images: int) -> None:
    """Noise at several scales with three bright boxes. One image in seven shares half the ground of the last."""
    rng, scales, side = np.random.default_rng(SEED), (3, 6, 12, 24), IMAGE_PX * 3 // 2
    parts = {split: {"images": [], "annotations": [], "categories": [{"id": 1, "name": "slide"}]} for split in SPLITS}
    for number in range(1, images + 1):
        if number % 7:
            layers = [cv2.resize(rng.random((side // n, side // n, 3), np.float32), (side, side)) for n in scales]
        left, split = 0 if number % 7 else IMAGE_PX // 2, SPLITS[number % 10]
        picture = (sum(layers)[:IMAGE_PX, left : left + IMAGE_PX] - 2) * 90 + 100
        for index, (x1, y1, x2, y2) in enumerate(_anywhere(rng, 3).astype(int).tolist()):
            picture[y1:y2, x1:x2, 2] += 100
            box = {"id": 3 * number + index, "image_id": number, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            parts[split]["annotations"].append(box)
        path = folder / "images" / split / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8))[1].tobytes())
        parts[split]["images"].append({"id": number, "file_name": path.name, "width": IMAGE_PX, "height": IMAGE_PX})
    (folder / "annotations").mkdir()
    for split, part in parts.items():
        (folder / "annotations" / f"instances_{split}.json").write_bytes(msgspec.json.encode(part))


def _write_predictions(path: Path, dataset: Path, seed: int, split: str | None = None) -> None:
    """A confident, jittered copy of each label, and weak boxes anywhere."""
    rng, truth = np.random.default_rng([SEED, seed]), yaop.load_truth(dataset, split=split)
    labels, strays = truth.boxes, truth.images.column("id").repeat(BOXES_PER_IMAGE - 3)
    jittered = (labels.xyxy + rng.normal(0, 0.8, labels.xyxy.shape).clip(-3, 3)).clip(0, IMAGE_PX)
    parts = [
        yaop.Boxes.of(jittered, image_id=labels.image_id, score=rng.beta(5, 2, len(labels))),
        yaop.Boxes.of(_anywhere(rng, len(strays)), image_id=strays, score=rng.beta(1, 7, len(strays))),
    ]
    yaop.write_predictions(path, yaop.Predictions(yaop.Boxes.join(parts), min_score=0.5, model=path.stem))


def _write_tours(folder: Path) -> None:
    """The plain images stand in for Google Earth's frames."""
    yaop.write_tours(folder.with_name("plan.csv"), folder, part_size=1000)
    for number, path in enumerate(sorted(folder.with_name("coco").rglob("*.jpg"))[: 8 * SITES[folder.parent.name]]):
        part, frame = divmod(number, 1000)
        os.link(path, folder / "frames" / f"part-{part + 1:03}" / f"movie-{frame:06}.jpg")


def _once(path: Path, *steps: Callable[[Path], object]) -> None:
    """Make an input unless a marker beside it says that it is whole."""
    marker = path.with_name(f".{path.name}.made")
    if not (path.exists() and marker.exists()):
        print(f"Making {path}", file=sys.stderr)
        marker.unlink(missing_ok=True)
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        for step in steps:
            step(path)
        marker.touch()


def _prepare_size(folder: Path, land: Path) -> None:
    def copy_of(name: str) -> Callable[[Path], object]:
        return lambda path: shutil.copytree(folder / name, path, copy_function=os.link)

    os.environ["YAOP_CACHE"] = str(folder / "cache")
    dem, sites, plan, dataset = land / "dem.tif", folder / "sites.geojson", folder / "plan.csv", folder / "dataset"
    _once(sites, lambda _: _write_ground(folder, SITES[folder.name], dem))
    _once(folder / "east.geojson", lambda path: _write_outlines(path, [shapely.box(0, -3000, 4000, 3000)], dem))
    _once(plan, lambda path: yaop.plan_views(path, sites=sites, dem=dem, range_m=RANGE_M, size=str(VIEW_PX)))
    _once(folder / "views", lambda path: yaop.render(plan, path, imagery=land / "ortho.tif", dem=dem))
    _once(folder / "sited", copy_of("views"), lambda path: yaop.add_sites(path, sites))
    _once(folder / "found", copy_of("views"), lambda path: _add_findings(path, sites))
    _once(folder / "decisions.csv", lambda path: _write_decisions(path, sites))
    _once(folder / "coco", lambda path: _write_coco(path, IMAGES[folder.name]))
    _once(folder / "tours", _write_tours)
    _once(folder / "imported", lambda path: yaop.import_dataset(folder / "coco", path, licence="CC0-1.0"))
    _once(dataset, copy_of("imported"), yaop.group_images, lambda path: yaop.commit(path, "First", tag="v1"))
    _once(folder / "first.parquet", lambda path: _write_predictions(path, dataset, 1))
    _once(folder / "second.parquet", lambda path: _write_predictions(path, dataset, 2))
    _once(folder / "suite.toml", lambda path: path.write_text(SUITE, encoding="utf-8"))
    _once(folder / "test.parquet", lambda path: _write_predictions(path, dataset, 1, "test"))
    _once(
        folder / "proposed",
        copy_of("dataset"),
        lambda path: yaop.load_proposals(path, folder / "first.parquet"),
        lambda path: yaop.commit(path, "Proposals"),
    )
    _once(folder / "release", lambda path: yaop.push(f"{dataset}@v1", "us/released", dry_run=True, output=path))
    _once(
        folder / "board",
        lambda path: yaop.new_board(f"{dataset}@v1", path, labels="published"),
        lambda path: yaop.submit(path, folder / "test.parquet", name="First", min_score=0.5),
    )


def prepare(work: Path) -> None:
    """Make whatever inputs the folder lacks."""
    (work / "mongodb").unlink(missing_ok=True)
    work.mkdir(parents=True, exist_ok=True)
    (work / "mongodb").symlink_to(installed_mongod().parents[2])
    _once(work / "sam", lambda path: shutil.copytree(default_folder(), path))
    _once(work / "land", lambda path: write_landscape(path, seed=SEED))
    for size in IMAGES:
        _prepare_size(work / size, work / "land")
    usual = work / "usual"
    _once(work / "model", lambda path: yaop.train("yolov5n", usual / "dataset", path, epochs=8, settings=TRAINING))
    _once(work / "fixed-box", lambda path: yaop.train("fixed-box", usual / "sited", path))


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
