"""How well does an outline survive the trip from the ground into a view and back?

Give it a dataset that `add-sites` has labelled. It changes nothing on disk.

    python benchmarks/site_round_trip.py DATASET
"""

import argparse

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.dataset.projection import Projector
from yaop.dataset.site_labels import outlines_of
from yaop.dataset.site_placing import place_labels
from yaop.dataset.site_shapes import cast_label, is_cut
from yaop.dataset.store import open_dataset
from yaop.records.rows import Label, Site
from yaop.records.table import Table


def ground_iou(found: BaseGeometry, true: BaseGeometry) -> float:
    """Return the IoU of two outlines in degrees. Over one landslide, degrees stretch both alike."""
    return float((found & true).area / (found | true).area)


def print_row(name: str, ious: list[float]) -> None:
    """Print a row of the table."""
    if ious:
        print(f"| {name} | {len(ious)} | {np.median(ious):.3f} | {np.percentile(ious, 5):.3f} | {min(ious):.3f} |")


def main() -> None:
    """Print the ground IoU of each label that is cast alone, and of the sites that all of them make together."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset = open_dataset(parser.parse_args().dataset)
    projector, true, images = Projector(dataset), outlines_of(dataset.sites), dataset.images.by_id
    labels = [label for label in dataset.labels if label.site_id in true and label.outline and not label.crowd]
    print("| Cast to the ground | Count | Median IoU | 5th percentile | Least |\n|---|---|---|---|---|")
    rows: dict[str, list[float]] = {"Outline, from above": [], "Outline, oblique": [], "Ellipse in the same box": []}
    for label in labels:
        if not is_cut(label, image := images[label.image_id]) and image.view:
            name = "Outline, oblique" if image.view.tilt else "Outline, from above"
            for row, shape in ((name, label), ("Ellipse in the same box", replace(label, outline=None))):
                cast = cast_label(projector, shape)
                rows[row].append(ground_iou(cast.ground, true[label.site_id or ""]) if cast else 0.0)
    for name, ious in rows.items():
        print_row(name, ious)

    cut = [label for label in labels if is_cut(label, images[label.image_id])]
    for name, chosen in (("Sites from all their views", labels), ("Sites from only the views that cut them", cut)):
        dataset.sites = Table.of(Site)
        dataset.labels = Table.of(Label, (replace(label, site_id=None, origin="drawn") for label in chosen))
        placed = place_labels(dataset, [label.id for label in chosen])
        truths = {placed.sites[label.id]: true[label.site_id or ""] for label in chosen if label.id in placed.sites}
        made = {site.id: shapely.from_wkb(site.geometry) for site in dataset.sites if site.geometry}
        count = len({label.site_id for label in chosen})
        print_row(f"{name} ({count} landslides)", [ground_iou(made[site], truths[site]) for site in made])


if __name__ == "__main__":
    main()
