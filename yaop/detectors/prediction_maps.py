"""Writing the predictions on one georeferenced raster as polygons for a GIS."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pyogrio
import rasterio
import shapely
from pyproj import CRS

from yaop import atomic
from yaop.detectors.inference.detect_images import Predicted
from yaop.errors import InputError, counted
from yaop.formats.gis_writing import write_geojson, write_geopackage
from yaop.formats.rasters.gdal import reading
from yaop.formats.rasters.placement import placement_of
from yaop.formats.text import read_json
from yaop.geometry.grid import Grid
from yaop.geometry.ground_area import area_m2
from yaop.progress import log
from yaop.records.boxes import threshold_or_default

_LAYER = "yaop_predictions"
_COLUMNS: dict[str, type] = {"class": object, "confidence": np.float64, "shape": object, "area_m2": np.float64}


class _Collection(msgspec.Struct):
    name: str = ""


def _holds_only_predictions(path: Path) -> bool:
    if path.suffix.lower() == ".geojson":
        return read_json(path, _Collection).name == _LAYER
    with path.open("rb") as file:
        # GDAL picks its driver by content, so nothing but SQLite is given to it.
        if file.read(6) != b"SQLite":
            return False
    try:
        layers = pyogrio.list_layers(path)[:, 0].tolist()
        return bool(layers == [_LAYER] and pyogrio.read_info(path)["fields"].tolist() == list(_COLUMNS))
    except pyogrio.errors.DataSourceError:
        return False


@dataclass(frozen=True)
class PredictionMap:
    """A GeoPackage or GeoJSON file that is to be written, and the place of the raster that it is for."""

    path: Path
    grid: Grid

    @staticmethod
    def at(path: Path, raster: Path) -> "PredictionMap":
        """Stop unless the source is one georeferenced raster, and the file is new or holds an earlier such map."""
        atomic.require_replaceable(path, "a map of predictions", _holds_only_predictions)
        if raster.is_file():
            with reading(str(raster)), rasterio.open(raster) as file:
                if (placement := placement_of(file)) and placement.crs:
                    grid = Grid(CRS(placement.crs), placement.transform, file.width, file.height, str(raster))
                    return PredictionMap(path, grid)
        raise InputError(
            f"{path} would be a map, but {raster} is not one georeferenced raster. Name a .json or .parquet file, or "
            "map a folder of rasters with `yaop survey`."
        )

    def write(self, predicted: Predicted, classes: Mapping[int, str]) -> Predicted:
        """Write the outlines that reach the confidence threshold, or the box where there is none, and return them."""
        threshold = threshold_or_default(predicted.min_score)
        boxes = predicted.boxes[predicted.boxes.score >= threshold]
        shapes = np.where(boxes.has_outline, boxes.shapes, np.asarray(shapely.box(*boxes.xyxy.T)))
        boxes, shapes = boxes[shapely.area(shapes) > 0], shapes[shapely.area(shapes) > 0]
        if left_out := len(predicted.boxes) - len(boxes):
            log.info(
                f"The map leaves out {counted(left_out, 'prediction')} with a confidence under {threshold:.3g} or with "
                "no area. A .parquet or .json file keeps them all."
            )
        shapes = shapely.transform(shapes, lambda points: np.column_stack(self.grid.to_degrees(*points.T)))
        rows = zip(
            (classes.get(number, str(number)) for number in boxes.category_id.tolist()),
            boxes.score.round(4).tolist(),
            np.where(boxes.has_outline, "outline", "box").tolist(),
            (round(area_m2(shape), 1) for shape in shapes),
            strict=True,
        )
        features = [(shape, dict(zip(_COLUMNS, row, strict=True))) for shape, row in zip(shapes, rows, strict=True)]
        notice = f"Predictions of {predicted.model}, which nobody has checked."
        if self.path.suffix.lower() == ".geojson":
            write_geojson(self.path, features, name=_LAYER, description=notice)
        else:
            write_geopackage(self.path, features, _COLUMNS, layer=_LAYER, notice=notice)
        return replace(predicted, boxes=boxes)
