"""Opening an orthophoto, or the relief picture of an elevation model."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from yaop.errors import InputError
from yaop.formats.rasters import remote
from yaop.formats.rasters.bands import Colours, TileColours
from yaop.formats.rasters.colouring import BandsChoice, Raster, StretchChoice, colours_of, decide_colouring
from yaop.formats.rasters.elevation import COPERNICUS_CREDIT
from yaop.formats.rasters.mosaic import Copernicus
from yaop.formats.rasters.picture_raster import rasters_beside
from yaop.formats.rasters.raster_sources import files_of, open_raster
from yaop.formats.rasters.relief import open_relief
from yaop.formats.rasters.xyz import Tiles
from yaop.geometry.pyramid import Source
from yaop.geometry.surface import Surface
from yaop.records.rows import Colouring

RELIEF = "relief"
"""The name of the imagery that is drawn from the DEM. A file or folder of this name is written as `./relief`."""
SYNTHETIC_TAG = "YAOP_SYNTHETIC"
"""A raster with this metadata item is synthetic, and every view of it is marked as synthetic too."""
_TILE_ZOOM = 20
"""The finest zoom at which imagery tiles are requested by default. Its pixels are under 0.15 m wide."""
_TILES_LAYOUT = "map tiles"


@dataclass(frozen=True, eq=False)
class Imagery:
    """An opened source of imagery, with the metadata of its files."""

    source: Source
    name: str
    synthetic: bool
    credit: str | None
    colouring: Colouring | None = None
    """The bands and the stretch that it is read with, or None for 8-bit colour that is read unchanged."""

    @property
    def is_relief(self) -> bool:
        return bool(self.colouring and self.colouring.relief)


def _tile_colouring(asked: Colours, recorded: Iterable[Colouring | None]) -> Colouring | None:
    """Return the colouring that the user asks for, now or earlier. Tiles cannot be sampled to measure one."""
    fitting = {(each.bands, each.stretch) for each in recorded if each and each.layout == _TILES_LAYOUT}
    bands, stretch = fitting.pop() if len(fitting) == 1 else (None, None)
    bands, stretch = asked.indexes or bands, asked.stretch or stretch
    return Colouring(bands=bands, stretch=stretch, layout=_TILES_LAYOUT) if bands or stretch else None


def _terms(source: object) -> tuple[bool, str | None]:
    """Return whether a source is synthetic, and its credit."""
    files = files_of(source)
    credits = sorted({credit for file in files if (credit := file.tags.get("TIFFTAG_COPYRIGHT"))})
    credit = COPERNICUS_CREDIT if isinstance(source, Copernicus) else "; ".join(credits) or None
    return any(SYNTHETIC_TAG in file.tags for file in files), credit


def _relief_imagery(surface: Surface | None, recorded: Iterable[Colouring | None]) -> Imagery:
    if surface is None or not surface.has_relief:
        raise InputError(
            "--imagery relief is drawn from an elevation model, so give one with --dem. "
            "If you meant a file or folder of that name, write ./relief."
        )
    relief = open_relief(surface, dict.fromkeys(each.relief for each in recorded if each and each.relief))
    name = f"the relief of {surface.name}"
    return Imagery(relief, name, *_terms(surface.pyramid.source), Colouring(relief=relief.recipe))


def open_imagery(
    location: str | os.PathLike[str],
    *,
    bands: BandsChoice = None,
    stretch: StretchChoice = None,
    recorded: Iterable[Colouring | None] = (),
    neighbours: bool = False,
    surface: Surface | None = None,
) -> Imagery:
    """Open a raster, a folder of rasters, a URL or a tile template, to be read as 8-bit colour.

    If bands and stretch are not given, they come from a `recorded` colouring of the same band layout, or else from the
    data. With `neighbours`, a single file is stretched together with the other images in its folder.

    The text `relief` gives the relief picture of `surface`, with a `recorded` recipe if there is one.
    """
    if location == RELIEF:
        if bands or stretch:
            raise InputError("--bands and --stretch are for photos, and have no effect on relief. Leave them out.")
        return _relief_imagery(surface, recorded)
    asked = colours_of(bands, stretch)
    source = open_raster(os.fspath(location), asked, _TILE_ZOOM)
    files = files_of(source)
    if isinstance(source, Tiles):
        colouring = _tile_colouring(asked, recorded)
        chosen = colours_of(colouring.bands, colouring.stretch) if colouring else asked
        source.bands = TileColours(chosen.indexes, chosen.stretch)
    else:
        rasters: list[Raster] = [*files]
        if neighbours and Path(location).is_file():
            rasters += rasters_beside(Path(location), files[0].layout)
        decided = decide_colouring(rasters, asked, recorded)
        for file in files:
            file.bands = decided[file.layout].colours
        colouring = decided[files[0].layout].colouring
    return Imagery(source, remote.shown(os.fspath(location)), *_terms(source), colouring)
