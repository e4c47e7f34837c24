"""LabelMe: a JSON file for each image, which may hold the image too."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from yaop.errors import InputError
from yaop.formats.json_rows import decode_loosely
from yaop.formats.labels.class_lists import declared_classes
from yaop.formats.labels.drawn_shapes import DrawnShape, add_object, covered, drawn_ellipse, drawn_mask, drawn_polygon
from yaop.formats.labels.folder_layout import split_suffix, tidy
from yaop.formats.labels.labelset import (
    NOTHING_HERE,
    ConversionNotes,
    LabelCollector,
    LabelSet,
    SourceImage,
    bounds,
    size_px,
)
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, corners, image_path
from yaop.formats.labels.tool_shapes import tool_shapes
from yaop.formats.labels.tree import SourceTree
from yaop.formats.pictures import open_picture
from yaop.formats.text import read_bytes
from yaop.records.class_names import class_key

_IGNORED = "__ignore__"
"""LabelMe's label for pixels that belong to no class and are not background."""
_BACKGROUND = "_background_"
"""LabelMe draws shapes in order, so one with this label makes a hole in those before it."""


class _Shape(Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: bytes | None = None


class _File(Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None
    flags: Any = None
    checked: Any = None
    """X-AnyLabeling also saves images that nobody has finished, and sets this to false in them."""


class _Embedded(Struct, rename="camel"):
    image_data: bytes


def _embedded(place: str, encoding: str | None) -> bytes:
    return decode_loosely(read_bytes(Path(place)), _Embedded, place, encoding).image_data


def _drawn(shape: _Shape, place: str, notes: ConversionNotes) -> DrawnShape | None:
    """Return a shape's box and outline, or None for points and lines."""
    kind, points = shape.shape_type, shape.points
    if kind in ("point", "points", "line", "linestrip"):
        return None
    if len(points) < 2 or not all(math.isfinite(x + y) for x, y in points):
        raise InputError(
            f"{place}: a {kind or 'polygon'} needs two or more finite points. Draw it again, or delete it."
        )
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points[:2])
        return drawn_ellipse((x - radius, y - radius, x + radius, y + radius), 0, place, notes)
    if kind == "mask" and shape.mask:
        with open_picture(shape.mask, f"the mask of {place}") as picture:
            pixels = np.atleast_3d(np.asarray(picture))[..., :3].any(axis=2)
        return drawn_mask(np.asarray(pixels), int(points[0][0]), int(points[0][1]), place, notes)
    if kind in ("rectangle", "cuboid") or (kind is None and len(points) == 2):
        return DrawnShape(bounds(*zip(*points, strict=True)), is_box=True)
    notes.add("Rotated boxes, whose four sides became their outline", place, kind in ("oriented_rectangle", "rotation"))
    return drawn_polygon(points, place, notes)


def _cut_out(hole: DrawnShape, shapes: list[DrawnShape]) -> None:
    """Remove the area of a background shape from some outlines, in place."""
    area = covered([hole])
    for index, shape in enumerate(shapes):
        if area is not None and shape.outline is not None and shape.outline.intersects(area):
            rest = shape.outline.difference(area)
            shapes[index] = DrawnShape(rest.bounds, rest) if rest.area else DrawnShape(shape.corners)


def _add_shapes(collector: LabelCollector, shapes: list[_Shape], place: str) -> None:
    """Add a file's shapes to the last entry. Shapes of one class that share a group id are parts of one object."""
    objects: dict[object, tuple[str, list[DrawnShape]]] = {}
    ignored: list[DrawnShape] = []
    for count, shape in enumerate(shapes, 1):
        where = f"{place}, shape {count}"
        if (drawn := _drawn(shape, where, collector.notes)) is None:
            collector.notes.add("Points and lines, which have no area and were left out", where)
        elif shape.label == _IGNORED:
            ignored.append(drawn)
        elif shape.label == _BACKGROUND:
            collector.notes.add(f"Shapes labelled {_BACKGROUND}, which were cut out of the outlines before them", where)
            for parts in (ignored, *(parts for _, parts in objects.values())):
                _cut_out(drawn, parts)
        else:
            key = count if shape.group_id is None else (class_key(str(shape.label)), shape.group_id)
            objects.setdefault(key, (str(shape.label), []))[1].append(drawn)
    collector.entries[-1].unmapped = covered(ignored) if ignored else None
    for name, parts in objects.values():
        add_object(collector, name, parts, place)


def read_labelme(tree: SourceTree, paths: list[str], notes: ConversionNotes) -> LabelSet:
    """Read LabelMe files. Polygons, masks, circles and rotated boxes become outlines."""
    collector = LabelCollector(notes, declared_classes(tree))
    for path in paths:
        place = tree.files[path]
        file = decode_loosely(read_bytes(Path(place)), _File, place, tree.encoding)
        if file.shapes is None:
            notes.add("JSON files that are not LabelMe's, left out", place)
            continue
        written = tidy(file.image_path or "")
        collector.entries.append(
            SourceImage(
                place,
                split_suffix(path)[0] + (split_suffix(written)[1] or ".jpg"),
                size_px(file.image_width, place, "width"),
                size_px(file.image_height, place, "height"),
                other_path=f"{path.rpartition('/')[0]}/{written}".lstrip("/") if written else None,
                embedded=partial(_embedded, place, tree.encoding) if file.image_data else None,
                confirmed=file.checked is not False
                or (isinstance(file.flags, dict) and file.flags.get(NOTHING_HERE) is True),
            )
        )
        _add_shapes(collector, file.shapes, place)
    return collector.finish()


def _written_shapes(image: ExportImage, out: ExportFolder) -> list[dict[str, object]]:
    written: list[dict[str, object]] = []
    for group, label in enumerate(image.labels, 1):
        shapes = tool_shapes(label, image, out.notes)
        common: dict[str, object] = {"label": out.class_name(label), "flags": {}}
        common["group_id"] = group if shapes.is_group else None
        if shapes.has_box:
            written.append({**common, "shape_type": "rectangle", "points": [corners(label)[:2], corners(label)[2:]]})
        written += ({**common, "shape_type": "polygon", "points": ring.tolist()} for ring in shapes.polygons)
        if shapes.mask is not None:
            import cv2

            png = cv2.imencode(".png", shapes.mask.pixels.astype(np.uint8, order="C"))[1].tobytes()
            left, top, right, bottom = shapes.mask.bounds
            # A mask's second point is its last pixel, and not the corner beyond it.
            points = [(left, top), (right - 1, bottom - 1)]
            written.append({**common, "shape_type": "mask", "points": points, "mask": png})
    return written


def write_labelme(out: ExportFolder) -> None:
    """Write a file of shapes beside each labelled image."""
    for image in (image for image in out.images if image.row.reviewed):
        content: dict[str, object] = {
            "version": "5.4.1",
            "flags": {},
            "shapes": _written_shapes(image, out),
            "imagePath": image.name.rpartition("/")[2],
            "imageData": None,
            "imageHeight": image.row.height_px,
            "imageWidth": image.row.width_px,
        }
        path = image_path(image).removesuffix(image.suffix) + ".json"
        out.write(path, msgspec.json.format(msgspec.json.encode(content)))
    out.write_class_list()
