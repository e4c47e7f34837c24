"""Make a printable page for each site."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import pi, sqrt

import shapely
from markupsafe import Markup

from yaop.curation.field.stops import Stop
from yaop.dataset.blobs import blob_path
from yaop.dataset.projection import Projector
from yaop.dataset.site_shapes import is_cut
from yaop.dataset.store import Dataset
from yaop.dataset.terrains import surface_of
from yaop.errors import InputError
from yaop.formats.pictures import read_pixels
from yaop.formats.terms import SIGNS
from yaop.geometry.camera import ground_sample_m
from yaop.geometry.ground_area import area_m2
from yaop.geometry.surface import Surface
from yaop.kernels import in_threads
from yaop.pages.html import render_page
from yaop.pages.thumbnails import Mark, data_uri, mark_of, thumbnail
from yaop.progress import log
from yaop.records.rows import Image, Label, Site

_LONGEST_PX = (640, 640, 400, 400, 400)
"""The longer side, in pixels, of a sheet's two large pictures and three small ones."""
_KIND_ORDER = {"optimal": 0, "ortho": 1, "multi": 2}
_PIN_FRACTION = 0.02
"""Half the side of the square that marks a site's point, as a fraction of the image's width."""
_NEARLY_WHOLE = 0.9
"""A picture that shows this fraction of a site ranks with those that show all of it."""
_CUT_FRACTION = 0.5
"""The fraction of a site that a drawn box is taken to show if the edge of its image cuts it."""


@dataclass
class _Sighting:
    """How one image shows one site."""

    marks: list[Mark] = field(default_factory=list)
    visible: float = 0.0
    """The fraction of the site that is in the picture and not hidden."""
    filled: float = 0.0
    """The fraction of the picture that the site's boxes fill."""

    def add(self, label: Label, image: Image) -> None:
        self.marks.append(mark_of(label, dashed=label.state == "proposed"))
        guessed = _CUT_FRACTION if is_cut(label, image) else 1.0
        self.visible = max(self.visible, guessed if label.visible is None else label.visible)
        self.filled += (label.x2 - label.x1) * (label.y2 - label.y1) / (image.width_px * image.height_px or 1)


_Sightings = defaultdict[str, defaultdict[int, _Sighting]]
"""The sightings by site id, and then by the id of each image that shows the site."""


@dataclass(frozen=True)
class _Figure:
    markup: Markup
    caption: str
    credit: str | None
    synthetic: bool = False


def _caption(image: Image) -> str:
    if (view := image.view) is None:
        return image.name
    attitude = f"heading {view.heading:.0f}°, tilt {view.tilt:.0f}°" if view.tilt or view.heading else "north up"
    return f"{view.kind}: {attitude}, {ground_sample_m(view) * view.width_px:,.0f} m wide"


def _pin(projector: Projector, image: Image, position: tuple[float, float]) -> list[Mark]:
    """Mark a site's point, since a view is not centred on its site. An oblique view with no terrain gets no mark."""
    with suppress(InputError):
        if (sight := projector.sight(image)) and sight.sees([position[0]], [position[1]]).all():
            (x, y), half = sight.to_pixels([position[0]], [position[1]])[0], _PIN_FRACTION * image.width_px
            return [Mark((x - half, y - half, x + half, y + half), text="site")]
    return []


def _sightings(dataset: Dataset, stops: Sequence[Stop]) -> _Sightings:
    seen: _Sightings = defaultdict(lambda: defaultdict(_Sighting))
    for image in dataset.images:
        if image.view:
            seen[image.view.target][image.id] = _Sighting()
    for label in dataset.labels.where(dataset.labels.has("site_id", (stop.site.id for stop in stops))):
        if label.site_id and label.state != "dismissed":
            seen[label.site_id][label.image_id].add(label, dataset.images.by_id[label.image_id])
    projector = Projector(dataset)
    for stop, position in ((stop, stop.wgs84) for stop in stops if stop.wgs84):
        own = seen[stop.site.id]
        for image_id, sighting in own.items():
            sighting.marks = sighting.marks or _pin(projector, dataset.images.by_id[image_id], position)
        if not own:
            for image, _ in projector.images_near([shapely.Point(position)]):
                if pin := _pin(projector, image, position):
                    own[image.id] = _Sighting(pin)
    return seen


