"""Opening an orthophoto."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from yaop.errors import InputError
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import Colours
from yaop.formats.rasters.files import RasterFile
from yaop.formats.rasters.sources import files_of, open_source
from yaop.geometry.pyramid import Source
from yaop.progress import log

SYNTHETIC_TAG = "YAOP_SYNTHETIC"
"""A raster that has this metadata item is generated, and so is every view of it."""
_TILE_ZOOM = 20
CLIPPED_PERCENT = 0.5


@dataclass(frozen=True, eq=False)
class Imagery:
    """Colours on the ground, with what their files say of them."""

    source: Source
    name: str
    synthetic: bool
    credit: str | None


def _numbers(given: str | Sequence[float] | None, option: str, example: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, given.replace(",", " ").split() if isinstance(given, str) else given or ()))
    except ValueError:
        raise InputError(f'{option} takes numbers such as {example}, not "{given}".') from None


def colours_of(bands: str | Sequence[int] | None, stretch: str | Sequence[float] | None) -> Colours:
    """How to read a raster's colours, from `--bands` and `--stretch`."""
    indexes, ends = _numbers(bands, "--bands", "3,2,1"), _numbers(stretch, "--stretch", "0,3000")
    if len(indexes) not in (0, 1, 3) or not all(index.is_integer() and index >= 1 for index in indexes):
        raise InputError("--bands takes the bands for red, green and blue, counted from 1, as in 3,2,1; or one band.")
    if ends and not (len(ends) == 2 and ends[0] < ends[1] and all(map(isfinite, ends))):
        raise InputError("--stretch takes the values for black and for white, the lower first, as in 0,3000.")
    return Colours(tuple(map(int, indexes)) or None, (ends[0], ends[1]) if ends else None)


def _stretch_of(files: list[RasterFile], colours: Colours) -> tuple[float, float] | None:
    """One stretch for every band and view, so that the same ground always has the same colour."""
    sampled = []
    for file in files[:: len(files) // 8 + 1]:
        with file.opened() as reader:
            if reader.dtypes[0] == "uint8":
                continue
            for window in file.samples:
                values, known = colours.values(reader, window, (window.height, window.width))
                sampled.append(values[:, known][:, ::7].ravel())
    if not sampled:
        return None
    values = np.concatenate(sampled)
    low, high = np.percentile(values, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT]) if len(values) else (0, 0)
    if low == high:
        raise InputError(
            f"{files[0].name} is not 8-bit, and a sample of it shows no contrast. Give --stretch LOW,HIGH."
        )
    log.info(f"The imagery is not 8-bit: {low:g} is drawn as black and {high:g} as white. --stretch changes that.")
    return float(low), float(high)


def open_imagery(
    location: str | os.PathLike[str],
    *,
    bands: str | Sequence[int] | None = None,
    stretch: str | Sequence[float] | None = None,
) -> Imagery:
    """A raster, a folder of them, a URL or a template of map tiles, as 8-bit colour."""
    colours = colours_of(bands, stretch)
    source = open_source(os.fspath(location), colours, _TILE_ZOOM)
    files = files_of(source)
    if not colours.stretch:
        colours = replace(colours, stretch=_stretch_of(files, colours))
        for file in files:
            file.bands = colours
    credits = sorted({credit for file in files if (credit := file.tags.get("TIFFTAG_COPYRIGHT"))})
    synthetic = any(SYNTHETIC_TAG in file.tags for file in files)
    return Imagery(source, remote.shown(os.fspath(location)), synthetic, "; ".join(credits) or None)
