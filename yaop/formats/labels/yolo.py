"""YOLO, in the layouts of Darknet, Ultralytics and Roboflow: a text file of fractions for each image."""

from collections.abc import Callable
from operator import truediv
from pathlib import Path
from typing import Any

import msgspec

from yaop.errors import InputError
from yaop.formats.labels.class_lists import class_names, declared_classes, is_class_list, read_yaml
from yaop.formats.labels.drawn_shapes import polygon_through
from yaop.formats.labels.file_batches import read_listed
from yaop.formats.labels.folder_layout import NO_SPLIT, pairing_key, split_of_file, split_of_path, split_suffix, tidy
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, LabelSet, SourceImage, bounds, number
from yaop.formats.labels.mask_layouts import MaskPartners
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, as_text, corners, image_path
from yaop.formats.labels.tool_shapes import has_own_box
from yaop.formats.labels.tree import SourceTree, with_suffix
from yaop.formats.pictures import IMAGE_SUFFIXES
from yaop.formats.split_names import split_named
from yaop.formats.text import decode
from yaop.records.rows import Label, Split

MAX_UNNAMED_CLASSES = 10_000
"""Without a list of names, every number up to the highest becomes a class. This generous limit stops a stray one."""
_OVERHANG = 0.5
"""A value further than this outside 0 to 1 is taken to be in pixels, and is refused."""


def _configuration(tree: SourceTree) -> Path | None:
    """Return the YAML file that names the classes, if there is one."""
    if tree.configuration:
        return tree.configuration
    files = [Path(tree.files[path]) for path in with_suffix(tree.files, (".yaml", ".yml"))]
    if tree.source != tree.root:
        files += sorted(tree.root.glob("*.y*ml"))
    named = {
        tuple(class_names(file, tree.encoding)): file for file in files if "names" in read_yaml(file, tree.encoding)
    }
    if len(named) > 1:
        first, second, *_ = named.values()
        raise InputError(f"{first} and {second} name different classes. Give one of these files as the source.")
    return next(iter(named.values()), None)


def _configured_splits(content: dict[str, Any]) -> list[tuple[str, Split]]:
    """Return the folders and image lists that a configuration gives each split, with train first."""
    return [
        (tidy(place), split)
        for key in ("train", "val", "valid", "validation", "test")
        if (split := split_named(key))
        for place in (content[key] if isinstance(content.get(key), list) else [content.get(key)])
        if place and isinstance(place, str)
    ]


def _is_image_list(lines: list[str]) -> bool:
    return bool(lines) and split_suffix(lines[0].strip())[1].lower() in IMAGE_SUFFIXES


def _assign_splits(
    entries: list[SourceImage], lists: dict[str, list[str]], configured: list[tuple[str, Split]]
) -> None:
    """Give each entry its split. An image list decides first, then the folder's name, then the configuration."""
    roles = {place.rpartition("/")[2]: split for place, split in reversed(configured)}
    listed: dict[tuple[str, ...], set[Split]] = {}
    for path, lines in lists.items():
        name = path.rpartition("/")[2]
        if split := split_of_file(name) or roles.get(name):
            for key in (pairing_key(tidy(line)) for line in lines):
                for start in range(len(key)):
                    listed.setdefault(key[start:], set()).add(split)
    folders = [("/".join(("", *pairing_key(f"{place}/")[:-1], "")), split) for place, split in configured]
    for entry in entries if listed else (entry for entry in entries if split_of_path(entry.path) is None):
        key = pairing_key(entry.path)
        ends = (key[start:] for start in range(len(key)) if key[start:] in listed)
        if splits := listed.get(next(ends, ())) if split_of_path(entry.path) is None else listed.get(key):
            entry.split = "train" if "train" in splits else min(splits)
        elif split_of_path(entry.path) is None:
            inside = "/".join(("", *key))
            entry.split = next((split for folder, split in folders if folder != "/" and folder in inside), None)


