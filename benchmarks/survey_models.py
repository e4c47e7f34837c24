"""The ground and the small models of the survey benchmarks.

`python -m benchmarks.survey_models WORK [iburi] [synthetic] [jinsha]` renders each training set and trains
`scarp-fast` on it, for a few minutes of one core each.
"""

from pathlib import Path

import shapely
from pyproj import Transformer

import yaop
from benchmarks.speed.timing import arguments
from yaop.demo.landscape.files import Landscape, write_landscape
from yaop.formats.rasters.imagery import open_imagery

SIZE = "256x256"
RANGE_M = {"iburi": 332.6, "synthetic": 380.0, "jinsha": 300.0}
"""At Iburi a frame is 384 m wide: 128 pixels of the orthophoto, enlarged twice."""
EPOCHS = {"iburi": 12, "synthetic": 3, "jinsha": 4}
_IBURI_NORTH_M = {"train": (0, 1920), "val": (1920, 2560), "test": (2560, 3840)}
_LANDSCAPES = {"train": (0, (4, 3)), "val": (1, (3, 1)), "test": (2, (7, 4))}


def iburi_bounds(part: str) -> tuple[float, float, float, float]:
    """A strip of the western three quarters, in EPSG:32654. The east is under-mapped."""
    south, north = _IBURI_NORTH_M[part]
    return 583215, 4733223 + south, 583215 + 4608, 4733223 + north


def iburi_area(work: Path, part: str, inset_m: float = 0) -> Path:
    """That strip as a file."""
    strip = shapely.box(*iburi_bounds(part)).buffer(-inset_m, join_style="mitre")
    to_degrees = Transformer.from_crs(32654, 4326, always_xy=True).transform
    path = work / f"iburi-{part}-{inset_m:g}.geojson"
    path.write_text(shapely.to_geojson(shapely.transform(strip, to_degrees, interleaved=False)), encoding="utf-8")
    return path


def landscape(work: Path, part: str) -> Landscape:
    """The synthetic region to train on, to choose thresholds on, or to report on. Each has its own seed."""
    folder, (seed, clusters) = work / f"landscape-{part}", _LANDSCAPES[part]
    if not (folder / "earthworks.geojson").exists():
        return write_landscape(folder, seed=seed, clusters=clusters)
    return Landscape(*(folder / name for name in ("ortho.tif", "dem.tif", "landslides.geojson", "earthworks.geojson")))


def _capture(work: Path, name: str, split: str, imagery: Path, dem: Path | None = None, **planning) -> None:
    plan, dataset = work / f"{name}-plan.csv", work / f"{name}-dataset"
    yaop.plan_views(plan, dem=dem, range_m=RANGE_M[name], size=SIZE, **planning)
    yaop.render(plan, dataset, imagery=imagery, dem=dem)
    with yaop.edit_dataset(dataset) as edited:
        edited.images = edited.images.with_column("split", [old or split for old in edited.images.column("split")])


def _iburi(work: Path, data: Path) -> None:
    for part, overlap in (("train", 0.6), ("val", 0.0)):
        # Targets keep half a frame from the strip's edge, so that no frame shows another strip.
        area = iburi_area(work, part, 200)
        _capture(work, "iburi", part, data / "iburi/ortho.tif", area=area, views="ortho", overlap=overlap)
    mapped = iburi_area(work, "train")
    yaop.add_sites(work / "iburi-dataset", data / "iburi/landslides.gpkg", where="kind=scar", mapped=mapped)


def _synthetic(work: Path, data: Path) -> None:
    land = landscape(work, "train")
    west, south, east, north = open_imagery(land.imagery).source.grid.bounds
    for sites in (land.landslides, land.earthworks):
        _capture(work, "synthetic", "train", land.imagery, land.dem, sites=sites, views="multi", offset=0.4)
    for split, low, high in (("train", 0.1, 0.2), ("val", 0.49, 0.51)):
        strip = (west + 0.01, south + (north - south) * low, east - 0.01, south + (north - south) * high)
        _capture(work, "synthetic", split, land.imagery, land.dem, area=strip, overlap=0.0)
    with yaop.edit_dataset(work / "synthetic-dataset") as edited:
        # The earthworks are there to be told from landslides, and are no sites.
        edited.sites = edited.sites.without(site.id for site in edited.sites if site.id.startswith("earthwork"))
    yaop.add_sites(work / "synthetic-dataset", land.landslides, mapped=(west - 1, south - 1, east + 1, north + 1))


def _jinsha(work: Path, data: Path) -> None:
    imagery, dem, sites = (data / "jinsha_a" / name for name in ("ortho.tif", "dsm.tif", "landslides.gpkg"))
    west, south, east, north = bounds = open_imagery(imagery).source.grid.bounds
    _capture(work, "jinsha", "train", imagery, dem, area=bounds, overlap=0.6)
    yaop.add_sites(work / "jinsha-dataset", sites, mapped=(west - 1, south - 1, east + 1, north + 1))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", default=list(EPOCHS))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        dataset = options.work / f"{name}-dataset"
        if not dataset.exists():
            {"iburi": _iburi, "synthetic": _synthetic, "jinsha": _jinsha}[name](options.work, options.data)
        model = yaop.train("scarp-fast", dataset, options.work / f"{name}-model", epochs=EPOCHS[name]).model
        print(name, model.training_images, "images", model.effort, model.validation)


if __name__ == "__main__":
    main()
