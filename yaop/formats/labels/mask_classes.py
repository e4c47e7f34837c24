"""Naming the classes of masks, from their values, their folders, or the lists that tools write beside them."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from yaop.errors import InputError
from yaop.formats.json_rows import decode_loosely
from yaop.formats.labels.class_lists import class_names, declared_classes
from yaop.formats.labels.mask_layouts import LABELME_NAMES, LEGEND_FILE
from yaop.formats.labels.tree import SourceTree, with_suffix
from yaop.formats.text import read_bytes
from yaop.records.class_names import class_key, class_name

UNMAPPED = "-"
"""The class name that marks a mask value as unmapped ground."""
_ONLY_CLASS = "landslide"


class MaskLegend(Struct):
    """The meaning of the values in the masks of a yaop export."""

    classes: dict[int, str]
    ignored: int


def read_legend(tree: SourceTree) -> MaskLegend | None:
    """Return the legend that an export left beside its masks, if there is one."""
    files = {tree.root / LEGEND_FILE, *(Path(file) for path, file in tree.files.items() if path.endswith(LEGEND_FILE))}
    legends = {file: decode_loosely(read_bytes(file), MaskLegend, file) for file in sorted(files) if file.is_file()}
    first = next(iter(legends), None)
    for file, legend in legends.items():
        if first and legend != legends[first]:
            raise InputError(f"{first} and {file} list different classes. Import one folder at a time.")
    return legends[first] if first else None


class _EsriClass(Struct, rename="pascal"):
    value: int | None = None
    name: str | int | None = None
    class_value: int | None = None
    class_name: str | int | None = None


class _EsriDefinition(Struct, rename="pascal"):
    classes: list[_EsriClass] = []


def _esri_names(tree: SourceTree) -> dict[int, str]:
    """Return the names that ArcGIS gave to the mask values. Return none if two of its exports disagree."""
    names: dict[int, str] = {}
    for path in with_suffix(tree.files, ["esri_model_definition.emd"]):
        file = tree.files[path]
        for row in decode_loosely(read_bytes(Path(file)), _EsriDefinition, file, tree.encoding).classes:
            value, name = row.value or row.class_value, class_name(str(row.name or row.class_name or ""))
            if value and name and names.setdefault(value, name) != name:
                return {}
    return names


def _with_a_real_name(names: Collection[str]) -> list[str]:
    """ArcGIS calls a class by its number if it has no name. If that is the only class, it is the landslides."""
    return [_ONLY_CLASS if len(names) == 1 and name.isdecimal() else class_name(name) for name in names]


def value_names(
    values: list[int], given: list[str] | None, tree: SourceTree, legend: MaskLegend | None
) -> dict[int, str]:
    """Return the class name of each mask value. `given` are the user's names."""
    if legend is not None:
        names, others = legend.classes, [value for value in values if value != legend.ignored]
        if given:
            names = value_names(others, given, tree, None)
        elif unnamed := set(others) - names.keys():
            raise InputError(
                f"{tree.source}: the masks have the value {min(unnamed)}, which {LEGEND_FILE} does not name. "
                "Add it to that file, or give --classes."
            )
        return {value: class_name(names[value]) or str(value) for value in sorted(names)} | {legend.ignored: UNMAPPED}
    if not given and (esri := _esri_names(tree)) and esri.keys() >= set(values):
        return dict(zip(esri, _with_a_real_name(esri.values()), strict=True))
    classes = given or declared_classes(tree)
    classes = classes[1:] if classes and class_key(classes[0].strip("_")) == "background" else classes
    if len(classes) == 1 or (len(values) <= 1 and not classes):
        return dict.fromkeys(values, classes[0] if classes else _ONLY_CLASS)
    if classes and all(value <= len(classes) for value in values):
        return {value: classes[value - 1] for value in values}
    if len(classes) == len(values):
        return dict(zip(values, classes, strict=True))
    shown = ", ".join(f"#{value & 0xFFFFFF:06x}" if value >> 24 else str(value) for value in values[:20])
    raise InputError(
        f"{tree.source}: besides the background, the masks have the values {shown}, which may be classes or objects.\n"
        "Give --classes with a name for each in that order (- for unmapped ground), or one name for them all."
    )


def folder_names(folders: list[str], given: list[str] | None, source: Path) -> dict[str, str]:
    """Return the class name of each folder of masks. `given` are the user's names."""
    given = given or _with_a_real_name(folders)
    if sorted(given) == sorted(folders):
        return {name: name for name in given}
    if len(given) not in (1, len(folders)):
        raise InputError(
            f"{source} has a folder of masks for each of the classes {', '.join(folders)}.\n"
            "Give --classes with a name for each in that order or one name for them all, or leave it out."
        )
    return dict(zip(folders, given * len(folders), strict=False))


def labelme_names(tree: SourceTree, folder: str, highest: int) -> dict[int, str]:
    """Return the class name of each value in one of LabelMe's masks, which each have their own numbering."""
    names = class_names(Path(file := tree.files[folder + LABELME_NAMES]), tree.encoding)
    if highest >= max(len(names), 1):
        raise InputError(
            f"{file} has no name for the value {highest} of the mask beside it. Add a name for each value."
        )
    return dict(enumerate(names[1:], 1))
