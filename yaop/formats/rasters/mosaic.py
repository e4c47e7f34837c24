"""Reading many rasters as one: a folder of files, or the tiles of the Copernicus DEM."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product, starmap
from math import ceil, floor, log2
from threading import Condition

import numpy as np
from affine import Affine
from cachetools import cached
from pyproj import CRS

from yaop.arrays import Floats
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import Heights
from yaop.formats.rasters.raster_file import RasterFile
from yaop.geometry.grid import Grid
from yaop.geometry.pyramid import SIDE, Block, Pyramid, has_data
from yaop.progress import log

COPERNICUS_URL = "https://copernicus-dem-30m.s3.amazonaws.com/{tile}/{tile}.tif"
COPERNICUS_GAPS = (
    "The public Copernicus DEM has no tiles at sea, and leaves out a few countries. If this place is on land, give "
    "another elevation model with --dem, such as the Copernicus GLO-90 or SRTM."
)

_KNOWN_TILE = 79, 30
"""The south-west corner of a Copernicus tile that exists, which shows whether the server is open."""
_NODES = 17
"""Reprojection is exact on a grid of this many nodes along each side of a block, and interpolated between them."""
_SPREAD = np.stack([np.interp(np.arange(SIDE), np.linspace(0, SIDE - 1, _NODES), one) for one in np.eye(_NODES)], 1)
"""The matrix that interpolates linearly from the nodes to every cell along one side of a block."""


def _to_part(whole: Grid, part: Grid, cols: Floats, rows: Floats) -> tuple[Floats, Floats]:
    if whole.crs is part.crs or whole.crs == part.crs:
        return ~part.transform @ whole.transform @ (cols, rows)  # type: ignore[no-any-return]
    return part.to_cells(*whole.to_degrees(cols, rows))


def _resampled(part: Pyramid, cols: Floats, rows: Floats) -> Block | None:
    """Resample one file into a block. `cols` and `rows` are the positions of the block's nodes in that file."""
    import cv2

    grid = part.source.grid
    step = np.hypot(cols[0, -1] - cols[0, 0], rows[0, -1] - rows[0, 0]) / (SIDE - 1)
    level = max(0, floor(log2(step) + 0.01))
    cols, rows = _SPREAD @ cols @ _SPREAD.T, _SPREAD @ rows @ _SPREAD.T
    inside = (cols >= -1e-6) & (cols <= grid.width + 1e-6) & (rows >= -1e-6) & (rows <= grid.height + 1e-6)
    if not inside.any():
        return None
    # The outer half of an edge cell takes that cell's value, so that tiles meet with no gap.
    x = np.clip(cols / 2**level - 0.5, 0, max((grid.width >> level) - 1, 0))
    y = np.clip(rows / 2**level - 0.5, 0, max((grid.height >> level) - 1, 0))
    left, top = floor(x[inside].min()), floor(y[inside].min())
    window = part.window(level, left, top, ceil(max(x[inside].max() - left, y[inside].max() - top)) + 1)
    if window is None:
        return None
    x32, y32 = np.where(inside, x - left, -9).astype(np.float32), (y - top).astype(np.float32)
    if window.ndim == 3:
        return cv2.remap(window, x32, y32, cv2.INTER_LINEAR)
    known = has_data(window)
    share = cv2.remap(known.astype(np.float32), x32, y32, cv2.INTER_LINEAR)
    total = cv2.remap(np.where(known, window, 0), x32, y32, cv2.INTER_LINEAR)
    return np.asarray(total / np.where(share >= 0.5, share, np.nan))


class Mosaic(ABC):
    """Several files (parts) resampled onto one grid. Where they overlap, the first one that has data is used."""

    grid: Grid
    remote = False

    def __init__(self) -> None:
        self._pyramid = lru_cache(8)(lambda part: Pyramid(part, capacity=16))

    @abstractmethod
    def _parts_at(self, left: float, top: float, right: float, bottom: float) -> Iterable[RasterFile]:
        """Return the parts that may overlap this rectangle of the mosaic's cells."""

    def has_level(self, level: int) -> bool:
        return False

    def read(self, level: int, col: int, row: int) -> Block | None:
        nodes = np.linspace(0.5, SIDE - 0.5, _NODES)
        cols, rows = np.meshgrid((col * SIDE + nodes) * 2**level, (row * SIDE + nodes) * 2**level)
        block = None
        for part in self._parts_at(cols[0, 0], rows[0, 0], cols[-1, -1], rows[-1, -1]):
            more = _resampled(self._pyramid(part), *_to_part(self.grid, part.grid, cols, rows))
            if block is None:
                block = more
            elif more is not None:
                better = np.isnan(block) if block.ndim == 2 else block[..., 3] < more[..., 3]
                block[better] = more[better]
        return block


