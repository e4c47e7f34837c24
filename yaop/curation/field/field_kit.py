"""Export the files that a field team takes along."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import shapely

from yaop import atomic
from yaop.curation.field.blank_form import write_form
from yaop.curation.field.route_page import legs_km, route_page
from yaop.curation.field.site_sheets import site_sheets
from yaop.curation.field.stops import SitesChoice, choose_sites, plan_stops
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.errors import InputError, counted
from yaop.formats.gpx import write_gpx
from yaop.formats.kml import Placemark, write_placemarks
from yaop.progress import log
from yaop.records.rows import SiteStatus


@dataclass(frozen=True)
class FieldKit:
    """What `export_field_kit` wrote."""

    sites: int
    route_km: float
    """The length of the route, in straight lines from site to site."""
    files: list[Path]


def export_field_kit(
    dataset: DatasetRef,
    output: str | os.PathLike[str],
    *,
    status: str | Collection[str] = "unverified",
    start: tuple[float, float] | None = None,
    sites: SitesChoice | None = None,
    kept: bool = False,
) -> FieldKit:
    """Write KMZ and GPX in driving order, an overview of the route, a printable sheet per site, and the form.

    The kit has the sites with one of the statuses, without the findings that were rejected in review. `sites` limits
    it to these ids or names, or to those in the column site_id of a table. `kept` limits it to the kept findings.
    `start` is longitude, latitude.
    """
    source, folder = open_dataset(dataset), Path(output)
    statuses = status.lower().replace(",", " ").split() if isinstance(status, str) else status
    if unknown := sorted(set(statuses) - set(get_args(SiteStatus))):
        raise InputError(f'"{unknown[0]}" is not a status. Choose from {", ".join(get_args(SiteStatus))}.')
    if start is not None and not (abs(start[0]) <= 180 and abs(start[1]) <= 90):
        raise InputError(f"--start {start} is not on Earth. Give the longitude first, then the latitude.")
    stops = plan_stops(source, choose_sites(source, statuses, sites, kept), start)
    if not stops and (sites is not None or kept or not source.sites.has("decision", [None]).all()):
        raise InputError(
            f"{source} has no {' or '.join(statuses)} site among those chosen, apart from any rejected findings. "
            "Check --status, --site and --kept, or keep some findings with `yaop dataset review`."
        )
    if not stops:
        hint = "Choose others with --status." if len(source.sites) else "Add some with `yaop dataset add-sites`."
        raise InputError(f"{source} has no {' or '.join(statuses)} sites. {hint}")
    placed = [(stop, stop.wgs84) for stop in stops if stop.wgs84]
    if len(placed) < len(stops):
        unplaced = counted(len(stops) - len(placed), "site")
        log.warning(f"the KMZ and GPX files leave out {unplaced} with no position. The form and sheets list all sites.")

    title = f"{source.root.resolve().name}: sites to visit"
    if source.images.column("synthetic").any():
        title += " (synthetic)"
    marks = [
        Placemark(
            name=stop.title,
            geometry=shapely.GeometryCollection([shapely.Point(position), outline]) if outline.area else outline,
            description=stop.site.description or "",
            data={"site_id": stop.site.id, "status": stop.status},
        )
        for stop, position in placed
        if (outline := shapely.from_wkb(stop.site.geometry))
    ]
    on_route = [stop for stop, _ in placed]
    with atomic.new_folder(folder) as partial:
        if on_route:
            atomic.write_text(partial / "route.html", route_page(title, on_route, start))
        write_placemarks(partial / "sites.kmz", title, marks)
        write_gpx(partial / "sites.gpx", title, [(stop.title, *position, stop.site.id) for stop, position in placed])
        atomic.write_text(partial / "sheets.html", site_sheets(source, stops))
        write_form(partial / "form.xlsx", stops)
    return FieldKit(len(stops), round(float(legs_km(on_route).sum()), 1), sorted(folder.iterdir()))
