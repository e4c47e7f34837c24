"""Pascal VOC: an XML file for each image. Coordinates are read and written unchanged, with no shift by 1."""

from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from yaop.errors import InputError
from yaop.formats.labels.class_lists import declared_classes
from yaop.formats.labels.drawn_shapes import drawn_polygon
from yaop.formats.labels.file_batches import read_listed
from yaop.formats.labels.folder_layout import pairing_key, split_suffix, tidy
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, LabelSet, SourceImage, bounds, number, size_px
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, as_text, corners
from yaop.formats.labels.tree import SourceTree, list_files
from yaop.formats.names import xml_text
from yaop.formats.split_names import split_named
from yaop.formats.text import read_text
from yaop.formats.xml import parse_xml
from yaop.records.rows import Split

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _children(element: etree._Element | None) -> dict[str, etree._Element]:
    return {} if element is None else {str(child.tag).lower(): child for child in element}


def _texts(element: etree._Element | None) -> dict[str, str]:
    return {} if element is None else {str(child.tag).lower(): child.text or "" for child in element}


def _is_set(flag: etree._Element | None) -> bool:
    return flag is not None and (flag.text or "").strip().lower() in ("1", "true", "yes")


def _listed_splits(tree: SourceTree, notes: ConversionNotes) -> dict[tuple[str, ...], Split]:
    """Return the split of each image that `ImageSets` lists, under its pairing key."""
    splits: dict[tuple[str, ...], Split] = {}
    # The source may be `Annotations` alone.
    files = tree.files if tree.source == tree.root else list_files(tree.root, tree.root / "ImageSets")
    lists = [path for path in files if "imagesets/" in path.lower()]
    for path in [path for path in lists if "/main/" in path.lower()] or lists:
        above, name = path[: path.lower().index("imagesets/")], split_suffix(path.rpartition("/")[2])[0]
        # `trainval` counts only for the images that no other list has.
        if split := "train" if name == "trainval" else split_named(name):
            for line in filter(str.strip, read_text(Path(files[path]), encoding=tree.encoding).splitlines()):
                key = pairing_key(above + tidy(line))
                if name == "trainval":
                    splits.setdefault(key, split)
                elif splits.get(key) == "test":
                    notes.add("Images listed in the test split and in another, kept in test", line.strip())
                else:
                    splits[key] = split
    return splits


def _object_shape(
    fields: dict[str, etree._Element], place: str, notes: ConversionNotes
) -> tuple[tuple[float, ...], bytes | None]:
    """Return an object's corners, and its outline if it has Roboflow's `<polygon>` of `<x1>`, `<y1>` and so on."""
    xs, ys, outline = [], [], None
    if "polygon" in fields:
        points = [
            (tag[0], number(text, place, tag)) for tag, text in _texts(fields["polygon"]).items() if tag[0] in "xy"
        ]
        xs, ys = ([value for axis, value in points if axis == wanted] for wanted in "xy")
        if xs and ys and (shape := drawn_polygon(list(zip(xs, ys, strict=False)), place, notes).outline) is not None:
            outline = shape.wkb
    if "bndbox" in fields:
        box = _texts(fields["bndbox"])
        return tuple(number(box.get(corner), place, corner) for corner in _CORNERS), outline
    if not (xs and ys):
        raise InputError(f"{place} has no <bndbox>. Add one, or remove the object.")
    return bounds(xs, ys), outline


def _entry(path: str, place: str, root: etree._Element, notes: ConversionNotes) -> SourceImage:
    fields = _children(root)
    size = _texts(fields.get("size"))
    written = tidy(fields["filename"].text or "") if "filename" in fields else ""
    stem, (written_stem, suffix) = split_suffix(path)[0], split_suffix(written)
    entry = SourceImage(
        place,
        stem if split_suffix(stem)[1] else stem + (suffix or ".jpg"),
        size_px(size.get("width"), place, "width"),
        size_px(size.get("height"), place, "height"),
    )
    if written and pairing_key(written)[-1] != pairing_key(path)[-1]:
        notes.add("Files whose <filename> differs from their own name, which was tried first", place)
        entry.other_path = f"{path.rpartition('/')[0]}/{written}".lstrip("/")
    elif "/" in written and stem == f"Annotations/{written_stem}":
        entry.name = written
    return entry


def read_voc(tree: SourceTree, paths: list[str], notes: ConversionNotes) -> LabelSet:
    """Read VOC files. `difficult` is kept as a flag, and `ignore`, which yaop writes, makes an ignored region."""
    collector = LabelCollector(notes, declared_classes(tree))
    splits = _listed_splits(tree, notes)
    for path in paths:
        place = tree.files[path]
        root = parse_xml(read_listed(place), place, tree.encoding)
        if str(root.tag).lower() != "annotation":
            notes.add("XML files that are not VOC, left out", place)
            continue
        entry = _entry(path, place, root, notes)
        entry.split = splits.get(pairing_key(path)) if splits else None
        collector.entries.append(entry)
        for count, element in enumerate((child for child in root if str(child.tag).lower() == "object"), 1):
            fields, where = _children(element), f"{place}, object {count}"
            ignored, (xyxy, outline) = _is_set(fields.get("ignore")), _object_shape(fields, where, notes)
            collector.add_box(
                fields["name"].text if "name" in fields else None,
                xyxy,
                where,
                crowd=ignored,
                difficult=_is_set(fields.get("difficult")) and not ignored,
                outline=outline,
            )
    return collector.finish()


def _add(parent: etree._Element, fields: Iterable[tuple[str, object]]) -> None:
    for tag, value in fields:
        etree.SubElement(parent, tag).text = xml_text(str(value))


def _annotation(image: ExportImage, out: ExportFolder) -> bytes:
    root = etree.Element("annotation")
    _add(root, [("folder", "JPEGImages"), ("filename", image.name)])
    _add(etree.SubElement(root, "size"), [("width", image.row.width_px), ("height", image.row.height_px), ("depth", 3)])
    _add(root, [("segmented", 0)])
    for label in image.labels:
        element = etree.SubElement(root, "object")
        _add(element, [("name", out.class_name(label)), ("pose", "Unspecified"), ("truncated", 0)])
        _add(element, [("difficult", int(label.crowd or bool(label.difficult))), *[("ignore", 1)] * label.crowd])
        _add(etree.SubElement(element, "bndbox"), zip(_CORNERS, map(as_text, corners(label)), strict=True))
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def voc_image_path(image: ExportImage) -> str:
    """Return the path at which VOC keeps an image."""
    return f"JPEGImages/{image.name}"


def write_voc(out: ExportFolder) -> None:
    """Write `Annotations`, and the splits as lists in `ImageSets/Main`."""
    for image in (image for image in out.images if image.row.reviewed):
        out.write(f"Annotations/{image.stem}.xml", _annotation(image, out))
    for split, images in out.by_split().items():
        out.write(f"ImageSets/Main/{split}.txt", "".join(f"{image.stem}\n" for image in images).encode())
    out.write_class_list()
    # CVAT and Datumaro refuse a class that is neither in this file nor one of Pascal's twenty.
    names = ("background", *out.truth.categories.column("name"))
    rows = (f"{name}:{index % 256},{index // 256},0::\n" for index, name in enumerate(dict.fromkeys(names)))
    out.write("labelmap.txt", "".join(rows).encode())
