"""Reading folders of images and masks. Each connected patch of a mask becomes a label with an outline."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yaop.arrays import Bools
from yaop.errors import InputError
from yaop.formats.labels.file_batches import for_each_file
from yaop.formats.labels.folder_layout import image_name, pairing_key, split_suffix
from yaop.formats.labels.labelset import ConversionNotes, LabelCollector, LabelSet, SourceImage
from yaop.formats.labels.mask_classes import UNMAPPED, folder_names, labelme_names, read_legend, value_names
from yaop.formats.labels.mask_layouts import LABELME_IMAGE, LABELME_NAMES, MaskPartners, labelme_folder, likely_images
from yaop.formats.labels.mask_values import MaskValues, read_layers
from yaop.formats.labels.tree import SourceTree
from yaop.geometry.tracing import traced

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

MAX_VALUES = 256
MAX_PATCHES = 100_000
"""A file with more distinct values or more patches than this is taken to be a photograph, and is refused."""
MAX_EDGES = 5_000_000
"""The outlines of a mask with more pixel edges along its rows than this would take gigabytes."""
_NEGATIVE_FOLDER = re.compile(r"(^|/)(non?[ _-]?landslides?|negatives?|backgrounds?)/", re.IGNORECASE)
_ELEVATION_FOLDER = re.compile(r"(^|/)(dem|dsm|slope)s?/", re.IGNORECASE)


class _Patch(NamedTuple):
    corners: tuple[int, int, int, int]
    area: int
    outline: bytes | None


class _Reading(NamedTuple):
    """How a mask is read."""

    of_one_class: bool
    """Whether its values and bands are objects of one class."""
    is_exact: bool
    """Whether a legend names its values, so that they cannot be blurred edges."""
    outlines: bool


@dataclass(frozen=True)
class _Patches:
    width_px: int
    height_px: int
    by_value: dict[int, list[_Patch]]
    thresholded: bool
    has_background: bool
    has_no_data: bool


def _has_soft_edges(values: NDArray[Any], marked: NDArray[Any]) -> bool:
    """Return whether the grey values come from blurred edges. Most pixels of a real class have equal neighbours."""
    if len(marked) <= 8 or not 127 < marked[-1] <= 255:
        return False
    inner = values[:-1, :-1]
    greys, level = (inner > 32) & (inner < marked[-1] - 32), (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    return bool(4 * (greys & level).sum() <= greys.sum())


def _hard_values(mask: MaskValues, how: _Reading) -> tuple[NDArray[Any], bool]:
    """Return the values, and whether they were thresholded because the mask has soft edges."""
    values = mask.values
    if mask.lossy or (not how.is_exact and _has_soft_edges(values, np.unique(values[values > 0]))):
        return (values > max(values.max() / 2, 32)) * np.uint8(255), True
    return values, False


def _unmapped(file: str, how: _Reading, ignored_values: list[int], no_data: bool) -> "BaseGeometry":
    """Return a mask's unmapped ground. It is read again, since all masks together decide which pixels count."""
    layers = read_layers(file, how.of_one_class)
    ignored = [np.isin(_hard_values(mask, how)[0], ignored_values) | (mask.no_data & no_data) for mask in layers]
    return traced(np.logical_or.reduce(ignored))


def _patch_outlines(marked: Bools, numbers: NDArray[Any]) -> list[bytes]:
    """Return the outline of each patch, given the patch number of each pixel."""
    import shapely

    from yaop.geometry.pixel_edges import pixel_polygons

    # Polygons that touch at a corner are parts of one patch.
    parts = pixel_polygons(marked)
    x, y = shapely.get_coordinates(shapely.get_point(shapely.get_exterior_ring(parts), 0)).astype(int).T
    order = np.argsort(owners := numbers[y, x] - 1, kind="stable")
    outlines = np.asarray(shapely.multipolygons(parts[order], indices=owners[order]))
    return list(shapely.to_wkb(np.where(np.bincount(owners) == 1, shapely.get_geometry(outlines, 0), outlines)))


