"""The page that shows what the demo made."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from markupsafe import Markup

from yaop import atomic
from yaop.dataset.info import info
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.evaluation.prediction_sources import read_predictions
from yaop.evaluation.score_results import TITLES, Scores
from yaop.pages import thumbnails
from yaop.pages.html import render_page
from yaop.pages.thumbnails import data_uri, marks_of, thumbnail
from yaop.records.boxes import Boxes
from yaop.records.rows import Image

_OVERVIEW_PX = 1500
"""The width of the landscape's picture, which is a little more than the page's."""
_COLUMNS = ("precision", "recall", "f1", "ap@0.5", "ap@0.7", "ap@0.9")
_NEXT_STEPS = (
    (
        "If you have an orthophoto, a DEM and an inventory",
        "The inventory can be a shapefile, GeoPackage, KML or GeoJSON file of outlines, from QGIS or Google Earth. "
        "The range is the camera's distance in metres, so make it larger for large landslides.",
        [
            "capture plan --sites INVENTORY --dem DEM.tif --range 400 -o plan.csv",
            "capture render plan.csv --imagery ORTHO.tif --dem DEM.tif -o my-dataset",
            "dataset add-sites my-dataset INVENTORY",
        ],
    ),
    (
        "If you have labelled images",
        "The labels can be COCO, YOLO, Pascal VOC, CVAT, LabelMe or masks.",
        ["dataset import FOLDER -o my-dataset"],
    ),
    (
        "Then split, check and commit",
        "The split needs landslides in several places, since views that share ground stay together. Open qa.html in a "
        "browser. To draw or correct labels, install the label extra and run: yaop label my-dataset",
        [
            "dataset split my-dataset",
            "qa my-dataset --report qa.html",
            'dataset commit my-dataset -m "First version" --tag v1',
        ],
    ),
    (
        "Then train, score and search new ground",
        "These need the models extra, but no GPU. The demo's own model has seen only synthetic ground, so do not use "
        "it on real images.",
        [
            "train scarp-fast my-dataset@v1 --minutes 30 -o my-model",
            "predict my-model my-dataset@v1 --split test -o test.json",
            "score my-dataset@v1 test.json --split test --report scores.html",
            "survey my-model --imagery ORTHO.tif --dem DEM.tif -o my-survey",
        ],
    ),
)
"""The end of the page. Each step has a heading, some advice and its commands."""


def _overview(ortho: Path) -> str:
    with rasterio.open(ortho) as file:
        shape = (3, file.height * _OVERVIEW_PX // file.width, _OVERVIEW_PX)
        bands = file.read(out_shape=shape, resampling=rasterio.enums.Resampling.average)
    return data_uri(np.ascontiguousarray(bands.transpose(1, 2, 0)), _OVERVIEW_PX)


def write_demo_page(
    root: Path, commands: list[str], scores: dict[str, Scores], predictions: Path, missing: str | None
) -> None:
    """Write `index.html`, with the scores of every recipe and the detections of the last one."""
    dataset = open_dataset(f"{root / 'dataset'}@v1")
    test, (recipe, last) = truth_of(dataset, split="test"), list(scores.items())[-1]
    found = read_predictions(predictions, test).boxes
    # Labels are drawn in the same shape as the detections beside them.
    outlined = bool(found.has_outline.any())

    def picture(image: Image, predicted: Boxes, outlines: bool) -> Markup:
        marks = marks_of(test.boxes[test.boxes.image_id == image.id], outlines=outlines)
        own = predicted[(predicted.image_id == image.id) & (predicted.score >= last.min_score)]
        scored = zip(marks_of(own, thumbnails.PREDICTED), own.score, strict=True)
        marks += [replace(mark, text=f"{score:.2f}") for mark, score in scored]
        return thumbnail(image, dataset.pixels_path(image), marks, image.width_px)

    views = sorted(((image.view, image) for image in test.images if image.view), key=lambda pair: pair[1].name)
    one_site = [pair for pair in reversed(views) if pair[0].target == views[0][0].target]
    page = render_page(
        "yaop.demo",
        "demo.html",
        overview=_overview(root / "landscape" / "ortho.tif"),
        info=info(dataset),
        views=[(view, picture(image, Boxes.of([]), True)) for view, image in one_site],
        detections=[picture(image, found, outlined) for view, image in views if view.kind == "optimal"][:8],
        recipe=recipe,
        scores=scores,
        columns={key: TITLES[key] for key in _COLUMNS},
        commands=commands,
        next_steps=_NEXT_STEPS,
        missing=missing,
        colours=thumbnails,
    )
    atomic.write_text(root / "index.html", page)
