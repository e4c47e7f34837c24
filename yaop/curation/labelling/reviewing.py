"""When an image counts as reviewed, which is when it starts to train and score."""

import os
from collections.abc import Collection, Iterable

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset
from yaop.dataset.truth import latest_visits
from yaop.errors import InputError
from yaop.records.rows import Image, Site
from yaop.records.table import Table


def images_named(dataset: Dataset, names: str | Iterable[str]) -> Table[Image]:
    """The images with these names, all of which must exist."""
    wanted = {names} if isinstance(names, str) else set(names)
    images = dataset.images.where(dataset.images.has("name", wanted))
    if unknown := sorted(wanted - set(images.column("name"))):
        raise InputError(f'{dataset} has no image "{unknown[0]}". Give the whole name, with its suffix.')
    return images


def _set_reviewed(dataset: Dataset, image_ids: Collection[int], reviewed: bool) -> int:
    before = dataset.images.column("reviewed")
    changed = dataset.images.has("id", image_ids) & (before != reviewed)
    if changed.any():
        dataset.images = dataset.images.with_column("reviewed", before ^ changed)
    return int(changed.sum())


def points_of(sites: Table[Site]) -> dict[str, BaseGeometry]:
    """The places of the sites that have no outline yet, and so no projected boxes."""
    shapes = shapely.from_wkb(sites.column("geometry"))
    points = shapely.get_dimensions(shapes) == 0
    return dict(zip(sites.column("id")[points], shapes[points], strict=True))


def _missing_a_site(dataset: Dataset, image_ids: Collection[int]) -> set[int]:
    """Those of these images whose footprint holds a site's point, while they have no box of that site."""
    rejected = [site for site, visit in latest_visits(dataset.visits).items() if visit.status == "rejected"]
    points = points_of(dataset.sites.without(rejected))
    images = dataset.images.where(dataset.images.has("id", image_ids))
    pairs = shapely.STRtree(list(points.values())).query(shapely.from_wkb(images.column("footprint")), "intersects")
    shown = zip(images.column("id")[pairs[0]].tolist(), np.array(list(points), object)[pairs[1]], strict=True)
    boxed = set(zip(dataset.labels.column("image_id").tolist(), dataset.labels.column("site_id"), strict=True))
    return {image for image, site in shown if (image, site) not in boxed}


def review_settled(dataset: Dataset, worked_on: Iterable[int]) -> int:
    """Mark those of these images as reviewed that have an accepted box, no proposal and no unboxed site; count them.

    An image with no box is never marked so, since only a person can say that it is empty.
    """
    labels = dataset.labels
    accepted, proposed = (set(labels.column("image_id")[labels.has("state", [s])]) for s in ("accepted", "proposed"))
    settled = set(worked_on) & (accepted - proposed)
    return _set_reviewed(dataset, settled - _missing_a_site(dataset, settled), True)


def mark_reviewed(folder: str | os.PathLike[str], images: str | Iterable[str], *, reviewed: bool = True) -> int:
    """Say that the images with these names have all their boxes, even if that is none. Returns how many changed."""
    with edit_dataset(folder) as dataset:
        return _set_reviewed(dataset, images_named(dataset, images).column("id"), reviewed)
