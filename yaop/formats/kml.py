"""Writing placemarks as KML or KMZ, for Google Earth and for map apps."""

import hashlib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from yaop import atomic
from yaop.formats import kml_tours
from yaop.formats.kml_tours import text_element
from yaop.formats.names import safe_name, xml_text
from yaop.formats.pictures import probe
from yaop.records.rows import View

_FLIGHT_S, _STAY_S = 3, 4
"""The seconds that a tour takes to fly to each placemark, and that it stays there."""


@dataclass(frozen=True)
class Placemark:
    """A feature to show on the map. Its text is escaped, so any markup in it is shown as plain text."""

    name: str
    geometry: BaseGeometry
    """The shape, in WGS 84. To give an outline a pin, pass a collection of the outline and a point."""
    description: str = ""
    data: Mapping[str, object] = field(default_factory=dict)
    """Attributes, which are shown as a table in the pop-up balloon and stored as ExtendedData for GIS programs."""
    colour: str = "#ffcc00"
    view: View | None = None
    """The camera that Google Earth flies to on a double click, and in the tour."""
    pictures: Sequence[bytes] = ()
    """JPEG or PNG files for the balloon."""


def _coordinates(geometry: BaseGeometry) -> str:
    pairs = " ".join([f"{lon:.7f},{lat:.7f}" for lon, lat in shapely.get_coordinates(geometry).tolist()])
    return f"<coordinates>{pairs}</coordinates>"


def _geometry(geometry: BaseGeometry) -> str:
    if isinstance(geometry, shapely.Point):
        return f"<Point>{_coordinates(geometry)}</Point>"
    if isinstance(geometry, shapely.LineString):
        return f"<LineString><tessellate>1</tessellate>{_coordinates(geometry)}</LineString>"
    if isinstance(geometry, shapely.Polygon):
        rings = [("outer", geometry.exterior), *(("inner", hole) for hole in geometry.interiors)]
        sides = (f"<{s}BoundaryIs><LinearRing>{_coordinates(ring)}</LinearRing></{s}BoundaryIs>" for s, ring in rings)
        return f"<Polygon><tessellate>1</tessellate>{''.join(sides)}</Polygon>"
    return f"<MultiGeometry>{''.join(map(_geometry, shapely.get_parts(geometry)))}</MultiGeometry>"


def _bgr(colour: str) -> str:
    # KML writes a colour in the order alpha, blue, green, red.
    return bytes.fromhex(colour.removeprefix("#"))[::-1].hex()


def solid_placemark(outline: shapely.Polygon, colour: str) -> str:
    """Return the markup of an opaque shape on the ground, with no name and no border."""
    style = f"<Style><PolyStyle><color>ff{_bgr(colour)}</color><outline>0</outline></PolyStyle></Style>"
    return f"<Placemark>{style}{_geometry(outline)}</Placemark>\n"


def _style(colour: str) -> str:
    bgr = _bgr(colour)
    return (
        f'<Style id="colour-{colour.removeprefix("#")}"><IconStyle><color>ff{bgr}</color></IconStyle>'
        f"<LineStyle><color>ff{bgr}</color><width>2</width></LineStyle>"
        f"<PolyStyle><color>20{bgr}</color></PolyStyle></Style>\n"
    )


def _placemark(mark: Placemark, links: list[str]) -> str:
    data = {key: str(value) for key, value in mark.data.items() if value is not None}
    # Google Earth reads a description as HTML, so text in it is escaped twice.
    balloon = escape(mark.description, quote=False).replace("\n", "<br>")
    if data:
        rows = (f"<tr>{text_element('th', key)}{text_element('td', text)}</tr>" for key, text in data.items() if text)
        balloon += f"<table>{''.join(rows)}</table>"
    balloon += "".join(f'<p><img src="{link}" width="400"></p>' for link in links)
    fields = "".join(f'<Data name="{escape(xml_text(k))}">{text_element("value", v)}</Data>' for k, v in data.items())
    return (
        f"<Placemark>{text_element('name', mark.name)}{balloon and text_element('description', balloon)}"
        f"{kml_tours.look_at(mark.view) if mark.view else ''}"
        f"<styleUrl>#colour-{mark.colour.removeprefix('#')}</styleUrl>"
        f"{fields and f'<ExtendedData>{fields}</ExtendedData>'}{_geometry(mark.geometry)}</Placemark>\n"
    )


def write_placemarks(path: Path, title: str, placemarks: Iterable[Placemark], *, tour: bool = False) -> None:
    """Write a `.kmz` with its pictures inside, or a `.kml` with them in a folder beside it.

    With `tour`, the file also has a tour that visits the placemarks that have a view.
    """
    marks, zipped = list(placemarks), path.suffix.lower() == ".kmz"
    folder = "files" if zipped else f"{safe_name(path.stem)}_files"
    parts = [_style(colour) for colour in sorted({mark.colour for mark in marks})]
    if tour and (stops := [(mark.view, kml_tours.wait(_STAY_S)) for mark in marks if mark.view]):
        parts.append(kml_tours.tour(f"Tour of {title}", stops, _FLIGHT_S))
    files: dict[str, bytes] = {}
    for mark in marks:
        names = [hashlib.sha256(data).hexdigest()[:16] + probe(data, mark.name).suffix for data in mark.pictures]
        links = [f"{folder}/{name}" for name in names]
        files |= zip(links, mark.pictures, strict=True)
        parts.append(_placemark(mark, links))
    markup = kml_tours.document(title, parts)
    if not zipped:
        for link, data in (files | {path.name: markup}).items():
            atomic.write_bytes(path.parent / link, data)
        return
    with atomic.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same placemarks give the same bytes.
        archive.writestr(zipfile.ZipInfo("doc.kml"), markup, zipfile.ZIP_DEFLATED)
        for link, data in files.items():
            archive.writestr(zipfile.ZipInfo(link), data)
