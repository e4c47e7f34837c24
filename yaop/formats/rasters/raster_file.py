"""Reading one georeferenced raster with GDAL, from disk or from a URL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from math import log2
from pathlib import Path

import numpy as np
import rasterio
from cachetools import LRUCache
from pyproj import CRS
from rasterio.windows import Window

from yaop import atomic
from yaop.arrays import Bools
from yaop.errors import InputError
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import Bands, Layout
from yaop.formats.rasters.collars import clear_collar, find_collar
from yaop.formats.rasters.gdal import Reader, RemoteReadError, reading, retried
from yaop.formats.rasters.placement import Placement, placement_of
from yaop.geometry.grid import Grid
from yaop.geometry.pyramid import SIDE, Block, empty_like, has_data

_WHITE = 0xFFFFFFFF
"""An opaque white RGBA pixel, read as one integer."""
_READS_PER_HANDLE = 32
"""A local tiled GeoTIFF is opened again after this many reads. That frees GDAL's copies of tiles that we cache."""

_idle: LRUCache["RasterFile", list[Reader]] = LRUCache(24)
"""Open handles that no thread is using. Only recently read files keep theirs, since a folder may hold thousands."""
_idle_lock = threading.Lock()


@contextmanager
def closing_rasters() -> Iterator[None]:
    """Close the idle raster files when the block ends, because Windows cannot move or delete an open file."""
    try:
        yield
    finally:
        with _idle_lock:
            _idle.clear()


def sample_windows(width_px: int, height_px: int) -> list[Window]:
    """Return up to 5 by 5 windows, each of one block, spread evenly over a raster."""
    cols, rows = (sorted({(2 * part + 1) * size // (10 * SIDE) for part in range(5)}) for size in (width_px, height_px))
    return [
        Window(col * SIDE, row * SIDE, min(SIDE, width_px - col * SIDE), min(SIDE, height_px - row * SIDE))
        for row in rows
        for col in cols
    ]


class RasterFile:
    """A raster that is read block by block, from its overviews if it has them."""

    @retried
    def __init__(self, location: str, bands: Bands, name: str | None = None) -> None:
        self.location, self.bands, self.name = location, bands, name or remote.shown(location)
        self.remote = remote.is_url(location)
        self._revision = remote.revision(location) if self.remote else None
        self._reads, self._tiled = count(1), False
        with self.opened() as reader:
            if not reader.count:
                parts = ", ".join(reader.subdatasets[:5]) or "none"
                raise InputError(f"{self.name} has no bands of its own. Name one of its parts: {parts}.")
            placement = self._placement(reader)
            bands.check(reader, self.name)
            self.grid = Grid(CRS(placement.crs), placement.transform, reader.width, reader.height, self.name)
            self.layout, self.samples = Layout.of(reader), sample_windows(reader.width, reader.height)
            bands_held = "one band" if reader.count < 3 else "several bands"
            self.depth = "8-bit values" if reader.dtypes[0] == "uint8" else f"{bands_held} of more than 8 bits"
            self.tags: dict[str, str] = reader.tags()
            self._overviews = {round(log2(factor)) for factor in reader.overviews(1)} if bands.resamplable else set()
            self.files: list[str] = reader.files + [str(placement.prj)] * bool(placement.prj)
            """The raster's own file, and all others that it is read with."""
            self.self_contained = reader.driver == "GTiff" and len(self.files) == 1 and Path(location).is_file()
            self._tiled = reader.driver == "GTiff" and not self.remote and max(reader.block_shapes[0]) <= 2 * SIDE

    def _placement(self, reader: Reader) -> Placement:
        placement = placement_of(reader)
        if placement and placement.crs:
            return placement
        if placement is None and (reader.gcps[0] or reader.rpcs):
            fault, way_out = "is not rectified", "Warp it onto a map grid first: gdalwarp FILE rectified.tif"
        elif placement is None:
            fault, way_out = "is not georeferenced", "Give a GeoTIFF, or put its world file and its .prj beside it."
        else:
            fault = "has no CRS that places it on the Earth"
            way_out = "Put its .prj beside it, or set one: rio edit-info --crs EPSG:CODE FILE"
        if self.remote:
            # A header that was cut short looks like this too, so the caller tries again.
            raise RemoteReadError(f"{self.name} {fault}. Files beside a URL are not read, so download it. {way_out}")
        raise InputError(f"{self.name} {fault}. {way_out}")

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        """Yield an open rasterio dataset that no other thread is using."""
        with reading(self.name, remote=self.remote):
            with _idle_lock:
                reader = _idle[self].pop() if _idle.get(self) else None
            if reader is None:
                reader = rasterio.open("/vsicurl/" + self.location if self.remote else self.location)
            try:
                yield reader
            except BaseException:
                reader.close()
                raise
            if self._tiled and next(self._reads) % _READS_PER_HANDLE == 0:
                reader.close()
                return
            with _idle_lock:
                _idle.setdefault(self, []).append(reader)

    @cached_property
    def _collar(self) -> Bools | None:
        with self.opened() as reader:
            return find_collar(reader)

    def has_level(self, level: int) -> bool:
        return level in self._overviews

    def read(self, level: int, col: int, row: int) -> Block | None:
        if not self.remote:
            return self._read(level, col, row)
        path = remote.cache_path(self.location, self._revision, self.bands, level, col, row)
        if path.exists():
            with np.load(path) as stored:
                return stored.get("block")  # type: ignore[no-any-return]
        block = self._read(level, col, row)
        with atomic.replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **({} if block is None else {"block": block}))
        return block

    @retried
    def _read(self, level: int, col: int, row: int) -> Block | None:
        rows = min(SIDE, (self.grid.height >> level) - row * SIDE)
        cols = min(SIDE, (self.grid.width >> level) - col * SIDE)
        if rows <= 0 or cols <= 0:
            return None
        with self.opened() as reader:
            window = Window(col * SIDE << level, row * SIDE << level, cols << level, rows << level)
            part = self.bands.decode(reader, window, (rows, cols))
            if part.ndim == 3 and (part.view(np.uint32) == _WHITE).any() and self._collar is not None:
                clear_collar(part, self._collar, reader, window)
        if not has_data(part).any():
            return None
        if (rows, cols) == (SIDE, SIDE):
            return part
        block = empty_like(part)
        block[:rows, :cols] = part
        return block