def _parse_line(line: str, place: str) -> tuple[int, tuple[float, ...], bytes | None]:
    """Return the class number, the corners and any polygon of one line of a label file."""
    fields = line.split()
    if len(fields) == 6:
        raise InputError(
            f"{place} has six values, so it looks like a prediction. A label has: class, centre x and y, width, height."
        )
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise InputError(
            f"{place} is neither a box (class, centre x and y, width, height) nor a class and a polygon. "
            "Correct or remove the line."
        )
    index, *values = (number(field, place, "the value") for field in fields)
    if index < 0 or not index.is_integer():
        raise InputError(f'{place}: the class "{fields[0]}" is not a whole number from 0.')
    if max(values) > 1 + _OVERHANG or min(values) < -_OVERHANG:
        raise InputError(f"{place}: these values look like pixels. Divide them by the image's width and height.")
    if len(values) > 4:
        return int(index), bounds(values[::2], values[1::2]), polygon_through(values, place).wkb
    x, y, width, height = values
    return int(index), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), None


def read_yolo(tree: SourceTree, paths: list[str], notes: ConversionNotes, classes: list[str] | None = None) -> LabelSet:
    """Read YOLO text files. Polygons and oriented boxes become outlines."""
    configuration = _configuration(tree)
    content = read_yaml(configuration, tree.encoding) if configuration else {}
    if "kpt_shape" in content:
        raise InputError(f"{configuration} describes keypoints, which yaop cannot read. Export the labels as boxes.")
    names = classes or (class_names(configuration, tree.encoding) if configuration else declared_classes(tree))
    collector = LabelCollector(notes, list(dict.fromkeys(names)))
    lists: dict[str, list[str]] = {}
    highest, stems = -1, {pairing_key(path)[-1] for path in tree.images}
    for path in paths:
        place = tree.files[path]
        is_not_labels = is_class_list(path) or path.rpartition("/")[2].lower().startswith(("readme", "licen"))
        if is_not_labels and pairing_key(path)[-1] not in stems:
            continue
        lines = decode(read_listed(place), place, tree.encoding).splitlines()
        if _is_image_list(filled := list(filter(str.strip, lines))) or (
            not filled and split_named(path[:-4]) and path[:-4] not in stems
        ):
            lists[path] = filled
            continue
        if filled and filled[0].lstrip()[0].isalpha() and pairing_key(path)[-1] not in stems:
            notes.add("Text files that are not labels, left out", place)
            continue
        collector.entries.append(SourceImage(place, path))
        for count, line in enumerate(lines, 1):
            if line.strip():
                index, xyxy, outline = _parse_line(line, where := f"{place}, line {count}")
                if index >= (len(names) or MAX_UNNAMED_CLASSES):
                    raise InputError(f"{where}: there is no class {index}. Name every class with --classes, from 0 up.")
                highest = max(highest, index)
                collector.add_box(names[index] if names else str(index), xyxy, where, outline=outline)
    if not names and highest >= 0:
        collector.declared = [str(index) for index in range(highest + 1)]
        notes.add("Classes with no names, called by their numbers (give --classes)", 0, highest + 1)
    _add_backgrounds(tree, collector.entries, notes)
    _assign_splits(collector.entries, lists, _configured_splits(content))
    # Roboflow states the set's licence in its configuration.
    if isinstance(roboflow := content.get("roboflow"), dict) and isinstance(licence := roboflow.get("license"), str):
        for entry in collector.entries:
            entry.licence = licence.strip() or None
    return collector.finish(relative=True)


def _add_backgrounds(tree: SourceTree, entries: list[SourceImage], notes: ConversionNotes) -> None:
    """Add the images that have no label file as empty ones, as YOLO does, if their folder has any labels."""
    labelled = {pairing_key(entry.path) for entry in entries}
    folders, partners = {key[:-1] for key in labelled}, MaskPartners(tree.images)
    for path, file in tree.images.items():
        if (key := pairing_key(path)) not in labelled and key[:-1] in folders and not partners.image_of(path):
            notes.add("Images with no label file, which YOLO takes to be empty", file)
            entries.append(SourceImage(file, path))


