"""Filling the templates of pages. Every value is escaped, so users' text cannot become HTML."""

from base64 import b64encode
from functools import cache
from pathlib import Path

import shapely
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from shapely.geometry.base import BaseGeometry

from yaop import atomic


@cache
def _templates(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("yaop.pages")])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def render_page(package: str, template: str, /, **values: object) -> str:
    """Fill a template from the package's `templates` folder. It may extend `base.html`."""
    return _templates(package).get_template(template).render(values)


def write_page(path: Path, package: str, template: str, /, **values: object) -> None:
    """Do the same as `render_page`, but write the page piece by piece, so that a large one is never whole in memory."""
    with atomic.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_templates(package).get_template(template).generate(values))


def jpeg_uri(jpeg: bytes) -> str:
    """Return a JPEG as a data URI, so that a page needs no other file."""
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def svg_path(shape: BaseGeometry | None) -> str:
    """Return polygons as the `d` attribute of an SVG path."""
    rings = (shapely.get_coordinates(ring)[:-1].tolist() for ring in shapely.get_rings(shapely.get_parts(shape)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings)
