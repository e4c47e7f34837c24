"""Turning a raster's bands into heights or colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling

from yaop.arrays import Mask
from yaop.errors import InputError
from yaop.formats.rasters.gdal import Reader
from yaop.geometry.pyramid import Block

ENCODINGS = {"terrarium": (1 / 256, -32768.0), "terrain-rgb": (0.1, -10000.0)}
"""The scale and offset that make metres of 65536 R + 256 G + B."""
_PLAUSIBLE_M = (-9998.0, 9000.0)
"""Beyond these lie only the marks for no data, such as -9999 and -32768, which files often fail to declare."""
_FOOT_M = 0.3048


class Bands(Protocol):
    """One way to read a raster. Its repr is part of the key of the disk cache."""

    @property
    def resamplable(self) -> bool:
        """Whether an average of the stored numbers means anything, so that overviews can be used."""

    def check(self, reader: Reader, name: str) -> None:
        """Stop unless the raster can be read this way."""

    def decode(self, reader: Reader, window: Any, shape: tuple[int, int]) -> Block:
        """A window of the raster, as so many rows and columns."""


def _read(reader: Reader, indexes: Sequence[int], window: Any, shape: tuple[int, int]) -> tuple[Block, Mask]:
    """Bands, and where any of them has data."""
    options = {"window": window, "resampling": Resampling.bilinear}
    values = reader.read(list(indexes), out_shape=(len(indexes), *shape), **options)
    flags = reader.mask_flag_enums[indexes[0] - 1]
    if MaskFlags.nodata in flags:
        known = (values != np.array(reader.nodatavals[indexes[0] - 1]).astype(values.dtype)).any(axis=0)
    elif MaskFlags.per_dataset in flags:
        known = reader.read_masks(indexes[0], out_shape=shape, **options) > 127
    elif ColorInterp.alpha in reader.colorinterp:
        # GDAL makes a mask of the alpha band only where it is the second or the fourth.
        known = reader.read(reader.colorinterp.index(ColorInterp.alpha) + 1, out_shape=shape, **options) > 0
    else:
        known = np.ones(shape, bool)
    return values, known & np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else known


def _rgb(reader: Reader, indexes: Sequence[int], window: Any, shape: tuple[int, int]) -> tuple[Block, Mask]:
    if reader.colorinterp[0] != ColorInterp.palette:
        return _read(reader, indexes, window, shape)
    entries = reader.colormap(1)
    palette = np.zeros((np.iinfo(reader.dtypes[0]).max + 1, 4), np.uint8)
    palette[list(entries)] = list(entries.values())
    rgba = palette[reader.read(1, window=window, out_shape=shape)]
    return np.moveaxis(rgba[..., :3], -1, 0), rgba[..., 3] > 127


def _metres_per_unit(reader: Reader) -> float:
    if unit := (reader.units[0] or "").lower():
        return _FOOT_M if any(word in unit for word in ("ft", "foot", "feet")) else 1.0
    axes = CRS(reader.crs).axis_info if reader.crs and "VERT" in reader.crs.wkt else []
    return next((axis.unit_conversion_factor for axis in axes if axis.direction == "up"), 1.0)


@dataclass(frozen=True)
class Heights:
    """Metres, from one band or from an encoding in three."""

    encoding: str | None = None

    @property
    def resamplable(self) -> bool:
        return self.encoding is None

    def check(self, reader: Reader, name: str) -> None:
        coloured = reader.dtypes[0] == "uint8" and (reader.count >= 3 or reader.colorinterp[0] == ColorInterp.palette)
        if coloured and not self.encoding:
            raise InputError(
                f"{name} holds colours, not heights. If they encode heights, put terrarium: or terrain-rgb: before "
                "its name; otherwise check that --imagery and --dem are not swapped."
            )
        if self.encoding and not coloured:
            raise InputError(f"{name} is not in 8-bit colour, so it is not {self.encoding}. Name it with no prefix.")

    def decode(self, reader: Reader, window: Any, shape: tuple[int, int]) -> Block:
        if self.encoding:
            values, known = _rgb(reader, (1, 2, 3), window, shape)
            scale, offset = ENCODINGS[self.encoding]
            heights = (values[0] * 65536.0 + values[1] * 256.0 + values[2]) * scale + offset
        else:
            values, known = _read(reader, (1,), window, shape)
            unit = _metres_per_unit(reader)
            heights = values[0] * (reader.scales[0] * unit) + reader.offsets[0] * unit
        known &= (heights > _PLAUSIBLE_M[0]) & (heights < _PLAUSIBLE_M[1])
        return np.where(known, heights, np.nan).astype(np.float32, copy=False)


@dataclass(frozen=True)
class Colours:
    """RGBA, from any three bands or one."""

    indexes: tuple[int, ...] | None = None
    """None takes the bands that are marked red, green and blue, else the first three, else the first."""
    stretch: tuple[float, float] | None = None
    """The values that become black and white."""
    resamplable = True

    def _indexes(self, reader: Reader) -> Sequence[int]:
        marks, wanted = reader.colorinterp, (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        if not self.indexes and all(mark in marks for mark in wanted):
            return [marks.index(mark) + 1 for mark in wanted]
        return self.indexes or ((1, 2, 3) if reader.count >= 3 else (1,))

    def check(self, reader: Reader, name: str) -> None:
        if max(self._indexes(reader)) > reader.count:
            raise InputError(
                f"{name} has {reader.count} bands, so --bands cannot take band {max(self._indexes(reader))}."
            )
        if "complex" in reader.dtypes[0]:
            raise InputError(f"{name} holds complex numbers, not a picture.")

    def values(self, reader: Reader, window: Any, shape: tuple[int, int]) -> tuple[Block, Mask]:
        """The chosen bands as they are stored, and where there is data. Pure black is the usual collar, and is not."""
        values, known = _rgb(reader, self._indexes(reader), window, shape)
        return values, known & values.any(axis=0) if MaskFlags.all_valid in reader.mask_flag_enums[0] else known

    def decode(self, reader: Reader, window: Any, shape: tuple[int, int]) -> Block:
        values, known = self.values(reader, window, shape)
        if self.stretch or values.dtype != np.uint8:
            low, high = self.stretch or (0, 255)
            values = np.rint(np.clip((np.where(known, values, low) - low) * (255 / (high - low)), 0, 255))
        rgba = np.empty((*shape, 4), np.uint8)
        for channel in range(3):
            rgba[..., channel] = values[channel % len(values)]
        rgba[..., 3] = 255
        rgba.view(np.uint32)[..., 0] *= known
        return rgba