def _close_up(dataset: Dataset, site: Site) -> list[_Figure]:
    """Return the picture that a survey took of a finding, if there is one."""
    if not (site.finding and site.finding.picture):
        return []
    path = blob_path(dataset.root, site.finding.picture)
    try:
        uri = data_uri(read_pixels(path), _LONGEST_PX[0])
    except (InputError, OSError):
        log.warning(f'the sheet of "{site.name}" has no close-up, because {path} is missing or damaged.')
        return []
    markup = Markup('<img class="picture" alt="" src="{}">').format(uri)
    return [_Figure(markup, "close-up from the survey", site.finding.credit)]


def _figures(dataset: Dataset, site: Site, seen: dict[int, _Sighting]) -> list[_Figure]:
    """Return a site's best pictures. Those that show most of it come first.

    Among equals, its own views come in order of kind and tilt, and then the others in which it is largest.
    """

    def rank(image: Image) -> tuple[bool, float, float, int, float, str]:
        view, sighting = image.view, seen[image.id]
        kind, tilt = (_KIND_ORDER[view.kind], view.tilt) if view else (0, 0)
        size = float("inf") if view and view.target == site.id else sighting.filled
        return not sighting.marks, -min(round(sighting.visible, 1), _NEARLY_WHOLE), -size, kind, tilt, image.name

    figures, images = _close_up(dataset, site), sorted((dataset.images.by_id[one] for one in seen), key=rank)
    for image, size_px in zip(images, _LONGEST_PX[len(figures) :], strict=False):
        markup = thumbnail(image, dataset.pixels_path(image), marks := seen[image.id].marks, size_px)
        figures.append(
            _Figure(markup, _caption(image) + "; site not marked" * (not marks), image.credit, image.synthetic)
        )
    return figures


def _terrains(dataset: Dataset) -> list[Surface]:
    """Return the elevation models that the dataset has a copy of. A sheet's slope is not worth a download."""
    surfaces = []
    for terrain in dataset.terrains:
        if terrain.blob and blob_path(dataset.root, terrain.blob).exists():
            try:
                surfaces.append(surface_of(dataset, terrain.id))
            except InputError as error:
                log.warning(f"some sheets may have no slope: {error}")
    return surfaces


def _facts(site: Site, terrains: list[Surface]) -> list[str]:
    """Describe a site's confidence, area and slope, as far as they are known."""
    facts = [] if site.score is None else [f"confidence {site.score:.2f}"]
    if site.geometry and (area := area_m2(outline := shapely.from_wkb(site.geometry))):
        facts.append(f"area about {area:,.0f} m²")
        found, middle = site.finding, outline.centroid
        surveyed = (found.slope_deg, found.aspect_deg) if found and found.slope_deg is not None else None
        measured = (terrain.slope_aspect(middle.x, middle.y, max(sqrt(area / pi), 1)) for terrain in terrains)
        if slope := surveyed or next(filter(None, measured), None):
            facts.append("slope {:.0f}°, facing {:.0f}°".format(*slope))
    return facts + ["kept in review"] * (site.decision == "keep")


def site_sheets(dataset: Dataset, stops: Sequence[Stop]) -> str:
    """Return one HTML document that prints a sheet for each stop, with its best views."""
    seen, terrains = _sightings(dataset, stops), _terrains(dataset)
    figures = in_threads(lambda stop: _figures(dataset, stop.site, seen[stop.site.id]), stops)
    return render_page(
        "yaop.curation.field",
        "sheets.html",
        name=dataset.root.resolve().name,
        sheets=[(stop, own, _facts(stop.site, terrains)) for stop, own in zip(stops, figures, strict=True)],
        signs=[sign.replace("_", " ") for sign in SIGNS],
    )
