"""What the decisions to keep or reject a survey's findings add to the ground truth.

Only the decision is stored, on the finding's site. Its effect is worked out with the truth, so it follows any later
split or mapped area, and it can be taken back.
"""

from collections import defaultdict

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.arrays import Bools
from yaop.dataset.store import Dataset
from yaop.geometry.mending import areas_of
from yaop.records.rows import Image, Label, Site
from yaop.records.table import Table
from yaop.records.unmapped import unmapped_region

_HELD = ("val", "test")


def decided_findings(dataset: Dataset) -> Table[Site]:
    """Return the findings that were kept or rejected. One that a person has since outlined is an ordinary site."""
    sites = dataset.sites
    return sites.where(sites.has("origin", ["model"]) & ~sites.has("decision", [None]))


def on_held_ground(dataset: Dataset, sites: Table[Site]) -> Bools:
    """Return which sites reach into the ground of a validation or test image, or into the area of such a split."""
    images, areas = dataset.images, dataset.areas
    ground = [
        *images.column("footprint")[images.has("split", _HELD)],
        *areas.column("geometry")[areas.has("role", _HELD)],
    ]
    tree = shapely.STRtree(shapely.from_wkb(np.array(ground, object)))
    return np.isin(np.arange(len(sites)), tree.query(shapely.from_wkb(sites.column("geometry")), "intersects")[0])


def training_views(dataset: Dataset) -> Table[Image]:
    """Return the images in which a decision counts: the rendered ones of the train split, or all if none is split.

    Google Earth's frames are left out, because a projected outline may be out of place on them.
    """
    images = dataset.images
    trains = images.has("split", ["train"]) | images.has("split", [None]).all()
    return images.where(trains & images.has("source", ["rendered"]))


def decided_labels(dataset: Dataset) -> Table[Label]:
    """Return the labels that a decision applies to. Those of kept findings are accepted, and the others are not."""
    if not len(sites := decided_findings(dataset)):
        return Table.of(Label)
    labels, sites = dataset.labels, sites.where(~on_held_ground(dataset, sites))
    counting = labels.has("site_id", sites.column("id")) & labels.has("image_id", training_views(dataset).column("id"))

    def settled(label: Label) -> Label:
        if (site := sites.by_id[label.site_id]).decision == "reject":
            return replace(label, state="proposed")
        # An outline that was made from boxes is only an estimate, so only its box becomes truth.
        accepts = site.outlined_by and label.outlined_by == site.outlined_by and label.outline_state == "proposed"
        return replace(label, state="accepted", outline_state=None if accepts else label.outline_state)

    return Table.of(Label, map(settled, labels.where(counting & ~labels.has("state", ["dismissed"]))))


def with_decided_ground(labels: Table[Label], images: Table[Image], decided: Table[Label]) -> Table[Label]:
    """Return these images' labels with the decided ones, whose ground is taken out of the unmapped regions.

    In an image that nobody reviewed, everything but that ground is unmapped.
    """
    if not len(decided):
        return labels
    by_image = defaultdict[int, list[Label]](list)
    for label in decided:
        by_image[label.image_id].append(label)
    is_region = labels.has("origin", ["unmapped"]) & labels.has("image_id", by_image)
    stored, regions = {label.image_id: label for label in labels.where(is_region)}, []
    for image in images.where(images.has("id", by_image)):
        own, region = by_image[image.id], stored.get(image.id)
        frame = shapely.box(0, 0, image.width_px, image.height_px)
        unknown = shapely.from_wkb(region.outline if region else None) if image.reviewed else frame
        if unknown is None:
            continue
        known = [shapely.from_wkb(one.outline) or shapely.box(one.x1, one.y1, one.x2, one.y2) for one in own]
        if (rest := areas_of(unknown - shapely.union_all(known))).area:
            regions.append(unmapped_region(image.id, (region or own[0]).category_id, rest))
    return labels.where(~is_region).upsert(decided).upsert(regions)
