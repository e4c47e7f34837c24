"""Small label files written by hand, and a dataset's content in plain terms."""

import io
import json
import zlib

import numpy as np
from PIL import Image

import yaop


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(path, size=(100, 80), *, seed=None, orientation=None):
    """Noise that differs from name to name, stored at this size."""
    seed = zlib.crc32("/".join(path.parts[-2:]).encode()) if seed is None else seed
    image = Image.fromarray(np.random.default_rng(seed).integers(0, 255, (size[1], size[0], 3), np.uint8))
    exif, file = Image.Exif(), io.BytesIO()
    if orientation:
        exif[0x0112] = orientation
    image.save(file, Image.registered_extensions()[path.suffix.lower()], **({"exif": exif} if orientation else {}))
    return write(path, file.getvalue())


def raster(path, bands, dtype="uint8", *, west=500_000, valid=None, **options):
    """A GeoTIFF with cells of 1 m in UTM zone 49, whose top-left corner is `west` metres east and 4,000 km north."""
    import rasterio

    bands = np.array(bands, dtype)
    count, height, width = bands.shape
    options = {"crs": "EPSG:32649", "transform": rasterio.Affine(1, 0, west, 0, -1, 4_000_000)} | options
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", width=width, height=height, count=count, dtype=dtype, **options) as file:
        file.write(bands)
        if valid is not None:
            file.write_mask(valid)
    return path


def noise(seed, low=1, high=255):
    return np.random.default_rng(seed).integers(low, high, (3, 80, 100))


def regions(source):
    """The shapes of a source's unmapped ground."""
    found = yaop.load_truth(source).boxes
    return list(found[found.unmapped].shapes)


def voc(path, *boxes, size=(100, 80), filename=None, extra=""):
    objects = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in boxes
    )
    return write(
        path,
        f"<annotation><filename>{filename or path.stem + '.jpg'}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>",
    )


def coco(path, images, annotations, categories=None):
    return write(
        path,
        {
            "images": [{"id": id, "file_name": name, "width": 100, "height": 80} for id, name in images.items()],
            "categories": [{"id": id, "name": name} for id, name in (categories or {1: "landslide"}).items()],
            "annotations": [{"id": n, "image_id": 1, "category_id": 1} | row for n, row in enumerate(annotations)],
        },
    )


def boxes(folder):
    """Each image's accepted boxes, under its name."""
    dataset = yaop.open_dataset(folder)
    found = {image.name: [] for image in dataset.images}
    for label in dataset.labels:
        if label.state == "accepted":
            name = dataset.categories.by_id[label.category_id].name
            found[dataset.images.by_id[label.image_id].name].append((name, label.x1, label.y1, label.x2, label.y2))
    return {name: sorted(rows) for name, rows in found.items()}


def outlines(source):
    """The outline of each true box or crowd, or None, from left to right."""
    found = yaop.load_truth(source).boxes
    found = found[~found.unmapped]
    return list(found[np.lexsort(found.xyxy.T[::-1])].shapes)


def column(folder, field):
    return {image.name: getattr(image, field) for image in yaop.open_dataset(folder).images}


def noted(result, words):
    return any(words in note for note in result.notes)
