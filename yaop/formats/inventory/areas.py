"""Reading an area that is given as a name, as four bounds, as a file of outlines, or as a raster."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError, counted
from yaop.formats.degrees import Axis, parse_degrees
from yaop.formats.inventory.features import WGS84, Feature, Layer
from yaop.formats.inventory.reprojection import is_gcj02, to_wgs84
from yaop.formats.inventory.shapes import outline_of
from yaop.formats.sheets import heading_key
from yaop.geometry.gcj02 import from_gcj02
from yaop.progress import log

AreaRef = str | os.PathLike[str] | Sequence[float]

NAMED_AREAS = {
    "yanan": "107°39′27″E, 36°21′15″N, 109°25′14″E, 37°23′42″N",
    "jingbian": "108°17′40″E, 36°57′42″N, 109°20′18″E, 38°02′02″N",
}
"""The bounds that the OMV-HDL paper gives for its training area and its survey area."""

_AXES: tuple[Axis, ...] = ("lon", "lat", "lon", "lat")


def _box(text: str, crs: str | None) -> BaseGeometry:
    place = f'--area "{text}"'
    parts = re.split(r"[,;，]", text.strip("[]() "))
    if len(parts) != 4:
        raise InputError(f"{place} is not a file, a named area ({', '.join(NAMED_AREAS)}) or the bounds W,S,E,N.")
    try:
        west, south, east, north = map(parse_degrees, parts, _AXES)
    except ValueError as error:
        raise InputError(f"{place}: {error}. The order is west, south, east, north.") from None
    if west >= east or south >= north:
        raise InputError(f"{place}: west must be less than east, and south less than north. The order is W,S,E,N.")
    bounds = Feature(place, shapely.box(west, south, east, north))
    to_wgs84(Layer("bounds", place, WGS84, [bounds], crs_assumed=True), crs)
    assert bounds.geometry is not None
    return bounds.geometry


def _is_raster(text: str) -> bool:
    """Return whether a name is that of a raster. A folder is one if it has rasters and no file of outlines."""
    if "://" not in text and not os.path.exists(text):  # noqa: PTH110
        return False
    from yaop.formats.inventory.inventory_files import members_of
    from yaop.formats.rasters.raster_sources import is_raster_name

    if "://" not in text and (folder := Path(text)).is_dir():
        return any(map(is_raster_name, folder.rglob("*"))) and not members_of(folder)
    return "://" in text or is_raster_name(Path(text))


def read_area(
    area: AreaRef,
    *,
    crs: str | None = None,
    layer: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
    position: str | None = None,
) -> BaseGeometry:
    """Return the area as a polygon or multipolygon in WGS 84. The options are those of `read_sites`.

    The area of a raster is the ground on which it has data.
    """
    text = os.fspath(area) if isinstance(area, str | os.PathLike) else ",".join(map(str, area))
    # os.path is used because Path treats empty text as the working folder, and fails on very long text.
    if not os.path.isfile(text) and heading_key(text) in NAMED_AREAS:  # noqa: PTH113
        return _box(NAMED_AREAS[heading_key(text)], None)
    if _is_raster(text):
        from yaop.formats.rasters.data_extent import extent_of

        if any((crs, layer, where, encoding, position)):
            raise InputError(
                "the area is a raster, which has its own CRS and no features, so --crs, --layer, --where, --encoding "
                "and --position have no effect on it. Leave them out."
            )
        return extent_of(text)
    if not os.path.exists(text):  # noqa: PTH110
        return _box(text, crs)
    from yaop.formats.inventory.inventory_files import read_features

    features = read_features(Path(text), crs=crs, layer=layer, where=where, encoding=encoding, position=position)
    outlines = [outline for feature in features if feature.geometry and (outline := outline_of(feature.geometry))]
    if not outlines:
        raise InputError(f"{text} contains no outline, only points or open lines. To plan views of those, use --sites.")
    if left_out := len(features) - len(outlines):
        log.warning(f"{text}: left out {counted(left_out, 'feature')}, since points and open lines enclose no area.")
    return shapely.union_all(outlines)


def read_mapped(area: AreaRef, inventory_crs: str | None) -> BaseGeometry:
    """Read the area in which an inventory is complete. `inventory_crs` is the CRS that the user gave for the inventory.

    The area is read in its own CRS. The inventory's is used only if the area has no usable CRS, or if it
    is on the same datum and lacks the datum shift.
    """
    from yaop.geometry.datums import UnknownShiftError

    try:
        ground = read_area(area)
    except UnknownShiftError as error:
        if error.definition and set(error.definition.split()) < set((inventory_crs or "").split()):
            return read_area(area, crs=inventory_crs)
        raise
    except InputError:
        if inventory_crs is None or _is_raster(str(area)):
            raise
        return read_area(area, crs=inventory_crs)
    if not is_gcj02(inventory_crs):
        return ground
    # No file says whether the area was drawn on the same shifted basemap, and a wrong guess would turn unmapped
    # landslides into background.
    unshifted = shapely.transform(ground, lambda xy: np.column_stack(from_gcj02(xy[:, 0], xy[:, 1])))
    if not (certain := shapely.intersection(ground, unshifted)).area:
        raise InputError(
            f"The mapped area {area} is smaller than the GCJ-02 shift, and may or may not be shifted like the "
            "inventory. Convert both to WGS 84, and give no CRS."
        )
    log.info("The mapped area may be in GCJ-02 or in WGS 84, so only the ground that is inside it either way counts.")
    return certain
