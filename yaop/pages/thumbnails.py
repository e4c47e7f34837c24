"""Small images with boxes and outlines drawn on them, which are embedded in pages."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from markupsafe import Markup
from PIL import Image as Bitmap
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Pixels
from yaop.errors import InputError
from yaop.formats.pictures import encode, read_pixels
from yaop.geometry.tracing import filled, traced
from yaop.pages.html import jpeg_uri, render_page, svg_path
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.rows import Image, Label

# These colours stand out on soil and vegetation, and colour-blind readers can tell them apart.
TRUTH = "#ffe119"
PREDICTED = "#2ee6ff"
WRONG = "#ff4fa3"
IGNORED = "#e0e0e0"

_LINE_LETTERS = 22
"""A placeholder's text is wrapped at this length, at which Chinese characters still fit its width."""
_MOST_POINTS = 4000
"""The outlines of one picture share this many points, which take about as many bytes as its JPEG."""
_FEWEST_POINTS = 24
"""Each outline may keep this many points, however many outlines there are."""


@dataclass(frozen=True)
class Mark:
    """A box to draw, and perhaps an outline, in the full image's pixels."""

    xyxy: Sequence[float] | Floats
    colour: str = TRUTH
    text: str = ""
    dashed: bool = False
    outline: BaseGeometry | None = None
    _: KW_ONLY
    outline_proposed: bool = False
    """Whether the outline is dashed even though the box is solid."""
    boxed: bool = True
    """Whether a faint box is drawn around the outline. A mark with no outline always has its box."""
    unmapped: bool = False
    """Whether the outline is unmapped ground, which is shaded and has no box."""

    @property
    def path(self) -> str:
        """The outline as the data of an SVG path."""
        return svg_path(self.outline)


def mark_of(label: Label, colour: str = TRUTH, text: str = "", *, dashed: bool = False) -> Mark:
    """Return the mark of one label. A proposed outline is dashed, and a dismissed one is not drawn."""
    return Mark(
        (label.x1, label.y1, label.x2, label.y2),
        colour,
        text,
        dashed,
        None if label.outline_state == "dismissed" else shapely.from_wkb(label.outline),
        outline_proposed="proposed" in (label.state, label.outline_state),
        unmapped=label.origin == "unmapped",
    )


def marks_of(boxes: Boxes, colour: str = TRUTH, *, outlines: bool = True) -> list[Mark]:
    """Return the marks of labels or predictions. Ignored regions are grey and dashed.

    An outline is drawn in place of its box. Without `outlines`, only the shapes of unmapped ground are read.
    """
    shapes, drawn = np.full(len(boxes), None), boxes.unmapped | outlines
    shapes[drawn] = boxes[drawn].shapes
    columns = boxes.xyxy.tolist(), boxes.crowd.tolist(), shapes, boxes.unmapped.tolist()
    return [
        Mark(xyxy, IGNORED if crowd else colour, dashed=crowd, outline=outline, boxed=False, unmapped=unmapped)
        for xyxy, crowd, outline, unmapped in zip(*columns, strict=True)
    ]


def _coarsened(outline: BaseGeometry, most_points: int, pixel_px: float, longest_px: int) -> BaseGeometry:
    """Trace an outline again on ever coarser grids, until it has few enough points.

    Simplifying alone would not do, because it keeps every one of a speckled mask's holes and parts.
    """
    x1, y1, x2, y2 = outline.bounds
    cell_px = max(pixel_px, (x2 - x1) / longest_px, (y2 - y1) / longest_px)
    while shapely.get_num_coordinates(outline) > most_points:
        in_cells = affine_transform(outline, [1 / cell_px, 0, 0, 1 / cell_px, -x1 / cell_px, -y1 / cell_px])
        mask = filled(in_cells, int((y2 - y1) / cell_px) + 1, int((x2 - x1) / cell_px) + 1)
        outline = affine_transform(
            traced(mask).simplify(0.75, preserve_topology=False), [cell_px, 0, 0, cell_px, x1, y1]
        )
        cell_px *= 1.5
    return outline


def _within_budget(marks: list[Mark], image: Image, longest_px: int) -> list[Mark]:
    """Return the marks with outlines that are coarse enough to keep the page small."""
    points = [int(shapely.get_num_coordinates(mark.outline)) for mark in marks]
    kept = _MOST_POINTS / max(sum(points), 1)
    pixel_px = max(image.width_px / longest_px, image.height_px / longest_px, 1)
    return [
        replace(mark, outline=_coarsened(mark.outline, max(int(own * kept), _FEWEST_POINTS), pixel_px, longest_px))
        if mark.outline and kept < 1
        else mark
        for mark, own in zip(marks, points, strict=True)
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
    marks = _within_budget(list(marks), image, longest_px)
    return Markup(render_page("yaop.pages", "picture.svg", **size, uri=uri, placeholder=placeholder, marks=marks))
