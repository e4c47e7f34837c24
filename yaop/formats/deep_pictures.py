"""TIFF and PNG files with more than 8 bits or with other bands than a photo's, read by GDAL as imagery is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import MemoryFile
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError

from yaop.arrays import Pixels
from yaop.errors import InputError
from yaop.formats.pictures import require_pixels_within_limit
from yaop.formats.rasters.bands import Colours
from yaop.formats.rasters.gdal import Reader, reading
from yaop.formats.rasters.imagery import CLIPPED_PERCENT
from yaop.formats.text import require_size


@contextmanager
def _opened(data: bytes, place: object) -> Iterator[Reader]:
    with reading(str(place)), MemoryFile(data) as file:
        try:
            with file.open(driver="PNG" if data[1:4] == b"PNG" else "GTiff") as reader:
                require_pixels_within_limit(reader.width, reader.height, place)
                if "complex" in reader.dtypes[0]:
                    raise InputError(f"{place} holds complex numbers, not a picture.")
                depth = reader.count * np.dtype(reader.dtypes[0]).itemsize
                require_size(reader.width * reader.height * depth, f"{place}, once unpacked,")
                yield reader
        except (RasterioError, UnicodeDecodeError):
            raise InputError(f"{place} is a damaged image.") from None


def deep_size(data: bytes, place: object) -> tuple[int, int]:
    """The width and the height."""
    with _opened(data, place) as reader:
        return reader.width, reader.height


def deep_values(data: bytes, place: object) -> NDArray[Any]:
    """The stored numbers, as rows, columns and bands."""
    with _opened(data, place) as reader:
        return np.asarray(reader.read()).transpose(1, 2, 0)


def _stretch(values: NDArray[Any]) -> tuple[float, float]:
    # GIS programs often save an 8-bit picture in a deeper type.
    if values.size == 0 or (values.min() >= 0 and values.max() <= 255 and (values == np.rint(values)).all()):
        return 0, 255
    low, high = np.percentile(values, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT]).tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()) + 1)


def deep_pixels(data: bytes, place: object, colours: Colours | None = None) -> Pixels:
    """8-bit RGB, black where there is no data. Unless `colours` has a stretch, the picture's own values set one."""
    colours = colours or Colours()
    with _opened(data, place) as reader:
        count = sum(mark != ColorInterp.alpha for mark in reader.colorinterp)
        if not (colours.indexes or count in (1, 3) or ColorInterp.blue in reader.colorinterp):
            raise InputError(
                f"{place} has {reader.count} bands, and does not say which are red, green and blue.\n"
                "Name them with `yaop dataset import --bands`, as in 4,3,2 for Sentinel-2's full stack."
            )
        colours.check(reader, str(place))
        if colours.stretch is None:
            values, known = colours.values(reader, None, reader.shape)
            colours = replace(colours, stretch=_stretch(values[:, known]))
        return np.ascontiguousarray(colours.decode(reader, None, reader.shape)[..., :3])
