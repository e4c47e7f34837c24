"""Running a detector over a georeferenced raster of any size, window by window."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from yaop.arrays import Pixels
from yaop.detectors.protocol import Detector
from yaop.detectors.running import Predicted
from yaop.detectors.tiling import MIN_TILE_PX, Tiled, detect_tiled
from yaop.errors import InputError
from yaop.records.rows import Image

_RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img")
_MAX_WHOLE_PX = 2048


def raster_size(path: Path) -> tuple[int, int] | None:
    """The width and height of a file that is a map; None for a plain picture, or anything else."""
    if not (path.is_file() and path.suffix.lower() in _RASTER_SUFFIXES):
        return None
    import rasterio

    from yaop.formats.rasters.gdal import reading

    with reading(str(path)), rasterio.open(path) as file:
        return (file.width, file.height) if file.crs else None


def detect_raster(detector: Detector, path: Path, image: Image) -> Predicted:
    """Boxes in the raster's own pixels, with classes numbered from 1."""
    from yaop.formats.rasters.files import closing_rasters
    from yaop.formats.rasters.imagery import open_imagery
    from yaop.geometry.pyramid import Pyramid

    began, side = time.perf_counter(), max(image.width_px, image.height_px, MIN_TILE_PX)
    if isinstance(detector, Tiled):
        side = side if side <= detector.from_px else detector.tile_px
        detector = detector.inner
    elif side > _MAX_WHOLE_PX:
        raise InputError(f"{path} is too large for {detector.name} to see whole. Give a size of tile: --tile PX")

    def window(left: int, top: int) -> Pixels | None:
        if (rgba := pyramid.window(0, left, top, side)) is None or not rgba[..., 3].any():
            return None
        return np.ascontiguousarray(rgba[: image.height_px, : image.width_px, :3])

    with closing_rasters():
        pyramid = Pyramid(open_imagery(path).source)
        boxes = detect_tiled(detector, window, (image.width_px, image.height_px), side)
    boxes = replace(boxes, image_id=boxes.image_id + image.id, category_id=boxes.category_id + 1)
    return Predicted(boxes, detector.min_score, detector.name, 1, 1 / (time.perf_counter() - began))
