"""Make a printable page for each site."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import shapely
from markupsafe import Markup

from yaop.curation.field.stops import Stop
from yaop.dataset.projection import Projector
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.formats.terms import SIGNS
from yaop.geometry.camera import ground_sample_m
from yaop.kernels import in_threads
from yaop.pages.html import render_page
from yaop.pages.thumbnails import Mark, mark_of, thumbnail
from yaop.records.rows import Image

_LONGEST_PX = (640, 640, 400, 400, 400)
"""The longer side, in pixels, of a sheet's two large pictures and three small ones."""
_KIND_ORDER = {"optimal": 0, "ortho": 1, "multi": 2}
_PIN_FRACTION = 0.02
"""Half the side of the square that marks a site's point, as a fraction of the image's width."""

_SiteMarks = defaultdict[str, defaultdict[int, list[Mark]]]
"""The marks to draw, by site id and then by the id of each image that shows the site."""


@dataclass(frozen=True)
class _Figure:
    image: Image
    markup: Markup
    marked: bool

    @property
    def caption(self) -> str:
        if (view := self.image.view) is None:
            return self.image.name
        attitude = f"heading {view.heading:.0f}°, tilt {view.tilt:.0f}°" if view.tilt or view.heading else "north up"
        return f"{view.kind}: {attitude}, {ground_sample_m(view) * view.width_px:,.0f} m wide"


def _pin(projector: Projector, image: Image, position: tuple[float, float]) -> list[Mark]:
    """Mark a site's point, since a view is not centred on its site. An oblique view with no terrain gets no mark."""
    with suppress(InputError):
        if (sight := projector.sight(image)) and sight.sees([position[0]], [position[1]]).all():
            (x, y), half = sight.to_pixels([position[0]], [position[1]])[0], _PIN_FRACTION * image.width_px
            return [Mark((x - half, y - half, x + half, y + half), text="site")]
    return []


def _site_marks(dataset: Dataset, stops: Sequence[Stop]) -> _SiteMarks:
    seen: _SiteMarks = defaultdict(lambda: defaultdict(list))
    for image in dataset.images:
        if image.view:
            seen[image.view.target][image.id] = []
    for label in dataset.labels:
        if label.site_id and label.state != "dismissed":
            mark = mark_of(label, dashed=label.state == "proposed")
            seen[label.site_id][label.image_id].append(mark)
    projector = Projector(dataset)
    for stop, position in ((stop, stop.wgs84) for stop in stops if stop.wgs84):
        marks = seen[stop.site.id]
        for image_id in [image_id for image_id in marks if not marks[image_id]]:
            marks[image_id] = _pin(projector, dataset.images.by_id[image_id], position)
        if not marks:
            for image, _ in projector.images_near([shapely.Point(position)]):
                if pin := _pin(projector, image, position):
                    marks[image.id] = pin
    return seen


def _figures(dataset: Dataset, site_id: str, marks: dict[int, list[Mark]]) -> list[_Figure]:
    """Return a site's best pictures: marked ones first, then its own views, in order of kind and tilt."""

    def rank(image: Image) -> tuple[bool, bool, int, float, str]:
        view = image.view
        kind, tilt = (_KIND_ORDER[view.kind], view.tilt) if view else (0, 0)
        return not marks[image.id], not view or view.target != site_id, kind, tilt, image.name

    images = sorted((dataset.images.by_id[image_id] for image_id in marks), key=rank)
    return [
        _Figure(image, thumbnail(image, dataset.pixels_path(image), marks[image.id], size_px), bool(marks[image.id]))
        for image, size_px in zip(images, _LONGEST_PX, strict=False)
    ]


def site_sheets(dataset: Dataset, stops: Sequence[Stop]) -> str:
    """Return one HTML document that prints a sheet for each stop, with its best views."""
    seen = _site_marks(dataset, stops)
    figures = in_threads(lambda stop: _figures(dataset, stop.site.id, seen[stop.site.id]), stops)
    return render_page(
        "yaop.curation.field",
        "sheets.html",
        name=dataset.root.resolve().name,
        sheets=list(zip(stops, figures, strict=True)),
        signs=[sign.replace("_", " ") for sign in SIGNS],
    )
