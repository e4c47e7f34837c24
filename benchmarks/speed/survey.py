"""`yaop survey` at ten times the area, beside SAHI, and beside the stock pipeline.

WORK is the folder of `benchmarks.survey_models`, after `benchmarks.survey_runs WORK iburi`. It keeps each part's table,
and the page is written once it has all three.
"""

import json
import os
import subprocess
import sys
import time
from copy import deepcopy
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from lxml import etree
from pyproj import Transformer
from rasterio.warp import transform_bounds

from benchmarks.speed.timing import arguments, seconds, table, write_results
from benchmarks.survey_models import SYNTHETIC_RANGE_M, iburi_bounds, landscape

METHOD = """
Each of our times is the wall time of one whole `yaop survey` command, from starting Python to the last file, with a
compiled model. Memory is that process's peak. The models are those of [the survey benchmarks](../../survey.md).
"""
SCALING = """
## Ten times the area

The ground is synthetic, and the model is `scarp-fast` at 256 px. The second pair is one and ten copies of the
landscape, seen from above and from twice as far. Memory grows mostly as the tile caches fill, up to their fixed size.
"""
SAHI = """
## Beside SAHI, at Iburi

Every row has the same `scarp` weights at 320 px, tiles of 576 m that overlap by 20%, and its threshold from the val
strip. SAHI's times are of a whole process too, which writes only its boxes. As its users run it, the network is in
PyTorch's float32 and takes one tile at a time. In the last row it borrows our compiled model.
"""
STOCK = """
## Beside the stock pipeline

The stock pipeline draws six views of the synthetic ground with Embree, and runs Ultralytics' YOLOv5s, transformers'
DETR and ensemble-boxes on each, after a round of warming up. Starting and loading are not counted for it, and it
neither casts boxes nor writes a map. It is timed at the sizes of the `paper` preset, and at those of our HDL-WBF, which
has the `cpu` preset and learnt from dynahead. Our commands survey a tenth of the region, with views of 256 px.
"""


def run_process(*command: object) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and standard output."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    took = time.perf_counter() - start
    print(f"{took:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss >> 10} MB", file=sys.stderr)
    return took, usage.ru_maxrss / 1024, printed


def run_survey(model: Path, output: Path, **options: object) -> list[float]:
    """Square kilometres, views, findings, seconds and megabytes."""
    given = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    *cost, printed = run_process("yaop", "survey", model, "-o", output, "--restart", "--json", *given)
    return [*(json.loads(printed)[key] for key in ("area_km2", "views", "landslides")), *cost]


def _bounds(raster: Path, share: float = 1) -> str:
    """In degrees, of the middle of a raster, by share of its area."""
    with rasterio.open(raster) as file:
        whole = shapely.box(*transform_bounds(file.crs, 4326, *file.bounds))
    return ",".join(map(str, shapely.affinity.scale(whole, share**0.5, share**0.5).bounds))


def _copies(raster: Path, columns: int, rows: int) -> Path:
    """A VRT of the raster, side by side with itself."""
    path = raster.with_name(f"{raster.stem}-{columns}x{rows}.vrt")
    rasterio.shutil.copy(raster, path, driver="VRT")
    root = etree.parse(path).getroot()
    width, height = int(root.get("rasterXSize")), int(root.get("rasterYSize"))
    root.attrib.update({"rasterXSize": str(width * columns), "rasterYSize": str(height * rows)})
    for source in root.findall("*/SimpleSource"):
        for column, row in list(np.ndindex(columns, rows))[1:]:
            source.addnext(moved := deepcopy(source))
            moved.find("DstRect").attrib.update({"xOff": str(column * width), "yOff": str(row * height)})
    path.write_bytes(etree.tostring(root))
    return path


def scaling(options) -> str:
    work, land, rows = options.work, landscape(options.work, "test"), []
    ground, from_above = (
        {"imagery": land.imagery, "dem": land.dem},
        {"views": "ortho", "overlap": 0, "range": 2 * SYNTHETIC_RANGE_M},
    )
    pairs = {
        "six": [("timed", ground | {"area": _bounds(land.imagery, 0.1)}), ("synthetic-test", ground)],
        "one": [
            ("timed", {key: _copies(ground[key], *count) for key in ground} | from_above) for count in ((1, 1), (2, 5))
        ],
    }
    for views, pair in pairs.items():
        small, large = (run_survey(work / "synthetic-model", work / folder, **given) for folder, given in pair)
        rows += [
            [views, *(f"{value:,.{digits}f}" for value, digits in zip(each, (1, 0, 0, 1, 0), strict=True))]
            for each in (small, large)
        ]
        rows.append(["", *(f"{after / before:.2f}×" for before, after in zip(small, large, strict=True))])
    return table(["Views of a cell", "km²", "Views", "Findings", "Seconds", "MB"], rows)


