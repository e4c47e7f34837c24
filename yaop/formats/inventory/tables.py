"""Sites in a spreadsheet: one to a row, as a pair of coordinates or as WKT."""

from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError
from yaop.formats.cells import is_blank, parse_number
from yaop.formats.degrees import Axis, parse_degrees, says_gcj02
from yaop.formats.inventory.features import GCJ02, WGS84, Feature, Layer
from yaop.formats.sheets import SheetRow, heading_key, read_sheet
from yaop.progress import log

_QUALIFIED = ("{}", "{} dd", "{} deg", "{} dms", "{} wgs84", "{} gcj02", "decimal {}", "gps {}", "wgs84 {}", "gcj02 {}")
_NAMES = {
    "lon": ("lon", "longitude", "long", "lng", "经度", "经度E", "东经", "中心经度", "经度坐标", "経度", "經度"),
    "lat": ("lat", "latitude", "纬度", "纬度N", "北纬", "中心纬度", "纬度坐标", "緯度"),
}
_COLUMNS = {
    **{axis: tuple(form.format(name) for name in names for form in _QUALIFIED) for axis, names in _NAMES.items()},
    "lon_side": ("E/W", "longitude ref", "lon ref"),
    "lat_side": ("N/S", "latitude ref", "lat ref"),
    "x": ("easting", "point_x", "x_coord", "x坐标"),
    "y": ("northing", "point_y", "y_coord", "y坐标"),
    "wkt": ("geometry", "geom", "the_geom", "wkt_geom"),
}
_TOTALS = ("total", "sum", "mean", "average", "合计", "总计")


def _coordinate(row: SheetRow, column: str, axis: Axis) -> float:
    try:
        return parse_degrees(row[column] + row[f"{axis}_side"], axis, row.headings.get(column, ""))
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
    if is_blank(row[east]) and is_blank(row[north]):
        return None
    position = _coordinate(row, east, "lon"), _coordinate(row, north, "lat")
    # Databases and receivers with no fix write an unknown position as zeros.
    return shapely.Point(position) if any(position) else None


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
    if rows and says_gcj02(rows[0].headings.get("lon") or rows[0].headings.get("x", "")):
        return [Layer(path.stem, place, GCJ02, features)]
    return [Layer(path.stem, place, WGS84, features, crs_assumed=True)]
