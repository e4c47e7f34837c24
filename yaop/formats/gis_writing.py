"""Writing shapes in WGS 84 with their attributes, as a GeoPackage or as GeoJSON."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyogrio.raw
import shapely
from shapely.geometry.base import BaseGeometry

from yaop import atomic
from yaop.formats.qgis_styles import StyleRule, with_style

Features = list[tuple[BaseGeometry, dict[str, Any]]]
"""Shapes in longitude and latitude, each with its value for every column."""


def write_geojson(path: Path, features: Features, **members: object) -> None:
    """Write a feature collection. `members` are further keys of the collection."""
    shapes = shapely.to_geojson(shapely.orient_polygons(np.array([shape for shape, _ in features], object)))
    encoded = [
        {"type": "Feature", "properties": row, "geometry": msgspec.Raw(shape)}
        for shape, (_, row) in zip(shapes, features, strict=True)
    ]
    atomic.write_bytes(path, msgspec.json.encode({"type": "FeatureCollection", **members, "features": encoded}))


def write_geopackage(
    path: Path,
    features: Features,
    columns: Mapping[str, type],
    *,
    layer: str,
    notice: str,
    style: Sequence[StyleRule] = (),
) -> None:
    """Write one layer. `columns` gives each column's NumPy type, which is `object` for text. Any value may be None.

    With a `style`, QGIS opens the layer's polygons in its colours.
    """
    shapes = np.array([shape for shape, _ in features], object)
    is_point = shapely.get_dimensions(shapes) == 0
    values = [[row[name] for _, row in features] for name in columns]
    missing = [np.array([value is None for value in column], bool) for column in values]
    # GDAL writes to memory, so that a full disk or a locked file is reported in the same way as for other outputs.
    pyogrio.raw.write(
        file := io.BytesIO(),
        shapely.to_wkb(shapes),
        [
            np.array(column if kind is object else [value or 0 for value in column], kind)
            for column, kind in zip(values, columns.values(), strict=True)
        ],
        list(columns),
        field_mask=missing,
        layer=layer,
        driver="GPKG",
        geometry_type="MultiPolygon" if not is_point.any() else "Point" if is_point.all() else "Unknown",
        promote_to_multi=not is_point.any(),
        crs="EPSG:4326",
        layer_options={"DESCRIPTION": notice},
    )
    atomic.write_bytes(path, with_style(file.getvalue(), style) if style else file.getvalue())
