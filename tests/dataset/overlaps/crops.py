"""Synthetic ground with texture at every scale, and datasets of crops from it that have no camera."""

from functools import cache

import cv2
import numpy as np

from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.formats.pictures import encode
from yaop.records.rows import Category, Image, stable_id

SIDE = 160


@cache
def ground(seed, size=400):
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(n, n)), (size, size), interpolation=cv2.INTER_CUBIC) for n in (12, 30, 60, 130)
    ]
    return (sum(layers)[..., None] * [16, 18, 12] + [110, 130, 90]).clip(0, 255).astype(np.uint8)


def crop(seed, x=200, y=200, *, turn=0, zoom=1.0):
    """Centred on x, y of that seed's ground."""
    matrix = cv2.getRotationMatrix2D((x, y), turn, zoom)
    matrix[:, 2] += SIDE / 2 - np.array([x, y])
    return cv2.warpAffine(ground(seed), matrix, (SIDE, SIDE), flags=cv2.INTER_CUBIC)


def add_pictures(folder, pictures, splits=None):
    """Add arrays to a dataset, or start it. Each image's id is `stable_id` of its name."""
    rows = [
        Image(
            id=stable_id(name),
            name=name,
            width_px=pixels.shape[1],
            height_px=pixels.shape[0],
            pixels=put_blob(folder, encode(np.ascontiguousarray(pixels)), ".jpg"),
            split=(splits or {}).get(name),
            reviewed=True,
            synthetic=True,
        )
        for name, pixels in pictures.items()
    ]
    with edit_dataset(folder, create=True) as dataset:
        dataset.categories = dataset.categories.upsert([Category(id=1, name="landslide")])
        dataset.images = dataset.images.upsert(rows)
    return folder
