"""`yaop survey` from above with outlines, beside a U-Net under a tiling script, on one and ten copies of Iburi.

MODEL is a compiled network that draws outlines and was trained on Iburi's imagery. WORK is an empty folder.
"""

import json
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
from rasterio.warp import transform_geom

from benchmarks.speed.survey import run_process, run_survey
from benchmarks.speed.timing import arguments, table, write_results
from yaop.survey.view_layout import default_cameras

METHOD = """
Each time is the wall time of a whole process, from starting Python to the last file, and the memory is its peak. The
survey has its default options, and writes its map, pictures and GIS files. The peer is the ResNet-18 U-Net of
segmentation-models-pytorch, in `benchmarks/speed/unet_tiling.py`. It has the same tiles and overlap, runs in batches of
16 and in bfloat16 where the processor has it, and writes one GeoJSON file. It is not trained, so it traces the survey's
findings in place of its own map.
"""


def _copies(source: Path, path: Path, rows: int, columns: int) -> Path:
    """A tiled GeoTIFF of the raster side by side with itself."""
    with rasterio.open(source) as raster:
        pixels, profile = np.tile(raster.read(), (1, rows, columns)), raster.profile
    with rasterio.open(
        path,
        "w",
        **{
            **profile,
            "height": pixels.shape[1],
            "width": pixels.shape[2],
            "tiled": True,
            "blockxsize": 256,
            "blockysize": 256,
        },
    ) as file:
        file.write(pixels)
    return path


def _save_mask(findings: Path, imagery: Path, path: Path) -> None:
    shapes = [feature["geometry"] for feature in json.loads(findings.read_bytes())["features"]]
    with rasterio.open(imagery) as raster:
        placed = transform_geom(4326, raster.crs, shapes)
        np.save(path, rasterio.features.geometry_mask(placed, raster.shape, raster.transform, invert=True))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    work, cameras, rows = options.work, default_cameras(options.model), []
    work.mkdir(parents=True, exist_ok=True)
    one, ten = options.data / "iburi/ortho.tif", _copies(options.data / "iburi/ortho.tif", work / "ten.tif", 5, 2)
    # The first run compiles yaop's kernels if they are not yet cached, and is not counted.
    run_survey(options.model, work / "survey", imagery=one)
    for imagery in (one, ten):
        km2, views, findings, seconds, megabytes = run_survey(options.model, work / "survey", imagery=imagery)
        _save_mask(work / "survey/landslides.geojson", imagery, work / "mask.npy")
        given = imagery, work / "peer.geojson", cameras.width_px, cameras.frame_m[0], work / "mask.npy"
        peer_s, peer_mb, _ = run_process("benchmarks.speed.unet_tiling", *given)
        ours = f"{km2:.0f}", f"{views:,}", f"{findings:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"
        rows.append([*ours, f"{peer_s:.1f}", f"{peer_mb:,.0f}", f"{peer_s / seconds:.2f}×"])
    header = ["km²", "Views", "Findings", "Seconds", "MB", "U-Net, seconds", "U-Net, MB", "Our speed"]
    packages = ["torch", "openvino", "segmentation-models-pytorch"]
    write_results("survey_from_above", "Surveying from above", METHOD, table(header, rows), packages=packages)


if __name__ == "__main__":
    main()