def sahi(options) -> str:
    work, imagery, times = options.work, options.data / "iburi/ortho.tif", []
    chosen, model = json.loads((work / "iburi.json").read_text(encoding="utf-8")), work / "iburi-model"
    with rasterio.open(imagery) as file:
        whole, to_degrees = file.bounds, Transformer.from_crs(file.crs, 4326, always_xy=True).transform
    for bounds in (iburi_bounds("test"), whole):
        area = shapely.transform(shapely.box(*bounds), to_degrees, interleaved=False)
        (work / "area.geojson").write_text(shapely.to_geojson(area), encoding="utf-8")
        given = {"imagery": imagery, "area": work / "area.geojson", "overlap": 0.2, "min_score": chosen["yaop"]}
        peer = [
            "benchmarks.survey_sahi",
            model,
            imagery,
            ",".join(map(str, bounds)),
            *chosen["sahi"],
            work / "sahi.json",
        ]
        ours, *theirs = (
            run_survey(model, work / "timed", **given)[3],
            run_process(*peer)[0],
            run_process(*peer, "compiled")[0],
        )
        times.append([f"{ours:.1f}", *(f"{each:.1f} ({each / ours:.2f}×)" for each in theirs)])
    names = ["yaop", "SAHI, as its users run it", "SAHI, with our compiled model"]
    return table(
        ["Seconds, and over ours", "The test strip, 5.9 km²", "All, 23.6 km²"], zip(names, *times, strict=True)
    )


def stock(options) -> str:
    from benchmarks.speed.render_peers import Embree, read_mesh
    from benchmarks.speed.stock_detectors import StockHdlWbf
    from yaop.capture.camera_settings import MULTI, CameraSettings
    from yaop.dataset.terrains import grounded
    from yaop.formats.rasters.elevation import open_dem

    land, small = landscape(options.work, "test"), landscape(options.work, "small")
    embree, speeds = Embree(read_mesh(small.imagery, small.dem)), {}
    for yolo_px, detr_px in ((640, 512), (256, 256)):
        settings, middle = CameraSettings(SYNTHETIC_RANGE_M, 60, yolo_px, yolo_px), embree.mesh.frame
        views = [
            grounded(view, open_dem(small.dem))[0] for view in settings.views("", "", middle.lon, middle.lat, MULTI)
        ]
        detect = StockHdlWbf(yolo_px, detr_px)
        took = seconds(lambda views=views, detect=detect: [detect(embree.draw(view)) for view in views], 1)
        speeds[f"Stock, at {yolo_px} and {detr_px} px"] = len(views) / took
    rows = [[name, len(MULTI), f"{speed:.1f}", "", ""] for name, speed in speeds.items()]
    ground = {"imagery": land.imagery, "dem": land.dem, "area": _bounds(land.imagery, 0.1), "range": SYNTHETIC_RANGE_M}
    for name, model in (("HDL-WBF", options.hdl), ("`scarp-fast`", options.work / "synthetic-model")):
        _, views, _, took, _ = run_survey(model, options.work / "timed", **ground)
        ratios = (f"{views / took / speed:.1f}×" for speed in speeds.values())
        rows.append([f"yaop, {name}", views, f"{views / took:.1f}", *ratios])
    return table(["Pipeline", "Views", "Views a second", "Against stock", "Against stock at 256 px"], rows)


def main() -> None:
    parts = {"scaling": (SCALING, scaling), "sahi": (SAHI, sahi), "stock": (STOCK, stock)}
    parser = arguments(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("hdl", type=Path, help="a compiled hdl-wbf model")
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    kept = {name: options.work / f"speed-{name}.md" for name in parts}
    for name in options.parts:
        kept[name].write_text(parts[name][1](options), encoding="utf-8")
    if all(path.exists() for path in kept.values()):
        sections = (text for name in parts for text in (parts[name][0], kept[name].read_text(encoding="utf-8")))
        write_results("survey", "Surveying", METHOD, *sections, packages=["sahi", "embreex", "torch", "openvino"])


if __name__ == "__main__":
    main()
