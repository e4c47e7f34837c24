"""Running a detector over a georeferenced raster of any size, window by window."""

import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from yaop.arrays import Pixels
from yaop.detectors.protocol import Detector
from yaop.detectors.running import Predicted
from yaop.detectors.tiling import Tiled, detect_tiled
from yaop.errors import InputError
from yaop.records.rows import stable_id

_RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img")


def is_raster(path: Path) -> bool:
    """Whether a file is a map, and not a plain picture."""
    if not (path.is_file() and path.suffix.lower() in _RASTER_SUFFIXES):
        return False
    import rasterio

    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return bool(file.crs)


def detect_raster(detector: Detector, path: Path) -> Predicted:
    """Boxes in the raster's own pixels, with classes numbered from 1."""
    from yaop.formats.rasters.imagery import open_imagery
    from yaop.geometry.pyramid import Pyramid

    if not isinstance(detector, Tiled):
        raise InputError(f"{path} is a raster, which is read in tiles. Give their size for {detector.name}: --tile PX")
    began, source, side = time.perf_counter(), open_imagery(path).source, detector.tile_px
    pyramid, (width, height) = Pyramid(source), (source.grid.width, source.grid.height)

    def window(left: int, top: int) -> Pixels | None:
        rgba = pyramid.window(0, left, top, side)
        return None if rgba is None or not rgba[..., 3].any() else np.ascontiguousarray(rgba[:height, :width, :3])

    boxes = detect_tiled(detector.inner, window, (width, height), side)
    boxes = replace(boxes, image_id=boxes.image_id + stable_id(path.name), category_id=boxes.category_id + 1)
    return Predicted(boxes, detector.min_score, detector.name, 1, 1 / (time.perf_counter() - began))
