"""Small images with boxes drawn on them, which are embedded in pages."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from markupsafe import Markup
from PIL import Image as Bitmap
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Pixels
from yaop.errors import InputError
from yaop.formats.pictures import encode, read_pixels
from yaop.pages.html import jpeg_uri, render_page, svg_path
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.rows import Image

# These colours stand out on soil and vegetation, and colour-blind readers can tell them apart.
TRUTH = "#ffe119"
PREDICTED = "#2ee6ff"
WRONG = "#ff4fa3"
IGNORED = "#e0e0e0"

_LINE_LETTERS = 22
"""A placeholder's text is wrapped at this length, at which Chinese characters still fit its width."""


@dataclass(frozen=True)
class Mark:
    """A box to draw, in the full image's pixels."""

    xyxy: Sequence[float] | Floats
    colour: str = TRUTH
    text: str = ""
    dashed: bool = False
    outline: BaseGeometry | None = None
    """A shape to shade in place of the box, as for unmapped ground."""

    @property
    def path(self) -> str:
        """The outline as the data of an SVG path."""
        return svg_path(self.outline)


def marks_of(labels: Boxes) -> list[Mark]:
    """Return the marks of some ground truth: solid boxes, dashed ignored regions and shaded unmapped ground."""
    return [
        Mark(xyxy, IGNORED if crowd else TRUTH, dashed=crowd, outline=outline)
        for xyxy, crowd, outline in zip(labels.xyxy.tolist(), labels.crowd.tolist(), labels.shapes, strict=True)
    ]


def data_uri(pixels: Pixels, longest_px: int) -> str:
    """Return a small, upright JPEG of an image as a data URI. It has none of the image's metadata."""
    bitmap = Bitmap.fromarray(pixels)
    bitmap.thumbnail((longest_px, longest_px))
    return jpeg_uri(encode(np.asarray(bitmap), quality=80))


def thumbnail(image: Image, path: Path | None, marks: Iterable[Mark] = (), longest_px: int = 800) -> Markup:
    """Return an image and its marks as inline SVG that fills its container.

    If the file is absent or damaged, the marks are drawn on a placeholder that names the image.
    """
    uri, problem = None, "No image file:"
    if path:
        try:
            uri = data_uri(read_pixels(path), longest_px)
        except (InputError, OSError):
            problem = "Damaged image file:"
            log.warning(
                f'the page shows a placeholder for "{image.name}", because {path} is damaged or cannot be read. '
                "Restore that file from a backup, or import the image again."
            )
    placeholder = [problem, *textwrap.wrap(image.name, _LINE_LETTERS)]
    size = {"width": image.width_px, "height": image.height_px}
    return Markup(render_page("yaop.pages", "picture.svg", **size, uri=uri, placeholder=placeholder, marks=marks))
