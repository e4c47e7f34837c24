"""A stand-in for Google Earth, after what is documented of it: the files that it saves, and Movie Maker's frames."""

import zlib
from html import escape

import cv2
import numpy as np
from lxml import etree

from yaop.formats.pictures import encode

GX = "http://www.google.com/kml/ext/2.2"


def saved(tag="LookAt", mode="<gx:altitudeMode>relativeToSeaFloor</gx:altitudeMode>", **numbers):
    return f"<{tag}>" + "".join(f"\n\t<{k}>{v}</{k}>" for k, v in numbers.items()) + f"\n\t{mode}\n</{tag}>"


def placemark(name, shape, view=""):
    corners = " ".join(f"{x},{y},0" for x, y in getattr(shape, "exterior", shape).coords)
    coordinates = f"<coordinates>\n\t{corners} \n</coordinates>"
    ring = f"<Polygon><outerBoundaryIs><LinearRing>{coordinates}</LinearRing></outerBoundaryIs></Polygon>"
    geometry = ring if shape.area else f"<Point><gx:drawOrder>1</gx:drawOrder>{coordinates}</Point>"
    return f"<Placemark><name>{escape(name)}</name>{view}<styleUrl>#m_ylw-pushpin</styleUrl>{geometry}</Placemark>"


def kml(path, *placemarks):
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="{GX}">'
    path.write_text(f"{start}<Document><Folder>{''.join(placemarks)}</Folder></Document></kml>", encoding="utf-8")
    return path


def geprint(path, view):
    markup = f'<?xml version="1.0"?>\n<kml><Placemark>{view}</Placemark></kml>'
    escaped = markup.replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t")
    path.write_text(f'[General]\nversion=2\ncamera="@ByteArray({escaped})"\n', encoding="utf-8")
    return path


def poses(tour):
    """Longitude, latitude, heading and tilt of each stop of a tour's file."""
    names = ("longitude", "latitude", "heading", "tilt")
    return [tuple(float(at.findtext(f"{{*}}{n}")) for n in names) for at in etree.parse(tour).iter("{*}LookAt")]


def picture(pose, size=(96, 96)):
    """Synthetic ground with detail at every scale, which differs from pose to pose."""
    chance = np.random.default_rng(zlib.crc32(repr(pose).encode()))
    layers = [cv2.resize(chance.random((size[1] // n, size[0] // n, 3)), size) for n in (1, 2, 4, 8)]
    return (np.mean(layers, axis=0) * 255).astype(np.uint8)


def record(tour, folder, *, stop=None, name="movie"):
    """One frame for each stop and the last again; with `stop`, a crash after so many frames."""
    folder.mkdir(parents=True, exist_ok=True)
    stops = poses(tour)
    for number, pose in enumerate([*stops, stops[-1]][:stop]):
        (folder / f"{name}-{number:06}.png").write_bytes(encode(picture(pose), ".png"))
    return folder


def kml_schema(folder):
    class Local(etree.Resolver):
        def resolve(self, url, _, context):
            return self.resolve_filename(str(folder / url.rsplit("/", 1)[-1]), context)

    parser = etree.XMLParser()
    parser.resolvers.add(Local())
    return etree.XMLSchema(etree.parse(folder / "kml22gx.xsd", parser))
