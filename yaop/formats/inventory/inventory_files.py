"""Reading any inventory file, zip or folder as features in WGS 84."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from yaop.errors import InputError, counted
from yaop.formats.archive import unpacked
from yaop.formats.inventory import code_pages, earth, gis, json_maps, site_spreadsheets
from yaop.formats.inventory.features import Feature, Layer
from yaop.formats.inventory.reprojection import to_wgs84
from yaop.formats.sheets import heading_key
from yaop.formats.text import LegacyTextError, require_encoding
from yaop.progress import log

MAX_ZIP_DEPTH = 2
"""How deeply zips may be nested. Two allows a KMZ inside a zip, and stops a zip that contains itself."""

_Reader = Callable[[Path, str, str | None], list[Layer]]

_MAPS: dict[str, _Reader] = {
    ".kml": earth.read_kml,
    ".geprint": earth.read_geprint,
    ".shp": gis.read_shapefile,
    ".gml": gis.read_markup,
    **dict.fromkeys((".geojson", ".topojson", ".esrijson"), json_maps.read_json_map),
    **dict.fromkeys((".geojsonl", ".geojsons"), json_maps.read_json_lines),
    **dict.fromkeys((".gpkg", ".fgb", ".mif"), gis.read_plain),
}
_READERS: dict[str, _Reader] = _MAPS | {
    ".json": json_maps.read_json_map,
    ".gpx": gis.read_markup,
    **dict.fromkeys((".jsonl", ".ndjson"), json_maps.read_json_lines),
    **dict.fromkeys((".sqlite", ".tab", ".dxf", ".gmt"), gis.read_plain),
}
"""`_MAPS`, and the kinds of file that often hold something else, such as a walk or the position of a picture."""
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_ZIPS = (".zip", ".kmz")
_FORMATS = (
    "KML, KMZ, GeoJSON, GeoPackage, a shapefile, FlatGeobuf, a file geodatabase, MapInfo, GML, GPX, DXF, CSV, XLSX, "
    ".geprint, or a zip or folder of them"
)


def _is_geodatabase(path: Path) -> bool:
    return path.suffix.lower() == ".gdb" and (path / "a00000001.gdbtable").is_file()


def members_of(folder: Path) -> list[Path]:
    """Return a folder's map files, or its spreadsheets if it has none. Beside a map, those usually repeat its data."""
    paths = sorted(path for path in folder.rglob("*") if not path.name.startswith((".", "~$")))
    maps = [p for p in paths if _is_geodatabase(p) or (p.is_file() and p.suffix.lower() in (*_MAPS, *_ZIPS))]
    return maps or [path for path in paths if path.is_file() and path.suffix.lower() in (*_READERS, *_TABLES)]


def _layers(
    path: Path, place: str, encoding: str | None, position: str | None, depth: int = 0
) -> Iterator[tuple[Layer, bool]]:
    """Yield each layer, and whether it came from a zip."""
    suffix = path.suffix.lower()
    if _is_geodatabase(path):
        yield from ((layer, depth > 0) for layer in gis.read_with_gdal(path, place))
    elif path.is_dir():
        for member in members_of(path):
            yield from _layers(member, f"{place}/{member.relative_to(path).as_posix()}", encoding, position, depth)
    elif not path.exists():
        raise InputError(f"{place}: there is no such file. Check the path.")
    elif suffix in _ZIPS:
        if depth == MAX_ZIP_DEPTH:
            raise InputError(f"{place} is a zip inside {MAX_ZIP_DEPTH} others. Unpack it, and name the folder.")
        with unpacked(path) as folder:
            try:
                yield from _layers(folder, place, encoding, position, depth + 1)
            except InputError as error:
                raise InputError(str(error).replace(str(folder), place)) from None
    elif suffix in (*_READERS, *_TABLES, ".txt"):
        read = _READERS.get(suffix) or partial(site_spreadsheets.read_table, position=position)
        try:
            yield from ((layer, depth > 0) for layer in read(path, place, encoding))
        except LegacyTextError as error:
            raise InputError(f"{error} Or name its code page with --encoding, such as gbk or cp1252.") from None
    else:
        raise InputError(f"{place} is not a kind of file that contains sites. Give {_FORMATS}.")


def _drop_unplaced(layer: Layer) -> None:
    unplaced = [feature for feature in layer.features if feature.geometry is None or feature.geometry.is_empty]
    if unplaced:
        log.warning(f"Left out {counted(len(unplaced), 'feature')} with no position, the first at {unplaced[0].place}.")
        layer.features = [feature for feature in layer.features if feature.geometry]


def _matching(features: list[Feature], where: str, path: Path) -> list[Feature]:
    column, equals, wanted = (part.strip() for part in where.partition("="))
    if not equals:
        raise InputError(f'--where "{where}" is not COLUMN=VALUE, such as kind=scar.')
    headings = {heading for feature in features for heading in feature.attributes}
    if not (named := [heading for heading in sorted(headings) if heading_key(heading) == heading_key(column)]):
        raise InputError(f'{path} has no column "{column}". It has: {", ".join(sorted(headings)) or "none"}.')
    values = [str(feature.attributes.get(named[0], "")).removesuffix(".0") for feature in features]
    kept = [feature for feature, value in zip(features, values, strict=True) if value.casefold() == wanted.casefold()]
    if not kept:
        raise InputError(f"{path}: nothing has {where}. Its values include: {', '.join(sorted(set(values))[:10])}.")
    return kept


def read_features(
    path: Path, *, crs: str | None, layer: str | None, where: str | None, encoding: str | None, position: str | None
) -> list[Feature]:
    """Return one or more features, each with a geometry. If several layers are read, each gets a `layer` attribute."""
    require_encoding(encoding)
    names: list[str] = []
    chosen: list[Layer] = []
    for found, zipped in _layers(path, str(path), encoding, position):
        _drop_unplaced(found)
        # The code page of a zip entry's name is guessed from the layer's location, so reproject it first.
        if found.features and (layer in (None, found.name) or (zipped and not found.name.isascii())):
            to_wgs84(found, crs)
            if zipped:
                name = code_pages.entry_name(found.name, found, encoding)
                found.name, found.place = name, found.place.replace(found.name, name)
            if layer in (None, found.name):
                chosen.append(found)
        names += [found.name] * bool(found.features)
    if not names:
        raise InputError(f"{path} contains no points or outlines. Give {_FORMATS}.")
    if not chosen:
        raise InputError(f'{path} has no layer "{layer}". It has: {", ".join(dict.fromkeys(names))}.')
    several = len({found.name for found in chosen}) > 1
    for found in chosen:
        if found.undecoded:
            code_pages.decode_attributes(found, encoding)
        for feature in found.features if several else ():
            feature.attributes.setdefault("layer", found.name)
    if several:
        counts = ", ".join(f"{found.name} ({len(found.features):,})" for found in chosen)
        log.warning(f"{path} has several layers, and all are read: {counts}. Pick one with --layer.")
    features = [feature for found in chosen for feature in found.features]
    return _matching(features, where, path) if where else features
