"""Writing a survey's findings, holes and surveyed ground for Google Earth, GIS programs and spreadsheets."""

import re
from pathlib import Path

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop import atomic
from yaop.errors import counted
from yaop.formats.gis_writing import Features, write_geojson, write_geopackage
from yaop.formats.kml import Placemark, write_placemarks
from yaop.formats.qgis_styles import StyleRule
from yaop.formats.sheets import write_csv
from yaop.survey.monitoring import PLANS
from yaop.survey.survey_results import Survey

_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("site_id", "name", "class"), object),
    **dict.fromkeys(("confidence", "lon", "lat", "area_m2", "slope_deg", "aspect_deg"), np.float64),
    **dict.fromkeys(("views_seen", "views_able"), np.int32),
    **dict.fromkeys(("status", "material", "monitoring", "seen_in"), object),
}
_STYLE = (
    StyleRule("Unverified, confidence 0.75 or more", '"confidence" >= 0.75', "#e6191e"),
    StyleRule("Unverified, confidence 0.5 to 0.75", '"confidence" >= 0.5 AND "confidence" < 0.75', "#ff8c00"),
    StyleRule("Unverified, confidence under 0.5", '"confidence" < 0.5', "#ffe600"),
)
_OWN_PICTURE = re.compile(r"[0-9a-f]{16}\.jpg")
"""The names of the pictures beside the KML file. Only such files are removed when a survey is run again."""


def _write_kml(path: Path, survey: Survey, features: Features) -> None:
    marks = [
        Placemark(
            finding.name,
            shapely.GeometryCollection([outline.point_on_surface(), outline]),
            f"{PLANS[finding.material]}\n{survey.notice}",
            {name: value for name, value in row.items() if name not in ("name", "monitoring", "seen_in")},
            view=finding.view,
            pictures=[finding.picture] if finding.picture else [],
        )
        for finding, (outline, row) in zip(survey.findings, features, strict=True)
    ]
    marks += [
        Placemark(f"Not surveyed: {hole.block}", shapely.box(*hole.bounds), hole.reason, colour="#ff00ff")
        for hole in survey.holes
    ]
    for old in path.with_name(f"{path.stem}_files").glob("*"):
        if _OWN_PICTURE.fullmatch(old.name):
            old.unlink()
    write_placemarks(path, f"{'synthetic ' * survey.synthetic}suspected landslides (a screening aid)", marks, tour=True)


def write_files(survey: Survey, ground: BaseGeometry) -> None:
    """Write every output of a survey except `map.html`."""
    folder, features = survey.folder, [(finding.outline, finding.columns) for finding in survey.findings]
    notice = survey.notice + (f" {counted(len(survey.holes), 'block')} could not be surveyed." if survey.holes else "")
    coverage: Features = [(ground, {"status": "surveyed", "block": None, "reason": None})]
    coverage += [
        (shapely.box(*hole.bounds), {"status": "hole", "block": hole.block, "reason": hole.reason})
        for hole in survey.holes
    ]
    write_geojson(folder / "landslides.geojson", features, description=notice, synthetic=survey.synthetic)
    write_geojson(folder / "coverage.geojson", coverage)
    write_geopackage(folder / "landslides.gpkg", features, _COLUMNS, layer="landslides", notice=notice, style=_STYLE)
    write_csv(folder / "landslides.csv", list(_COLUMNS), ([row[name] for name in _COLUMNS] for _, row in features))
    _write_kml(folder / "landslides.kml", survey, features)
    summary = msgspec.json.encode({name: value for name, value in survey.summary.items() if name != "folder"})
    atomic.write_bytes(folder / "survey.json", msgspec.json.format(summary) + b"\n")
