"""`yaop dataset export-sites`: writing a dataset's sites for QGIS, Google Earth or a spreadsheet."""

import os
import zipfile
from collections import Counter
from dataclasses import dataclass
from math import pi, sqrt
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop import atomic
from yaop.dataset.site_shapes import Trust, site_trust
from yaop.dataset.store import Dataset, DatasetRef, open_dataset
from yaop.dataset.terrains import surface_of
from yaop.dataset.truth_selection import latest_visits
from yaop.errors import InputError, counted, without_python_hint
from yaop.formats.gis_writing import Features, write_geojson, write_geopackage
from yaop.formats.inventory.exported_sites import MARK, SITE_COLUMNS, column_for
from yaop.formats.kml import Placemark, write_placemarks
from yaop.formats.rasters.raster_file import closing_rasters
from yaop.formats.sheets import heading_key, write_csv
from yaop.formats.terms import REASONS, term_for
from yaop.geometry.ground_area import area_m2
from yaop.geometry.surface import Surface
from yaop.records.rows import Site, Visit

_SUFFIXES = (".gpkg", ".geojson", ".kml", ".kmz", ".csv")
_POINT_RADIUS_M = 10.0
"""The slope at a site that has no outline is measured within this many metres of its point."""
_EXCEL_CELL_CHARS = 32_767
_OUTLINE_FROM = {
    Trust.POINT: "none",
    Trust.BOX: "box",
    Trust.PROPOSED: "model, not accepted",
    Trust.MODEL: "model",
    Trust.PERSON: "person",
    Trust.INVENTORY: "inventory",
}
_COLOURS = {"confirmed": "#ff3030", "unverified": "#ffcc00", "inaccessible": "#30a0ff", "rejected": "#a0a0a0"}


@dataclass(frozen=True)
class SitesExported:
    """What a file of sites holds."""

    file: Path
    sites: int
    statuses: dict[str, int]
    """The number of sites that have each status."""
    area_m2: float
    """The sum of the areas of the sites that no visit or review rejected."""
    notes: list[str]


def _surfaces(dataset: Dataset, notes: list[str]) -> list[Surface]:
    surfaces = []
    for terrain in dataset.terrains:
        try:
            surfaces.append(surface_of(dataset, terrain.id))
        except InputError as error:
            notes.append(f"Slopes could not be measured: {without_python_hint(str(error))}")
    return surfaces


def _own_columns(site: Site, shape: BaseGeometry, visit: Visit | None, surfaces: list[Surface]) -> dict[str, Any]:
    """Return a site's columns. A visit's observer, note, photos and position are never among them."""
    area, middle, trust = area_m2(shape), shape.centroid, site_trust(site)
    radius_m = max(sqrt(area / pi), 1) if area else _POINT_RADIUS_M
    slope = next(filter(None, (one.slope_aspect(middle.x, middle.y, radius_m) for one in surfaces)), None)
    return {
        "site_id": site.id,
        "name": site.name,
        "class": site.category,
        "status": visit.status if visit else "unverified",
        "visited": visit and visit.date,
        # Older datasets may have free text here, which could name a person.
        "reason": visit and term_for(visit.reason or "", REASONS),
        "decision": site.decision,
        MARK: _OUTLINE_FROM[Trust.PROPOSED if site.origin == "model" and area else trust],
        "area_m2": round(area, 1) if area else None,
        "slope_deg": slope and round(slope[0], 1),
        "aspect_deg": slope and round(slope[1], 1),
        "material": site.material,
        "movement": site.movement,
        "signs": ", ".join(site.signs) or None,
        "lon": round(middle.x, 7),
        "lat": round(middle.y, 7),
        "description": site.description,
    }


def _add_inventory_columns(sites: list[Site], features: Features, *, spreadsheet: bool) -> dict[str, type]:
    """Give each feature the other columns of its inventory, and return their types."""
    attributes = [msgspec.json.decode(site.attributes or "{}") for site in sites]
    columns: dict[str, type] = {}
    taken: set[str] = set()
    for name in sorted({name for own in attributes for name in own}):
        heading, values = column_for(name, taken, spreadsheet=spreadsheet), [own.get(name) for own in attributes]
        taken.add(heading_key(heading))
        kinds = {type(value) for value in values if value is not None and not (type(value) is int and abs(value) >> 63)}
        is_number = kinds <= {int, float} and all(type(value) in kinds for value in values if value is not None)
        columns[heading] = (int if kinds == {int} else float) if is_number else bool if kinds == {bool} else str
        for (_, row), value in zip(features, values, strict=True):
            as_it_is = value is None or isinstance(value, str) or columns[heading] is not str
            row[heading] = value if as_it_is else msgspec.json.encode(value).decode()
    return columns