def _patches_of(marked: Bools, most: int, file: str, how: _Reading) -> list[_Patch]:
    import cv2

    count, numbers, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8), connectivity=8)
    if count - 1 > most:
        raise InputError(
            f"{file} does not look like a mask: it has more than {MAX_PATCHES:,} patches. "
            "Check that it is not a photo, or remove its specks."
        )
    if how.outlines and np.count_nonzero(marked[1:] != marked[:-1]) > MAX_EDGES:
        raise InputError(f"{file} is too noisy to outline: it has over {MAX_EDGES:,} edges. Remove its specks.")
    outlines = _patch_outlines(marked, numbers) if how.outlines else [None] * (count - 1)
    return [
        _Patch((x, y, x + width, y + height), area, outline)
        for (x, y, width, height, area), outline in zip(stats[1:].tolist(), outlines, strict=True)
    ]


def _layer_patches(mask: MaskValues, file: str, how: _Reading) -> _Patches:
    values, soft = _hard_values(mask, how)
    marked = np.unique(values[values > 0])
    if len(marked) > MAX_VALUES or (marked != np.rint(marked)).any():
        raise InputError(
            f"{file} is not a mask, because it has decimal values or over {MAX_VALUES} different values. "
            "Give a raster with one whole number for each class."
        )
    by_value: dict[int, list[_Patch]] = {}
    for value in marked:
        by_value[int(value)] = _patches_of(values == value, MAX_PATCHES - sum(map(len, by_value.values())), file, how)
    has_background = bool(((values == 0) & ~mask.no_data).any())
    return _Patches(values.shape[1], values.shape[0], by_value, soft, has_background, bool(mask.no_data.any()))


def _patches(file: str, how: _Reading) -> _Patches:
    first, *others = (_layer_patches(mask, file, how) for mask in read_layers(file, how.of_one_class))
    for layer in others:
        for value, patches in layer.by_value.items():
            # A colour repeats its patch in several bands.
            new = sorted(set(patches).difference(*first.by_value.values()))
            first.by_value.setdefault(value, []).extend(new)
    return first


def _labelme_entry(tree: SourceTree, folder: str, file: str, mask: _Patches) -> SourceImage:
    """Return the entry for one of LabelMe's folders, named after the JSON file that the folder came from."""
    own = folder.rstrip("/") or tree.root.resolve().name
    name = image_name(own.removesuffix("_json") + ".png")
    tree.images.pop(folder + "label_viz.png", None)
    return SourceImage(file, folder + LABELME_IMAGE, mask.width_px, mask.height_px, name)


def _only_images(tree: SourceTree, mask_files: set[str], notes: ConversionNotes) -> None:
    """Remove the masks and the elevation rasters from the tree's images."""
    for path, file in list(tree.images.items()):
        if file in mask_files or _ELEVATION_FOLDER.search(path):
            notes.add("Images in a folder of elevation or slope, left out", file, file not in mask_files)
            del tree.images[path]


def _class_folders(paths: list[str], partners: MaskPartners, given: list[str] | None) -> dict[str, tuple[str, str]]:
    """Return the folder and the image of each mask, if the masks are sorted into a folder for each class."""
    found = {path: pair for path in paths if (pair := partners.class_of(path))}
    # Several names for a single folder must be the names of its values.
    return {} if len({folder for folder, _ in found.values()}) == 1 < len(given or ()) else found


def _add_mask(
    collector: LabelCollector, file: str, mask: _Patches, names: dict[int, str], how: _Reading, unknown: bool
) -> None:
    """Add a mask's boxes and unmapped ground to the last entry. `unknown` says whether no-data is unmapped ground."""
    entry, notes = collector.entries[-1], collector.notes
    if (entry.width_px, entry.height_px) != (mask.width_px, mask.height_px):
        raise InputError(f"{entry.place} and {file} are masks of one image, and differ in size. Export them again.")
    notes.add("Masks with soft edges, thresholded at half their brightest value", file, mask.thresholded)
    ignored_values = [value for value in mask.by_value if names[value] == UNMAPPED]
    if ignored_values or (mask.has_no_data and unknown):
        unmapped = _unmapped(file, how, ignored_values, unknown)
        entry.unmapped = unmapped if entry.unmapped is None else entry.unmapped.union(unmapped)
    if mask.has_no_data:
        outcome = "are unmapped ground" if unknown else "are the background, since no mask has a 0"
        notes.add(f"Masks whose no-data pixels {outcome}", file)
    for value, patches in mask.by_value.items():
        for corners, area, outline in () if value in ignored_values else patches:
            collector.add_box(names[value], corners, file, area=area, outline=outline)