class Folder(Mosaic):
    """A mosaic of files that may differ in resolution and CRS. It uses the grid of the finest one."""

    def __init__(self, parts: Sequence[RasterFile]) -> None:
        super().__init__()
        first = parts[0].grid

        def outline(part: Grid, on: Grid) -> Floats:
            edges = np.meshgrid(np.linspace(0, part.width, 5), np.linspace(0, part.height, 5))
            cols, rows = _to_part(part, on, *edges)
            return np.array([cols.min(), rows.min(), cols.max(), rows.max()])

        def coarseness(part: RasterFile) -> float:
            left, top, right, bottom = outline(part.grid, first)
            return round(float((right - left) * (bottom - top)) / (part.grid.width * part.grid.height), 2)

        self.parts = sorted(parts, key=coarseness)
        finest = self.parts[0].grid
        boxes = np.array([outline(part.grid, finest) for part in self.parts])
        corner = np.floor(boxes[:, :2].min(axis=0) + 1e-6)
        self._boxes = boxes - np.tile(corner, 2)
        width, height = np.ceil(self._boxes[:, 2:].max(axis=0) - 1e-6)
        transform = finest.transform @ Affine.translation(*corner)
        self.grid = Grid(finest.crs, transform, int(width), int(height), finest.name)

    def _parts_at(self, left: float, top: float, right: float, bottom: float) -> Iterable[RasterFile]:
        near = (self._boxes[:, :2] <= (right, bottom)) & (self._boxes[:, 2:] >= (left, top))
        return [self.parts[index] for index in np.flatnonzero(near.all(axis=1))]

    def has_level(self, level: int) -> bool:
        return all(part.has_level(level) for part in self.parts)


def _copernicus_url(west: int, south: int) -> str:
    west = (west + 180) % 360 - 180
    place = f"{'N' if south >= 0 else 'S'}{abs(south):02}_00_{'E' if west >= 0 else 'W'}{abs(west):03}_00"
    return COPERNICUS_URL.format(tile=f"Copernicus_DSM_COG_10_{place}_DEM")


class Copernicus(Mosaic):
    """The GLO-30 DEM. Each one-degree tile is downloaded whole when first needed."""

    _PER_DEGREE = 3600

    def __init__(self) -> None:
        super().__init__()
        cell = 1 / self._PER_DEGREE
        # The cells are centred on whole arc seconds. The grid runs one degree past the antimeridian on each side.
        transform = Affine(cell, 0, -181 - cell / 2, 0, -cell, 90 + cell / 2)
        self.grid = Grid(CRS(4326), transform, 362 * self._PER_DEGREE, 180 * self._PER_DEGREE)
        self._tile = cached({}, condition=Condition())(self._download)
        self._server, self._warned = remote.TileServer("The server of the Copernicus DEM"), False

    def _download(self, west: int, south: int) -> RasterFile | None:
        east, url = (west + 180) % 360 - 180, _copernicus_url(west, south)
        others = [*product(range(west - 1, west + 2), range(south - 1, south + 2)), _KNOWN_TILE]
        with remote.forgotten_if_bad(url):
            path = self._server.download(url, starmap(_copernicus_url, others))
            tile = None if path is None else RasterFile(str(path), Heights(), url)
        if tile is None and not self._warned:
            self._warned = True
            log.warning(
                f"There are no heights from longitude {east} to {east + 1} and latitude {south} to {south + 1}. "
                + COPERNICUS_GAPS
            )
        if tile and east != west:
            grid = tile.grid
            tile.grid = Grid(grid.crs, Affine.translation(west - east, 0) @ grid.transform, grid.width, grid.height)
        return tile

    def _parts_at(self, left: float, top: float, right: float, bottom: float) -> Iterable[RasterFile]:
        wests = range(floor(left / self._PER_DEGREE) - 181, floor(right / self._PER_DEGREE) - 180)
        souths = range(89 - floor(bottom / self._PER_DEGREE), 90 - floor(top / self._PER_DEGREE))
        return filter(None, (self._tile(west, south) for west in wests for south in souths))
