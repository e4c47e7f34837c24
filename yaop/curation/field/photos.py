"""Field photos: finding the ones that a form names, and where each was taken."""

import math
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from PIL.ExifTags import GPS, IFD

from yaop.curation.field.vocabulary import folded
from yaop.errors import InputError
from yaop.formats.pictures import IMAGE_SUFFIXES, open_picture


def geotag(photo: Path) -> tuple[float, float] | None:
    """The longitude and latitude in a photo's EXIF, if it had a fix."""
    with open_picture(photo, photo) as image:
        tags = image.getexif().get_ifd(IFD.GPSInfo)
    try:
        lon, lat = (
            sum(float(part) / 60**power for power, part in enumerate(tags[value]))
            * (-1 if str(tags[side]).upper().startswith(("W", "S")) else 1)
            for value, side in ((GPS.GPSLongitude, GPS.GPSLongitudeRef), (GPS.GPSLatitude, GPS.GPSLatitudeRef))
        )
    except (KeyError, TypeError, ValueError):
        return None
    # Phones with no fix write zeros, or fractions over zero.
    return (round(lon, 7), round(lat, 7)) if math.isfinite(lon + lat) and (lon or lat) and abs(lat) <= 90 else None


class PhotoFolder:
    """The photos in a folder and below it."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder of photos.")
        self.folder = folder
        self.files = sorted(
            path for path in folder.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
        )
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            for name in {path.name, path.stem}:
                self._by_name[folded(name)].append(path)

    def named(self, cell: str, place: str) -> list[Path]:
        """The photos that a cell lists, in any letter case, with or without suffix and folder."""
        names = filter(None, map(str.strip, re.split(r"[;,；，、\n]|(?<=\.jpg)\s+", cell, flags=re.IGNORECASE)))
        return [self._find(name, place) for name in names]

    def _find(self, name: str, place: str) -> Path:
        *folders, last = map(folded, PureWindowsPath(name).parts or (name,))
        found = self._by_name[last]
        if len(found) > 1 and folders:
            found = [path for path in found if folded(path.parent.name) == folders[-1]] or found
        if len(found) > 1:
            raise InputError(f'{place}: the photo "{name}" may be {found[0]} or {found[1]}. Give its folder too.')
        if not found:
            raise InputError(
                f'{place}: there is no JPEG or PNG photo "{name}" in {self.folder}. Name the folder with --photos.'
            )
        return found[0]
