"""Small synthetic datasets, for tests that need one but are not about how it was made."""

import numpy as np

from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.formats.pictures import encode
from yaop.records.rows import Category, Image, Label, Site, stable_id
from yaop.records.table import Table

COLOURS = [(235, 205, 160), (70, 90, 230), (220, 40, 40)]


def make_dataset(folder, *, images=12, size=96, classes=("landslide",), sites=False, seed=0, **image_fields):
    """Noisy green images with one bright box each; in every six, four train, one is val and one is test.

    With `sites`, the box of image `img-003.jpg` belongs to a site `site-003` that has no geometry.
    """
    rng = np.random.default_rng(seed)
    rows, labels, places = [], [], []
    for index in range(images):
        pixels = (rng.integers(0, 40, (size, size, 3)) + np.array([40, 90, 40])).astype(np.uint8)
        width, height = rng.integers(size // 5, size // 2, 2).tolist()
        x, y = int(rng.integers(0, size - width)), int(rng.integers(0, size - height))
        pixels[y : y + height, x : x + width] = COLOURS[index % len(classes)]
        name, site = f"img-{index:03}.jpg", f"site-{index:03}" if sites else None
        fields = {"split": ("train", "train", "val", "train", "train", "test")[index % 6], "reviewed": True}
        fields |= {"synthetic": True, "licence": "CC0-1.0", "pixels": put_blob(folder, encode(pixels), ".jpg")}
        rows.append(Image(id=stable_id(name), name=name, width_px=size, height_px=size, **fields | image_fields))
        box = {"x1": x, "y1": y, "x2": x + width, "y2": y + height, "category_id": 1 + index % len(classes)}
        labels.append(Label(id=stable_id(name, 0), image_id=stable_id(name), site_id=site, **box))
        places += [Site(id=site, name=f"Site {index}")] if site else []
    with edit_dataset(folder, create=True) as dataset:
        dataset.categories = Table.of(Category, [Category(id=i, name=name) for i, name in enumerate(classes, 1)])
        dataset.images = Table.of(Image, rows)
        dataset.labels = Table.of(Label, labels)
        dataset.sites = Table.of(Site, places)
    return folder
