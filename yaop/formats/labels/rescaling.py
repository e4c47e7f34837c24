"""Bringing boxes and outlines into the pixels of the upright image, whatever size their label files declare."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.errors import InputError
from yaop.formats.labels.drawn_shapes import mended
from yaop.formats.labels.labelset import ConversionNotes, LabelSet, SourceImage
from yaop.records.outline_column import Outlines

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

Coordinates = Literal["image", "declared"]
"""Which size the boxes were drawn at, when an image's true size differs from the size that its labels declare."""

_SLACK_PX = 2
"""Sizes and boxes may be off by this much through rounding alone."""
_YOLO_PRECISION = 1e-6
"""YOLO files usually give fractions of the image's size to six decimals."""


def upright_size(entry: SourceImage) -> tuple[int, int]:
    """Return the image's true width and height if it has been read, and otherwise the declared ones."""
    return (entry.picture.width_px, entry.picture.height_px) if entry.picture else (entry.width_px, entry.height_px)


def _turned_upright(orientation: int, size_px: tuple[int, int], xyxy: Floats) -> Floats:
    """Rotate boxes that were drawn on the unrotated image by its EXIF orientation. The size is the upright one."""
    width_px, height_px = size_px
    x1, y1, x2, y2 = xyxy.T if orientation < 5 else xyxy.T[[1, 0, 3, 2]]
    if orientation in (2, 3, 6, 7):
        x1, x2 = width_px - x2, width_px - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = height_px - y2, height_px - y1
    return np.column_stack([x1, y1, x2, y2])


def _drawn_before_rotation(entries: list[SourceImage]) -> set[int]:
    """Return the positions of the entries whose labels ignore their image's EXIF orientation.

    For a quarter turn, the declared width and height show this. For a half turn or a square image they do not, so it
    is treated like the source's other images, which were labelled in the same tool.
    """
    before, after, unclear = set[int](), set[int](), set[int]()
    for index, entry in enumerate(entries):
        if entry.picture and entry.picture.orientation > 1:
            declared, true = (entry.width_px, entry.height_px), upright_size(entry)
            if declared == true:
                (unclear if entry.picture.orientation < 5 or true[0] == true[1] else after).add(index)
            elif declared == true[::-1] and entry.picture.orientation >= 5:
                before.add(index)
    return before | unclear if before and not after else before


def _upright_outline(outline_px: "BaseGeometry", entry: SourceImage, orientation: int) -> "BaseGeometry":
    """Rotate or scale an outline, which is always given at the entry's declared size."""
    import shapely

    declared, true = (entry.width_px, entry.height_px), upright_size(entry)
    if orientation > 1:
        return shapely.transform(outline_px, lambda xy: _turned_upright(orientation, true, np.tile(xy, 2))[:, :2])
    return outline_px if 0 in declared else shapely.transform(outline_px, lambda xy: xy * np.divide(true, declared))


def _move(found: LabelSet, rows: Ints, moved: Callable[[Floats], Floats]) -> None:
    """Move some boxes, and their outlines with them. `moved` maps rows of x1, y1, x2, y2 to new ones."""
    found.boxes.xyxy[rows] = moved(found.boxes.xyxy[rows])
    if (outlines := found.boxes.outline) is not None:
        import shapely

        rows = rows[outlines.present[rows]]
        shapes = shapely.transform(outlines[rows].shapes, lambda xy: moved(np.tile(xy, 2))[:, :2])
        outlines.stored[rows] = shapely.to_wkb(shapes)


def _in_pixels(size_px: Floats, fractions: Floats) -> Floats:
    pixels = fractions * size_px
    # A rounded fraction misses the whole pixel that it was made from, so round back to that pixel.
    return np.where(np.abs(pixels - np.rint(pixels)) <= _YOLO_PRECISION * size_px, np.rint(pixels), pixels)


def _outlines_from_fractions(found: LabelSet, sizes: Floats, notes: ConversionNotes) -> None:
    """Scale the outlines, and only then mend them, because points that should meet may not do so as fractions."""
    import shapely

    shapes = found.boxes.shapes.copy()
    for row in np.flatnonzero(found.boxes.has_outline):
        image, given, shapes[row] = found.boxes.image_id[row], shapes[row], None
        if found.entries[image].picture:
            in_pixels = shapely.transform(given, partial(_in_pixels, sizes[image]))
            shapes[row] = mended(in_pixels, found.entries[image].place, notes)
    found.boxes = replace(found.boxes, area=shapely.area(shapes), outline=Outlines.of_shapes(shapes))


