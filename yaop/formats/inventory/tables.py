"""Sites in a spreadsheet: one to a row, as a pair of coordinates or as WKT."""

from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError
from yaop.formats.cells import parse_number
from yaop.formats.degrees import Axis, parse_degrees
from yaop.formats.inventory.features import WGS84, Feature, Layer
from yaop.formats.sheets import SheetRow, heading_key, read_sheet
from yaop.progress import log

_COLUMNS = {
    "lon": ("longitude", "long", "lng", "lon_dd", "lon_deg", "经度", "经度E", "东经", "経度", "經度"),
    "lat": ("latitude", "lat_dd", "lat_deg", "纬度", "纬度N", "北纬", "緯度"),
    "x": ("easting", "point_x", "x_coord", "x坐标"),
    "y": ("northing", "point_y", "y_coord", "y坐标"),
    "wkt": ("geometry", "geom", "the_geom", "wkt_geom"),
}
_TOTALS = ("total", "sum", "mean", "average", "合计", "总计")


def _coordinate(row: SheetRow, column: str, axis: Axis) -> float:
    try:
        return parse_degrees(row[column], axis)
    except ValueError as error:
        # Metres may have their thousands set apart, which no angle has.
        if column != axis and sum(map(str.isdigit, row[column])) >= 6:
            return parse_number(row[column], row.place, column)
        raise InputError(f"{row.place}: {column} {error}.") from None


def _geometry(row: SheetRow) -> BaseGeometry | None:
    if row["wkt"]:
        # GEOS recurses on collections without a limit.
        nested = row["wkt"].upper().count("GEOMETRYCOLLECTION") > 1
        if nested or (shape := shapely.from_wkt(row["wkt"], on_invalid="ignore")) is None:
            raise InputError(f'{row.place}: "{row["wkt"][:60]}" is not a point or an outline in WKT.')
        return shape
    east, north = ("lon", "lat") if "lon" in row.cells else ("x", "y")
    if not row[east] and not row[north]:
        return None
    return shapely.Point(_coordinate(row, east, "lon"), _coordinate(row, north, "lat"))


def read_table(path: Path, place: str) -> list[Layer]:
    """The rows of a CSV or XLSX file."""
    rows = read_sheet(path, _COLUMNS, required=[("lon", "x", "wkt"), ("lat", "y", "wkt")])
    features = []
    for row in rows:
        if row is rows[-1] and heading_key(next(iter(row.others.values()), "")) in _TOTALS:
            log.warning(f"Left out {row.place}, which is a total.")
            continue
        # Beside longitude and latitude, x and y are attributes like any other.
        unused = {name: row[name] for name in "xy" if row[name] and "lon" in row.cells}
        features.append(Feature(row.place.replace(str(path), place), _geometry(row), row.others | unused))
    return [Layer(path.stem, place, WGS84, features, crs_assumed=True)]