def _is_rejected(row: dict[str, Any]) -> bool:
    return bool(row["status"] == "rejected" or (row["decision"] == "reject" and row["status"] != "confirmed"))


def _is_export(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return MARK.encode() in path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        if "doc.kml" not in archive.namelist():
            return False
        with archive.open("doc.kml") as markup:
            return MARK.encode() in markup.read(1 << 20)


def _write(path: Path, features: Features, columns: dict[str, type], title: str, notes: list[str]) -> None:
    match path.suffix.lower():
        case ".gpkg":
            types = {name: {str: object, int: np.int64}.get(kind, kind) for name, kind in columns.items()}
            write_geopackage(path, features, types, layer="sites", notice=title)
        case ".geojson":
            write_geojson(path, features, description=title)
        case ".csv":
            texts = shapely.to_wkt([shape for shape, _ in features], rounding_precision=7).tolist()
            rows = ([*(row[name] for name in columns), wkt] for (_, row), wkt in zip(features, texts, strict=True))
            write_csv(path, [*columns, "wkt"], rows)
            if long := sum(len(wkt) > _EXCEL_CELL_CHARS for wkt in texts):
                notes.append(f"Outlines that are too long for a cell in Excel, although QGIS reads them: {long:,}")
        case _:
            marks = (
                Placemark(
                    row["name"],
                    shape,
                    # An empty description keeps the table in the balloon from being read back as the description.
                    data={name: row[name] for name in columns if name != "name"}
                    | {"description": row["description"] or ""},
                    colour=_COLOURS["rejected" if _is_rejected(row) else row["status"]],
                )
                for shape, row in features
            )
            write_placemarks(path, title, marks)


@closing_rasters()
def export_sites(dataset: DatasetRef, output: str | os.PathLike[str]) -> SitesExported:
    """Write a dataset's sites with their status, area, slope, material and signs, in WGS 84.

    The suffix of `output` chooses the format: `.gpkg`, `.geojson`, `.kml`, `.kmz` or `.csv`. `add_sites` reads each of
    them back.
    """
    path, opened, notes = Path(output), open_dataset(dataset), list[str]()
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: sites cannot be written in this format. End the name with {', '.join(_SUFFIXES)}.")
    atomic.require_replaceable(path, "a file of exported sites", _is_export)
    sites = [site for site in opened.sites if site.geometry and not site.withdrawn]
    if not sites:
        raise InputError(
            f"{opened} has no sites with a place on the ground. Add an inventory with `yaop dataset add-sites`, or "
            "label its views with `yaop label`."
        )
    if left_out := len(opened.sites) - len(sites):
        notes.append(f"Sites left out, since they have no position or were deleted from their inventory: {left_out:,}")
    visits, surfaces = latest_visits(opened.visits), _surfaces(opened, notes)
    accepted = opened.labels.where(opened.labels.has("state", ["accepted"]))
    views = Counter(site for site, _ in set(zip(accepted.column("site_id"), accepted.column("image_id"), strict=True)))
    features: Features = [
        (shape, _own_columns(site, shape, visits.get(site.id), surfaces) | {"views": views[site.id]})
        for site, shape in zip(sites, shapely.from_wkb([site.geometry for site in sites]), strict=True)
    ]
    columns = SITE_COLUMNS | _add_inventory_columns(sites, features, spreadsheet=path.suffix.lower() == ".csv")
    rows = [row for _, row in features]
    if flat := sum(row["slope_deg"] is None for row in rows):
        notes.append(f"Sites with no slope, since the dataset has no elevation there: {flat:,}")
    if rough := sum(row[MARK] in (_OUTLINE_FROM[Trust.BOX], _OUTLINE_FROM[Trust.PROPOSED]) for row in rows):
        notes.append(f"Sites whose outline and area are only estimates (see the column {MARK}): {rough:,}")
    synthetic = "synthetic " * bool(opened.images.column("synthetic").any())
    title = f"{counted(len(sites), f'{synthetic}site')} of {opened.root.resolve().name}, version {opened.hash[:12]}"
    _write(path, features, columns, title, notes)
    return SitesExported(
        file=path,
        sites=len(sites),
        statuses=dict(Counter(row["status"] for row in rows).most_common()),
        area_m2=round(sum(row["area_m2"] or 0 for row in rows if not _is_rejected(row)), 1),
        notes=notes,
    )