def _box_values(label: Label, image: ExportImage, notes: ConversionNotes) -> list[float]:
    x1, y1, x2, y2 = fractions = list(map(truediv, corners(label), (image.row.width_px, image.row.height_px) * 2))
    if min(fractions) < 0 or max(fractions) > 1:
        # Ultralytics drops a whole image for one value outside 0 to 1.
        notes.add("Boxes cut at the image's edge", image.name)
        x1, y1, x2, y2 = (min(max(value, 0), 1) for value in fractions)
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]


def _polygon_values(label: Label, image: ExportImage, notes: ConversionNotes) -> list[float]:
    import shapely

    from yaop.geometry.mending import MOST_POINTS
    from yaop.geometry.ring_joining import joined_ring

    assert label.outline is not None
    outline = shapely.from_wkb(label.outline)
    parts, ring = shapely.get_parts(outline), joined_ring(outline)
    has_holes = shapely.get_num_interior_rings(parts).any()
    for finding, found in {
        "Outlines with holes, each joined to the outer ring by a thin line": has_holes,
        f"Outlines with over {MOST_POINTS:,} points, which yaop cannot import from YOLO": len(ring) > MOST_POINTS,
        "Outlines with several parts, joined into one ring by thin lines": len(parts) > 1,
        "Boxes that are not the box around their outline, which YOLO cannot hold": has_own_box(label, outline.bounds),
    }.items():
        notes.add(finding, image.name, bool(found))
    return list((ring / (image.row.width_px, image.row.height_px)).clip(0, 1).ravel().tolist())


def write_yolo(out: ExportFolder) -> None:
    """Write Ultralytics' layout for detection."""
    _write_layout(out, _box_values)


def write_yolo_seg(out: ExportFolder) -> None:
    """Write Ultralytics' layout for segmentation. Every label must have an outline, since it refuses a mixture."""
    _write_layout(out, _polygon_values)


def _write_layout(out: ExportFolder, values_of: Callable[[Label, ExportImage, ConversionNotes], list[float]]) -> None:
    """Write the label files and `data.yaml`. That has no `path`, so the folder works wherever it is moved."""
    class_numbers = {category.id: number for number, category in enumerate(out.truth.categories)}
    for image in (image for image in out.images if image.row.reviewed):
        rows = []
        for label in image.labels:
            values = " ".join([as_text(value, 12) for value in values_of(label, image, out.notes)])
            rows.append(f"{class_numbers[label.category_id]} {values}\n")
        # Ultralytics swaps the last `images` in an image's path for `labels`.
        before, _, after = f"/{image_path(image).removesuffix(image.suffix)}".rpartition("/images/")
        out.write(f"{before}/labels/{after}.txt".lstrip("/"), "".join(rows).encode())
    splits = list(out.by_split())
    folders = {split: f"images/{split}" for split in splits}
    # Ultralytics requires both `train` and `val`. The test split must never be used in place of either.
    unsplit = folders.pop(NO_SPLIT, "")
    train = folders.setdefault("train", unsplit if len(splits) == 1 else "")
    if "val" not in folders and folders.setdefault("val", train):
        out.notes.add("Missing splits, so Ultralytics will validate on the training images", "val")
    lines = [f"{split}: {folder}".strip() for split, folder in folders.items()]
    # A JSON string is a YAML string too, whatever the name holds.
    names = (msgspec.json.encode(category.name).decode() for category in out.truth.categories)
    lines += ["names:", *(f"  {index}: {name}" for index, name in enumerate(names))]
    out.write("data.yaml", "".join(f"{line}\n" for line in lines).encode())
