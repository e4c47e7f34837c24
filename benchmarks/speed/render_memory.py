"""Measures the peak memory of `capture render` across a large synthetic mosaic."""

import resource
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from pyproj import Transformer
from rasterio.windows import Window

from benchmarks.speed import timing
from yaop import open_dataset
from yaop.formats.plan import Plan, write_plan
from yaop.records.rows import View

CRS, WEST, NORTH = "EPSG:32649", 300_000, 4_100_000
TEXEL_M, CELL_M, SPACING_M, PIECE = 0.5, 2.0, 1500, 2048
METHOD = f"""
The imagery is one synthetic, tiled GeoTIFF of {TEXEL_M} m pixels with no overviews, and the terrain has {CELL_M:g} m
cells. Targets {SPACING_M:,} m apart cover it, each with one view of 1,280 px at a tilt of 45 and a range of 1,200 m.
The figure is the peak resident memory of the `yaop capture render` process.
"""


def write_raster(path: Path, side: int, cell_m: float, piece: np.ndarray) -> None:
    """One piece, repeated. Nothing that reads the file can tell."""
    layout = {"width": side, "height": side, "count": len(piece), "dtype": piece.dtype, "tiled": True}
    place = {"crs": CRS, "transform": Affine(cell_m, 0, WEST, 0, -cell_m, NORTH)}
    with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open(path, "w", "GTiff", **layout, **place) as file:
        for top, left in product(range(0, side, PIECE), repeat=2):
            part = piece[:, : side - top, : side - left]
            file.write(part, window=Window(left, top, part.shape[2], part.shape[1]))


def measure(folder: Path, side: int) -> list[object]:
    span_m, wave = side * TEXEL_M, np.sin(np.arange(PIECE) * 6 * np.pi / PIECE, dtype=np.float32)
    colours = np.random.default_rng(0).integers(1, 255, (3, PIECE, PIECE), np.uint8)
    write_raster(folder / "imagery.tif", side, TEXEL_M, colours)
    write_raster(folder / "dem.tif", round(span_m / CELL_M), CELL_M, 1200 + 90 * np.outer(wave, wave)[None])
    to_degrees, views = Transformer.from_crs(CRS, 4326, always_xy=True), []
    fixed = {"kind": "multi", "tilt": 45.0, "range_m": 1200.0, "fov_deg": 60.0, "width_px": 1280, "height_px": 1280}
    for index, (east, south) in enumerate(product(np.arange(SPACING_M / 2, span_m, SPACING_M), repeat=2)):
        lon, lat = to_degrees.transform(WEST + east, NORTH - south)
        views.append(View(view_id=f"v{index}", target="cell", lon=lon, lat=lat, heading=index % 3 * 120.0, **fixed))
    write_plan(Plan(views), folder / "plan.csv")
    arguments = ["plan.csv", "--imagery", "imagery.tif", "--dem", "dem.tif", "--min-coverage", "0", "-o", "dataset"]
    subprocess.run([sys.executable, "-m", "yaop", "capture", "render", *arguments], cwd=folder, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    size = sum(path.stat().st_size for path in folder.glob("*.tif"))
    return [
        f"{side:,} × {side:,}",
        f"{size / 1e9:.1f}",
        len(open_dataset(folder / "dataset").images),
        f"{peak / 1e9:.2f}",
    ]


def main() -> None:
    timing.arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(Path(folder), 40_000)]
    table = timing.table(["Mosaic, px", "Rasters, GB", "Views", "Peak memory, GB"], rows)
    timing.write_results("render_memory", "The renderer's memory", METHOD, table, packages=("rasterio",))


if __name__ == "__main__":
    main()
