"""CVAT for images 1.1: one XML file for a task or a project."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from lxml import etree

from yaop.errors import InputError
from yaop.formats.labels.drawn_shapes import DrawnShape, add_object, drawn_box, drawn_ellipse, drawn_mask, drawn_polygon
from yaop.formats.labels.folder_layout import split_of_file, split_of_folder
from yaop.formats.labels.labelset import (
    NOTHING_HERE,
    ConversionNotes,
    LabelCollector,
    LabelSet,
    listed_entry,
    number,
    size_px,
)
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, as_text, corners
from yaop.formats.labels.tool_shapes import tool_shapes
from yaop.formats.labels.tree import SourceTree
from yaop.formats.names import xml_text
from yaop.formats.text import read_bytes, require_pixels_within_limit
from yaop.formats.xml import parse_xml
from yaop.records.class_names import class_key, class_name

if TYPE_CHECKING:
    from yaop.geometry.mask_patches import MaskPatch

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_MASK_PLACE = ("left", "top", "width", "height")


def _mask(shape: etree._Element, place: str, notes: ConversionNotes) -> DrawnShape:
    """Read a mask. Its runs go along the rows of its own rectangle, and the first is of background."""
    left, top, width, height = (round(number(shape.get(name), place, name)) for name in _MASK_PLACE)
    runs = [round(number(run, place, "rle")) for run in shape.get("rle", "").split(",")]
    if min(width, height) < 1 or min(runs) < 0 or sum(runs) != width * height:
        raise InputError(f"{place}: the mask's rle does not add up to its width and height. Export the file again.")
    require_pixels_within_limit(width, height, place)
    return drawn_mask(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top, place, notes)


def _drawn(shape: etree._Element, place: str, notes: ConversionNotes) -> DrawnShape | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), place, name) for name in names]

    degrees = number(shape.get("rotation") or "0", place, "rotation")
    match shape.tag:
        case "box":
            return drawn_box(numbers(*_CORNERS), degrees, place, notes)
        case "ellipse":
            x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
            return drawn_ellipse((x - radius_x, y - radius_y, x + radius_x, y + radius_y), degrees, place, notes)
        case "mask":
            return _mask(shape, place, notes)
        case "polygon":
            points = (point.partition(",")[::2] for point in shape.get("points", "").strip("; ").split(";"))
            return drawn_polygon([number(text, place, "a point") for point in points for text in point], place, notes)
    return None


def _add_shapes(collector: LabelCollector, image: etree._Element, place: str) -> None:
    """Add an image's shapes to the last entry. Those of one class and group are one object, unless all are boxes."""
    groups: dict[tuple[str, str], list[tuple[str | None, DrawnShape, str]]] = {}
    for shape in image:
        where, name = f"{place}, line {shape.sourceline}", shape.get("label")
        if shape.tag == "tag" and class_key(name or "") == class_key(NOTHING_HERE):
            collector.entries[-1].confirmed = True
        elif (drawn := _drawn(shape, where, collector.notes)) is None:
            collector.notes.add("Points, lines and tags, which have no area and were left out", where)
        elif (group := shape.get("group_id", "0")) in ("0", ""):
            add_object(collector, name, [drawn], where)
        else:
            groups.setdefault((class_key(name or ""), group), []).append((name, drawn, where))
    for members in groups.values():
        only_boxes = all(drawn.is_box for _, drawn, _ in members)
        for parts in [[member] for member in members] if only_boxes else [members]:
            add_object(collector, parts[0][0], [drawn for _, drawn, _ in parts], parts[0][2])


def read_cvat(tree: SourceTree, paths: list[str], notes: ConversionNotes) -> LabelSet:
    """Read CVAT files. Polygons, masks, ellipses and rotated boxes become outlines."""
    roots = {path: parse_xml(read_bytes(Path(tree.files[path])), tree.files[path], tree.encoding) for path in paths}
    names = (name.text or "" for root in roots.values() for name in root.iterfind("meta//labels/label/name"))
    collector = LabelCollector(notes, list(dict.fromkeys(filter(None, map(class_name, names)))))
    for path, root in roots.items():
        place, (folder, _, file_name) = tree.files[path], path.rpartition("/")
        if root.find("track") is not None:
            raise InputError(
                f'{place} contains video tracks, which yaop cannot read. Export the task as "CVAT for images".'
            )
        for image in root.iterfind("image"):
            where = f"{place}, line {image.sourceline}"
            if not (name := image.get("name")):
                raise InputError(f"{where}: the image has no name. Export the file again.")
            subset = image.get("subset") or split_of_file(file_name) or ""
            sizes = (size_px(image.get(side), where, side) for side in ("width", "height"))
            entry = listed_entry(place, f"{folder}/{subset}".strip("/"), name, *sizes)
            entry.split = split_of_folder(subset)
            collector.entries.append(entry)
            _add_shapes(collector, image, place)
    return collector.finish(listed=True)


def _mask_attributes(mask: "MaskPatch") -> dict[str, str]:
    flat = mask.pixels.ravel()
    runs = np.diff(np.flatnonzero(np.diff(flat, prepend=False, append=not flat[-1])), prepend=0)
    where = map(str, (mask.left, mask.top, *mask.pixels.shape[::-1]))
    return {"rle": ", ".join(map(str, runs.tolist())), **dict(zip(_MASK_PLACE, where, strict=True))}


def _write_shapes(element: etree._Element, image: ExportImage, out: ExportFolder) -> None:
    for group, label in enumerate(image.labels, 1):
        shapes = tool_shapes(label, image, out.notes)
        common = {"label": xml_text(out.class_name(label)), "occluded": "0", "z_order": "0"}
        if shapes.is_group:
            common["group_id"] = str(group)
        if shapes.has_box:
            etree.SubElement(element, "box", common | dict(zip(_CORNERS, map(as_text, corners(label)), strict=True)))
        for ring in shapes.polygons:
            points = ";".join(f"{as_text(x)},{as_text(y)}" for x, y in ring.tolist())
            etree.SubElement(element, "polygon", common | {"points": points})
        if shapes.mask is not None:
            etree.SubElement(element, "mask", common | _mask_attributes(shapes.mask))


def write_cvat(out: ExportFolder) -> None:
    """Write `annotations.xml` as CVAT does for a project, with each image's split as its subset."""
    root = etree.Element("annotations")
    etree.SubElement(root, "version").text = "1.1"
    project = etree.SubElement(etree.SubElement(root, "meta"), "project")
    etree.SubElement(project, "subsets").text = "\n".join(out.by_split())
    labels = etree.SubElement(project, "labels")
    for category in out.truth.categories:
        element = etree.SubElement(labels, "label")
        etree.SubElement(element, "name").text = xml_text(category.name)
        etree.SubElement(element, "attributes")
    if not all(image.row.reviewed for image in out.images):
        element = etree.SubElement(labels, "label")
        etree.SubElement(element, "name").text = NOTHING_HERE
        etree.SubElement(element, "type").text = "tag"
        etree.SubElement(element, "attributes")
    for frame, image in enumerate(out.images):
        element = etree.SubElement(root, "image", id=str(frame), name=image.name, subset=image.split)
        element.attrib.update({"width": str(image.row.width_px), "height": str(image.row.height_px)})
        _write_shapes(element, image, out)
    out.write("annotations.xml", etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True))
