"""Synthetic posed views with square footprints and no pixels."""

import numpy as np
import shapely

import yaop
from yaop.geometry.frame import LocalFrame
from yaop.records.rows import Category, Image, Label, View, stable_id

FRAME = LocalFrame(109.0, 36.0)


def square(east, north, half_m):
    return FRAME.in_degrees(shapely.box(east - half_m, north - half_m, east + half_m, north + half_m))


def grid(columns, rows, step_m, east=0):
    return [(east + column * step_m, row * step_m) for column in range(columns) for row in range(rows)]


def add_targets(folder, places, *, kinds=("ortho", "optimal"), half_m=100, seed=0):
    """Views of places given in metres. An oblique view sees further. Each has a box, one in five of a rare class."""
    rng, images, labels = np.random.default_rng(seed), [], []
    for east, north in places:
        lon, lat = map(float, FRAME.offset(east, north))
        target, side, category = f"{east}_{north}", float(rng.uniform(5, 90)), 1 + int(rng.random() < 0.2)
        for kind in kinds:
            name, size = f"{target}_{kind}", {"width_px": 100, "height_px": 100}
            pose = {"lon": lon, "lat": lat, "heading": 0.0, "tilt": 0.0, "range_m": 300.0, "fov_deg": 60.0}
            view = View(view_id=name, kind=kind, target=target, **pose, **size)
            footprint = square(east, north, half_m * (1 if kind == "ortho" else 1.4)).wkb
            images.append(Image(id=stable_id(name), name=name, view=view, footprint=footprint, reviewed=True, **size))
            box = {"x1": 0.0, "y1": 0.0, "x2": side, "y2": side}
            labels.append(Label(id=stable_id(name), image_id=stable_id(name), category_id=category, **box))
    with yaop.edit_dataset(folder, create=True) as dataset:
        dataset.categories = dataset.categories.upsert([Category(id=1, name="soil"), Category(id=2, name="rock")])
        dataset.images, dataset.labels = dataset.images.upsert(images), dataset.labels.upsert(labels)
    return folder


def splits_of(folder):
    return {image.name: image.split for image in yaop.open_dataset(folder).images}


def least_gap_m(folder):
    """Between the ground of any two splits, worked out afresh in metres."""
    images = yaop.open_dataset(folder).images
    ground = [
        FRAME.in_metres(shapely.union_all([shapely.from_wkb(each.footprint) for each in images if each.split == split]))
        for split in ("train", "val", "test")
    ]
    return np.nanmin([shapely.distance(ground[a], ground[b]) for a, b in ((0, 1), (0, 2), (1, 2))])
