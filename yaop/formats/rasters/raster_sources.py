"""Opening the raster that a user names, and noticing when its files have changed."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from yaop.errors import InputError, counted
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import Bands
from yaop.formats.rasters.mosaic import Folder
from yaop.formats.rasters.raster_file import RasterFile
from yaop.formats.rasters.sidecars import stems_with_sidecars
from yaop.formats.rasters.xyz import Tiles, is_template
from yaop.progress import log, track

_SUFFIXES = {".tif", ".tiff", ".jp2", ".img", ".hgt", ".asc", ".dem", ".bil", ".dt1", ".dt2"}
_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp"}
_REMOTE_SCHEME = re.compile(r"(?i:[a-z][a-z0-9+]+)://|/vsi(?!zip/|gzip/|tar/)")
"""Matches a URL of any scheme, and GDAL's virtual file systems other than local archives."""
_PART_OF_FILE = re.compile(r"\w\w+:|/vsi")
"""Matches GDAL's names for a raster inside another file, such as `NETCDF:"dem.nc":height`."""


def _placed_pictures(pictures: list[Path], rasters: list[RasterFile]) -> list[RasterFile]:
    """Open the pictures among GIS rasters that are more tiles of the same kind. The others are taken to be previews."""
    sidecars, taken = cache(stems_with_sidecars), {Path(raster.location).with_suffix("") for raster in rasters}
    placed = [one for one in pictures if one.stem.lower() in sidecars(one.parent) and one.with_suffix("") not in taken]
    tiles = {}
    for path in placed:
        with suppress(InputError):
            if (tile := RasterFile(str(path), rasters[0].bands)).depth == rasters[0].depth:
                tiles[path] = tile
    if left := [path for path in placed if path not in tiles]:
        log.warning(
            f"Left out {counted(len(left), 'picture')}, such as {left[0]}, with no CRS or with other kinds of values "
            f"than {rasters[0].name} has."
        )
    return list(tiles.values())


def _folder(folder: Path, bands: Bands) -> RasterFile | Folder:
    if (folder / "hdr.adf").is_file():
        return RasterFile(str(folder), bands)
    found = [path for path in sorted(folder.rglob("*")) if not path.name.startswith(".") and path.is_file()]
    pictures = [path for path in found if path.suffix.lower() in _PICTURE_SUFFIXES]
    paths = [path for path in found if path.suffix.lower() in _SUFFIXES] or pictures
    if not paths:
        raise InputError(
            f"{folder} contains no rasters. Looked for: {', '.join(sorted(_SUFFIXES | _PICTURE_SUFFIXES))}."
        )
    if all(path.stem.isdecimal() and path.parent.name.isdecimal() for path in paths) and paths[0].parent != folder:
        template = folder / "{z}" / "{x}" / f"{{y}}{paths[0].suffix}"
        raise InputError(f'{folder} contains map tiles. Name them by a template: "{template}"')
    parts = [RasterFile(str(path), bands) for path in track(paths, f"Listing {folder.name}")]
    for other in (part for part in parts if part.depth != parts[0].depth):
        raise InputError(
            f"{parts[0].name} has {parts[0].depth} and {other.name} has {other.depth}, so they are not tiles of one "
            "raster. Name a single file, or keep imagery, heights and masks in folders of their own."
        )
    if paths is not pictures:
        parts += _placed_pictures(pictures, parts)
    return parts[0] if len(parts) == 1 else Folder(parts)


def open_raster(location: str, bands: Bands, default_zoom: int) -> RasterFile | Folder | Tiles:
    """Open a file, a folder of files, a URL or a tile template."""
    if not remote.is_url(location) and _REMOTE_SCHEME.search(location) and not Path(location).exists():
        raise InputError(f"{location}: remote rasters are read over HTTP only. Give its https:// address.")
    if is_template(location):
        return Tiles(location, bands, default_zoom)
    if remote.is_url(location):
        return RasterFile(location, bands)
    if location and Path(location).is_dir():
        return _folder(Path(location), bands)
    if not _PART_OF_FILE.match(location) and not Path(location).is_file():
        raise InputError(
            f'there is no raster "{location}". Name a file, a folder, a URL or a {{z}}/{{x}}/{{y}} template.'
        )
    return RasterFile(location, bands)


def is_raster_name(path: Path) -> bool:
    """Return whether a file's name is that of a raster, or of a picture that may have a world file."""
    return path.suffix.lower() in {*_SUFFIXES, *_PICTURE_SUFFIXES, ".vrt"} or path.name == "hdr.adf"


def files_of(source: object) -> list[RasterFile]:
    """Return the files of a source. The list is empty for map tiles, which cannot be listed."""
    return source.parts if isinstance(source, Folder) else [source] if isinstance(source, RasterFile) else []


def stamp_of(source: object) -> list[object]:
    """Return values that change when a source changes: its files' sizes and times, since hashing them would be slow."""
    parts: list[object] = [source.identity()] if isinstance(source, Tiles) else []
    for file in files_of(source):
        if file.remote:
            parts += [remote.identity(file.location), remote.revision(file.location)]
            continue
        stats = [Path(name).stat() for name in file.files if Path(name).is_file()]
        parts += [Path(file.location).name, *((stat.st_size, stat.st_mtime_ns) for stat in stats)]
    return parts


def tiles_stamp(source: object) -> list[object]:
    """Complete `stamp_of` for map tiles, with the finest zoom and the sizes and times of any tiles on disk."""
    if not isinstance(source, Tiles):
        return []
    stats = (path.stat() for zoom in range(source.zoom + 1) for path in source.files(zoom))
    return [source.zoom, *((stat.st_size, stat.st_mtime_ns) for stat in stats)]