def _from_fractions(found: LabelSet, sizes: Floats, notes: ConversionNotes) -> None:
    unsized = [entry for entry in found.entries if entry.picture is None]
    if len(unsized) == len(found.entries) and unsized:
        raise InputError(
            f"{unsized[0].place}: its image was not found, and YOLO's fractions need the image's size. "
            "Give the images' folder with --images."
        )
    found.boxes.xyxy[:] = _in_pixels(np.tile(sizes[found.boxes.image_id], 2), found.boxes.xyxy)
    if found.boxes.outline is not None:
        _outlines_from_fractions(found, sizes, notes)
    for entry in unsized:
        notes.add("Label files with no image, left out", entry.place)


def _size_that_fits(xyxy: Floats, declared: tuple[int, int], true: tuple[int, int]) -> Coordinates | None:
    """Return the size that the boxes fit in, or None if they fit in both or in neither."""
    if np.abs(np.subtract(declared, true)).max() <= _SLACK_PX:
        return "image"
    reach = xyxy[:, 2:].max(axis=0) - _SLACK_PX
    fits_declared, fits_image = (reach <= declared).all(), (reach <= true).all()
    return None if fits_declared == fits_image else "image" if fits_image else "declared"


def fit_to_images(found: LabelSet, coordinates: Coordinates | None, notes: ConversionNotes) -> None:
    """Rotate and scale the boxes, outlines and unmapped regions to fit their images, in place."""
    if found.relative:
        _from_fractions(found, np.array(list(map(upright_size, found.entries)), float).reshape(-1, 2), notes)
        return
    order = np.argsort(found.boxes.image_id, kind="stable")
    starts = np.searchsorted(found.boxes.image_id[order], np.arange(len(found.entries) + 1))
    xyxy = found.boxes.xyxy
    groups: dict[tuple[tuple[int, int], tuple[int, int]], list[int]] = {}
    unturned = _drawn_before_rotation(found.entries)
    for index, entry in enumerate(found.entries):
        if entry.picture is None:
            continue
        declared, true = (entry.width_px, entry.height_px), upright_size(entry)
        if index in unturned:
            rows = order[starts[index] : starts[index + 1]]
            _move(found, rows, partial(_turned_upright, entry.picture.orientation, true))
            notes.add("Images labelled before their EXIF rotation, whose boxes were turned upright", entry.place)
        elif declared != true and 0 not in declared:
            groups.setdefault((declared, true), []).append(index)
        if entry.unmapped is not None:
            entry.unmapped = _upright_outline(
                entry.unmapped, entry, entry.picture.orientation if index in unturned else 1
            )
    members = {
        sizes: np.concatenate([order[starts[index] : starts[index + 1]] for index in indices])
        for sizes, indices in groups.items()
    }
    verdicts = {sizes: _size_that_fits(xyxy[rows], *sizes) for sizes, rows in members.items() if len(rows)}
    clear_verdicts = set(verdicts.values()) - {None}
    for (declared, true), verdict in verdicts.items():
        first = found.entries[groups[declared, true][0]].place
        sizes = "declares {}×{}, and the image is {}×{}".format(*declared, *true)
        verdict = "declared" if found.scaled else coordinates or verdict
        verdict = verdict or (next(iter(clear_verdicts)) if len(clear_verdicts) == 1 else None)
        if verdict is None:
            raise InputError(
                f"{first} {sizes}. The boxes do not show which size they were drawn at.\n"
                "Import with --coordinates image to keep them unchanged, or --coordinates declared to scale them."
            )
        if verdict == "declared":
            scale = np.divide(true, declared)
            _move(found, members[declared, true], partial(np.multiply, np.tile(scale, 2)))
            found.boxes.area[members[declared, true]] *= scale.prod()
        outcome = "scaled to the image" if verdict == "declared" else "in the image's own pixels, and were kept"
        finding = f"Images whose declared size is wrong; the boxes were {outcome}"
        notes.add(finding, f"{first} {sizes}", len(groups[declared, true]))
