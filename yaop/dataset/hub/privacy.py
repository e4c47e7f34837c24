"""Which pixels may be published, and where else observers' names may hide."""

import re
from pathlib import Path
from typing import Literal

from yaop.dataset.hub.release import Tables, attributes_of
from yaop.errors import InputError
from yaop.formats.pictures import open_picture
from yaop.records.rows import Image, Visit
from yaop.records.table import Table

PixelChoice = Literal["licensed", "all", "none"]

_NO_LICENCE = re.compile(r"|\?+|-+|unknown|none|n/?a|undefined", re.IGNORECASE)
_CLOSED = re.compile(r"proprietary|private|confidential|all rights reserved", re.IGNORECASE)
_OPEN = re.compile(
    r"cc[ _-]?(0|by|zero)|(https?://)?creative ?commons|public domain|mit( licen[cs]e)?$|apache|bsd|odbl|odc-by|pddl"
    r"|cdla|ogl\b|open government licen[cs]e",
    re.IGNORECASE,
)
# JFIF's and Adobe's segments say only how to decode a JPEG.
_PLAIN_SEGMENTS = ("APP0", "APP14")


def is_licence(text: str | None) -> bool:
    """Whether the text states any terms, as against none or a word for none."""
    return not _NO_LICENCE.fullmatch((text or "").strip())


def is_licensed(image: Image, stated: str | None) -> bool:
    """Whether pixels may be passed on: their licence is a well-known open one, or they have none and one is stated.

    Google's terms forbid it, whatever licence someone gave the frames.
    """
    if image.source == "google-earth":
        return False
    if is_licence(image.licence):
        return bool(_OPEN.match(str(image.licence).strip()))
    return is_licence(stated) and not _CLOSED.search(str(stated))


def metadata_text(path: Path) -> str:
    """All that an image file carries besides its pixels (EXIF, XMP, comments, GeoTIFF tags), as searchable text."""
    with open_picture(path, path) as picture:
        if picture.format == "PNG":
            # Text may follow the pixels.
            picture.load()
        parts = [data for marker, data in getattr(picture, "applist", ()) if marker not in _PLAIN_SEGMENTS]
        parts += [value for value in picture.info.values() if isinstance(value, str | bytes)]
        parts += getattr(picture, "tag_v2", {}).values()
    spelt = [part if isinstance(part, bytes) else str(part).encode(errors="replace") for part in parts]
    # Windows writes its own EXIF fields in UTF-16, at an even or an odd place.
    return "\n".join(
        text
        for data in spelt
        for text in (data.decode(errors="replace"), *(data[odd:].decode("utf-16-le", "replace") for odd in (0, 1)))
    )


def observer_pattern(visits: Table[Visit]) -> re.Pattern[str] | None:
    """Matches any observer's name. Initials are too short to tell from other text."""
    names = {name.strip() for visit in visits for name in re.split(r"[,;/&+、，；]| and ", visit.observer or "")}
    # Chinese and Japanese names are listed with mere spaces between them.
    names.update(re.findall(r"[\u3400-\u9fff]{2,}", " ".join(names)))
    telling = sorted(re.escape(name) for name in names if len(name.encode()) > 3)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(telling)})(?![a-z])", re.IGNORECASE) if telling else None


def require_no_observer(tables: Tables, observers: re.Pattern[str], name: object) -> None:
    """Stop if free text that is in the hash, and so cannot be left out, names an observer."""
    texts = [(f'the description of the site "{site.name}"', site.description) for site in tables["sites"]]
    texts += [
        (f'the attribute "{key}" of the site "{site.name}"', str(value))
        for site in tables["sites"]
        for key, value in attributes_of(site.attributes).items()
    ]
    texts += [(f'the reason for the QA decision "{row.id}"', row.reason) for row in tables["decisions"]]
    for place, text in texts:
        if found := observers.search(text or ""):
            raise InputError(
                f'{name}: {place} names the observer "{found[0]}". That text is part of the version, so it cannot '
                "stay home. Remove the name and commit, or publish observers with --with-observers."
            )
