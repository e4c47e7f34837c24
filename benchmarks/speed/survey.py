"""A survey beside the stock pipeline, and at ten times the area. WORK is the folder of `benchmarks.survey_models`."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely

from benchmarks.speed.timing import arguments, table, write_results
from benchmarks.survey_models import RANGE_M, landscape
from benchmarks.survey_runs import timed
from yaop.formats.rasters.imagery import open_imagery
from yaop.survey.run import run_survey

STOCK_VIEWS, STOCK_PX = 4, 640

METHOD = f"""
The ground is synthetic. Times are CPU seconds of all threads, so they are the cost of a view to one core and say
nothing of how well either side fills several.

The stock pipeline draws {STOCK_VIEWS} views of {STOCK_PX} px with Embree, and runs Ultralytics' YOLOv5s,
transformers' DETR and ensemble-boxes on each, after one view of warming up. Loading its mesh and models is not
counted, and it neither casts boxes nor writes a map. For yaop the time is the whole of `run_survey`, from loading the
model to the last file, with views at the model's own input size. Imports are not counted.
"""
SCALING = """
## Ten times the area

Each survey is a process of its own on the 103 km² region. Its detector boxes the brightest patch of every view, so
that there is something to cast and fuse and no network hides the survey's own cost. Memory is the process's peak.
"""


def brightest(images):
    """A stand-in for a model that costs next to nothing."""
    places = [np.unravel_index(image[16:-16:4, 16:-16:4, 0].argmax(), (56, 56)) for image in images]
    return [[[4 * x, 4 * y, 4 * x + 32, 4 * y + 32, 0.6, 0]] for y, x in places]


def _survey(model, land, share: float):
    """Of the middle of a region, by share of its area."""
    whole = shapely.box(*open_imagery(land.imagery).source.grid.bounds)
    area = shapely.affinity.scale(whole, share**0.5, share**0.5).bounds
    size = 256 if callable(model) else None
    with tempfile.TemporaryDirectory() as folder:
        ground = {"imagery": land.imagery, "dem": land.dem, "area": area, "range_m": RANGE_M["synthetic"]}
        return timed(lambda: run_survey(model, folder, size=size and str(size), **ground))


def _stock_seconds(land) -> float:
    from benchmarks.speed.render_peers import Embree, read_mesh
    from benchmarks.speed.stock_detectors import StockHdlWbf
    from yaop.capture.settings import MULTI, Settings
    from yaop.dataset.terrains import grounded
    from yaop.formats.rasters.elevation import open_dem

    embree, detect = Embree(read_mesh(land.imagery, land.dem)), StockHdlWbf(STOCK_PX, STOCK_PX)
    settings, middle = Settings(RANGE_M["synthetic"], 60, STOCK_PX, STOCK_PX), embree.mesh.frame
    first, *views = (
        grounded(view, open_dem(land.dem))[0] for view in settings.views("", "", middle.lon, middle.lat, MULTI)
    )
    detect(embree.draw(first))
    return timed(lambda: [detect(embree.draw(view)) for view in views[:STOCK_VIEWS]])[1] / STOCK_VIEWS


def _scaling_row(work: Path, share: float) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.speed.survey", work, "--share", str(share)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, action="append", default=[], help="by default WORK/synthetic-model")
    parser.add_argument("--share", type=float, help="survey this share of the large region, and print what it took")
    options = parser.parse_args()
    if options.share:
        land = landscape(options.work, "test")
        _survey(brightest, land, 0.002)
        survey, seconds = _survey(brightest, land, options.share)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([survey.area_km2, survey.views, seconds, peak_mb]))
        return
    small, large = (_scaling_row(options.work, share) for share in (0.1, 1.0))
    scaling = [
        [f"{km2:.1f}", views, f"{seconds:.1f}", f"{peak_mb:.0f}"] for km2, views, seconds, peak_mb in (small, large)
    ]
    scaling.append([f"{after / before:.2f}×" for before, after in zip(small, large, strict=True)])

    land = landscape(options.work, "val")
    stock = _stock_seconds(land)
    rows = [["Stock pipeline", STOCK_VIEWS, f"{1 / stock:.2f}", "1×"]]
    for model in options.model or [options.work / "synthetic-model"]:
        survey, seconds = _survey(model, land, 0.5)
        speed = survey.views / seconds
        rows.append([f"yaop, {survey.model}", survey.views, f"{speed:.1f}", f"{speed * stock:.0f}×"])
    write_results(
        "survey",
        "Surveying",
        METHOD,
        table(["Pipeline", "Views", "Views per CPU second", "Against stock"], rows),
        SCALING,
        table(["km²", "Views", "CPU seconds", "MB"], scaling),
        packages=["embreex", "torch", "openvino"],
    )


if __name__ == "__main__":
    main()
