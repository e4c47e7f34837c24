"""Settings under which the real networks train in seconds, and a detector that needs no training."""

import msgspec
import numpy as np
import shapely

from tests.builders import COLOURS
from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.detectors.recipe import Augmentation
from yaop.formats.pictures import encode
from yaop.geometry.tracing import filled
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Category, Image, Label
from yaop.records.table import Table

YOLO = {"training.image_px": 64, "training.batch": 4, "model.size": "n"}
DETR = {
    "training": {"image_px": 64, "batch": 4},
    "model": {"pretrained": "", "backbone": "resnet18", "layers": 1, "queries": 4, "frozen_stages": 4},
}
SCARP = {"model.pretrained": "", "model.blocks": 3, "model.frozen_blocks": 2, "training.image_px": 64}
UNCHANGED = {"augmentation": msgspec.structs.asdict(Augmentation())}
"""No augmentation of any kind, so that a network that is to overfit sees the very images that it is scored on."""


def by_colour(images):
    """Finds the boxes that `make_dataset` paints."""
    results = []
    for image in images:
        results.append([])
        for category, colour in enumerate(COLOURS):
            rows, columns = np.nonzero(np.abs(image - np.array(colour)).max(axis=2) < 30)
            if len(rows) > 20:
                results[-1].append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.9, category])
    return results


BY_COLOUR = f"{__file__}:by_colour"


def make_outlined(folder, *, images=12, empty=0, boxes_only=0, seed=0, split=None):
    """Noisy green images of 64 px with one bright triangle each, and then `empty` images with none.

    The first `boxes_only` labels have no outline. `split` gives each image's split from its number.
    """
    rng, rows, labels = np.random.default_rng(seed), [], []
    for index in range(images + empty):
        pixels = (rng.integers(0, 40, (64, 64, 3)) + np.array([40, 90, 40])).astype(np.uint8)
        if index < images:
            (x1, y1), side = rng.integers(2, 22, 2).tolist(), int(rng.integers(28, 40))
            corners = shapely.get_coordinates(shapely.box(x1, y1, x1 + side, y1 + side))[:4]
            outline = shapely.Polygon(np.delete(corners, rng.integers(4), axis=0))
            pixels[filled(outline, 64, 64)] = COLOURS[0]
            box = dict(zip(("x1", "y1", "x2", "y2"), outline.bounds, strict=True))
            stored = None if index < boxes_only else outline_wkb(outline)
            labels.append(Label(id=index, image_id=index, category_id=1, outline=stored, **box))
        fields = {"pixels": put_blob(folder, encode(pixels), ".jpg"), "split": split and split(index)}
        rows.append(Image(id=index, name=f"{index}.jpg", width_px=64, height_px=64, reviewed=True, **fields))
    with edit_dataset(folder, create=True) as dataset:
        dataset.categories = Table.of(Category, [Category(id=1, name="landslide")])
        dataset.images, dataset.labels = Table.of(Image, rows), Table.of(Label, labels)
    return folder
