"""A printable page for each site."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from markupsafe import Markup

from yaop.curation.field.stops import Stop
from yaop.dataset.store import Dataset
from yaop.kernels import in_threads
from yaop.pages.html import render_page
from yaop.pages.thumbnails import Mark, thumbnail
from yaop.records.rows import Image, Sign

_PICTURES = 6
_KIND_ORDER = {"optimal": 0, "ortho": 1, "multi": 2}


def site_sheets(dataset: Dataset, stops: Sequence[Stop]) -> str:
    """One HTML document that prints a sheet per stop, with its best views."""
    seen: defaultdict[str, dict[int, list[Mark]]] = defaultdict(lambda: defaultdict(list))
    for image in dataset.images:
        if image.view:
            seen[image.view.target][image.id] = []
    for label in dataset.labels:
        if label.site_id and label.state != "dismissed":
            mark = Mark((label.x1, label.y1, label.x2, label.y2), dashed=label.state == "proposed")
            seen[label.site_id][label.image_id].append(mark)

    def pictures(stop: Stop) -> list[tuple[Image, Markup]]:
        def rank(image: Image) -> tuple[bool, int, str]:
            view = image.view
            return not view or view.target != stop.site.id, _KIND_ORDER[view.kind] if view else 0, image.name

        marks = seen[stop.site.id]
        images = sorted((dataset.images.by_id[image_id] for image_id in marks), key=rank)[:_PICTURES]
        return [(image, thumbnail(image, dataset.pixels_path(image), marks[image.id], 560)) for image in images]

    return render_page(
        "yaop.curation.field",
        "sheets.html",
        name=dataset.root.resolve().name,
        sheets=list(zip(stops, in_threads(pictures, stops), strict=True)),
        signs=[sign.replace("_", " ") for sign in get_args(Sign)],
    )
