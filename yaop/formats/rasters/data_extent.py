"""The outline of the ground on which a raster has data."""

from math import ceil, log2

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import EIGHT_BITS, Colours, Heights
from yaop.formats.rasters.colouring import decide_colouring
from yaop.formats.rasters.raster_file import RasterFile, closing_rasters
from yaop.formats.rasters.raster_sources import files_of, open_raster
from yaop.geometry.pyramid import Pyramid, has_data
from yaop.geometry.tracing import traced

_MASK_PX = 2048
"""The outline is traced on a copy of the raster with at most this many cells along each side."""
_LEAST_HOLE_CELLS = 64
"""Smaller holes in that copy are filled. Most are deep shadows, which are as black as a collar."""


def _choose_decoders(files: list[RasterFile]) -> None:
    """Read one band of signed numbers as heights, in which 0 is data, and anything else as imagery."""
    layout = files[0].layout
    if len(layout.roles) == 1 and not layout.dtype.startswith("uint"):
        for file in files:
            file.bands = Heights()
        return
    any_bands = None if layout.natural_bands else (1, 2, 3) if len(layout.roles) > 2 else (1,)
    decided = decide_colouring(files, Colours(any_bands, EIGHT_BITS))
    for file in files:
        file.bands = decided[file.layout].colours


def _without_small_holes(part: shapely.Polygon) -> shapely.Polygon:
    holes = [ring for ring in part.interiors if shapely.Polygon(ring).area >= _LEAST_HOLE_CELLS]
    return shapely.Polygon(part.exterior, holes)


@closing_rasters()
def extent_of(location: str) -> BaseGeometry:
    """Return the ground that has data in a raster, a folder of rasters or a raster at a URL, in degrees."""
    source = open_raster(location, Colours(), 0)
    if not (files := files_of(source)):
        raise InputError(
            f"{remote.shown(location)} is a set of map tiles, whose extent is unknown. "
            "Give the area as a file of outlines, or as the bounds W,S,E,N."
        )
    _choose_decoders(files)
    grid = source.grid
    level = max(ceil(log2(max(grid.width, grid.height) / _MASK_PX)), 0)
    coarse = Pyramid(source, capacity=16).window(level, 0, 0, ceil(max(grid.width, grid.height) / 2**level))
    if coarse is None or not (known := has_data(coarse) if coarse.ndim == 2 else coarse[..., 3] > 127).any():
        raise InputError(f"{remote.shown(location)} has no data, so it covers no area. Check the file with gdalinfo.")
    parts = [_without_small_holes(part) for part in shapely.get_parts(traced(known))]
    cells = shapely.simplify(shapely.union_all(parts), 1) & shapely.box(
        0, 0, grid.width / 2**level, grid.height / 2**level
    )
    # A straight edge of the raster is a curve in degrees, so it gets more points.
    ground = shapely.transform(
        shapely.segmentize(cells, _MASK_PX / 64), lambda xy: np.column_stack(grid.to_degrees(*xy.T * 2**level))
    )
    return shapely.make_valid(ground, method="structure", keep_collapsed=False)