def read_masks(
    tree: SourceTree,
    paths: list[str],
    notes: ConversionNotes,
    classes: list[str] | None = None,
    *,
    outlines: bool = True,
) -> LabelSet:
    """Read masks as labels with outlines. The value 0 is the background."""
    # Some sets ship every mask twice, once to train on and once to look at.
    legend = read_legend(tree)
    ranked = sorted(paths, key=lambda path: "mask" in path.lower())
    unique = {(path,) if legend else pairing_key(path): path for path in ranked}
    notes.add("Extra masks of an image that already has one, left out", tree.source, len(paths) - len(unique))
    _only_images(tree, {tree.files[path] for path in paths}, notes)
    partners = MaskPartners(tree.images)
    exported = {split_suffix(path)[0]: path for path in tree.images} if legend else {}
    in_folder = {} if legend else _class_folders(list(unique.values()), partners, classes)
    # The masks of one image must follow each other, since they fill one entry.
    chosen = sorted(unique.values(), key=lambda path: (in_folder[path][1] if path in in_folder else path, path))
    how = {path: _Reading(path in in_folder, legend is not None, outlines) for path in chosen}
    masks = for_each_file(lambda path: _patches(tree.files[path], how[path]), chosen, "Reading masks")
    by_labelme = labelme_folder(chosen[0], tree.files) is not None
    if by_labelme and len(classes or "") > 1:
        raise InputError(f"{tree.source}: {LABELME_NAMES} names the classes. Leave out --classes, or give one name.")
    values = {
        value for path, mask in zip(chosen, masks, strict=True) if path not in in_folder for value in mask.by_value
    }
    is_named = (values or legend) and (classes or not by_labelme)
    names = value_names(sorted(values), classes, tree, legend) if is_named else {}
    folders = sorted(
        {folder for folder, _ in in_folder.values()}, key=lambda name: (name.isdecimal() and len(name), name)
    )
    by_folder = folder_names(folders, classes, tree.source) if folders else {}
    notes.add("Folders of masks that were each read as one class (see --classes)", ", ".join(folders[:8]), len(folders))
    declared = dict.fromkeys([*by_folder.values(), *names.values()])
    collector = LabelCollector(notes, [name for name in declared if name != UNMAPPED])
    # If outlines were burnt into an empty raster, no pixel is 0, and no-data is really the background.
    no_data_is_unknown = any(mask.has_background for mask in masks) or not any(mask.by_value for mask in masks)
    for path, mask in zip(chosen, masks, strict=True):
        file, size, own_names = tree.files[path], (mask.width_px, mask.height_px), names
        if (folder := labelme_folder(path, tree.files)) is not None:
            collector.entries.append(_labelme_entry(tree, folder, file, mask))
            own_names = names if classes else labelme_names(tree, folder, max(mask.by_value, default=0))
        elif path in in_folder:
            folder, image = in_folder[path]
            own_names = dict.fromkeys(mask.by_value, by_folder[folder])
            if not collector.entries or collector.entries[-1].path != image:
                collector.entries.append(SourceImage(file, image, *size))
        elif twin := exported.get(split_suffix(path)[0].replace("masks/", "images/", 1)):
            collector.entries.append(SourceImage(file, twin, *size, file=tree.images[twin]))
        else:
            image, other = likely_images(path, partners)
            collector.entries.append(SourceImage(file, image, *size, other_path=other))
        _add_mask(collector, file, mask, own_names, how[path], no_data_is_unknown)
    masked = {entry.path for entry in collector.entries}
    for path, file in tree.images.items():
        if _NEGATIVE_FOLDER.search(path) and pairing_key(path) not in unique and path not in masked:
            notes.add("Images with no mask in a folder of negatives, taken to be empty", file)
            collector.entries.append(SourceImage(file, path))
    return replace(collector.finish(), scaled=True)
