"""Writing the landscape as the files that a user would have: an orthophoto, a DEM and an inventory."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from pyproj import Transformer

from yaop import atomic
from yaop.demo.landscape.cover import paint
from yaop.demo.landscape.hills import CELL_M, make_relief
from yaop.demo.landscape.scars import Scar, carve_scars

# The landscape is placed on the Loess Plateau, where China's GCJ-02 applies. The real land there is different.
_CRS = "EPSG:32649"
_GEOTRANSFORM = Affine(CELL_M, 0, 320_000, 0, -CELL_M, 4_100_000)
_CLUSTER_SPACING_PX = 1280
"""The landslides lie in clusters this far apart (1.9 km), so that whole clusters can go to different splits."""
_CLUSTER_RADIUS_M = 280


@dataclass(frozen=True)
class Landscape:
    """The paths of a landscape's files."""

    imagery: Path
    dem: Path
    landslides: Path
    earthworks: Path


def _write_raster(path: Path, bands: NDArray[np.generic], cell_px: int, **options: object) -> None:
    count, height, width = bands.shape
    grid = _GEOTRANSFORM @ Affine.scale(cell_px)
    # GDAL writes to memory, because it reports a full disk only in its log, or not at all.
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, count, _CRS, grid, bands.dtype, tiled=True, **options) as file:
            file.write(bands)
            file.update_tags(YAOP_SYNTHETIC="1")
        atomic.write_bytes(path, memory.read())


def _write_outlines(path: Path, scars: list[Scar], noun: str) -> None:
    to_degrees = Transformer.from_crs(_CRS, "EPSG:4326", always_xy=True)
    features = []
    for number, scar in enumerate(scars, 1):
        ring = np.column_stack(to_degrees.transform(*(_GEOTRANSFORM @ tuple(scar.outline.T)))).round(7).tolist()
        properties = {"name": f"Synthetic {noun} {number}", "site_id": f"{noun}-{number:02}"}
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    atomic.write_bytes(path, msgspec.json.encode({"type": "FeatureCollection", "features": features}))


def write_landscape(
    folder: Path, *, seed: int = 0, clusters: tuple[int, int] = (4, 3), scars_each: int = 8
) -> Landscape:
    """Generate a landscape with `clusters` (columns, rows) of up to `scars_each` landslides and earthworks."""
    rng = np.random.default_rng(seed)
    land = make_relief(rng, (clusters[1] * _CLUSTER_SPACING_PX, clusters[0] * _CLUSTER_SPACING_PX))
    centres = (np.array(list(np.ndindex(clusters))) + 0.5) * _CLUSTER_SPACING_PX
    scars = carve_scars(rng, land, centres, _CLUSTER_RADIUS_M, scars_each)

    files = Landscape(*(folder / name for name in ("ortho.tif", "dem.tif", "landslides.geojson", "earthworks.geojson")))
    _write_raster(
        files.imagery, paint(rng, land).transpose(2, 0, 1), 1, compress="jpeg", jpeg_quality=92, photometric="ycbcr"
    )
    rows, columns = land.heights.shape
    heights = land.heights.reshape(1, rows // 2, 2, columns // 2, 2).mean(axis=(2, 4))
    _write_raster(files.dem, np.round(heights * 16) / 16, 2, compress="deflate", predictor=3, zlevel=1)
    _write_outlines(files.landslides, [scar for scar in scars if scar.is_landslide], "landslide")
    _write_outlines(files.earthworks, [scar for scar in scars if not scar.is_landslide], "earthwork")
    return files
