"""Reading an inventory as sites, whose ids depend on neither the order of the rows nor the file's format."""

import base64
import hashlib
import os
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.errors import InputError, counted
from yaop.formats.inventory.dissolved import separate_landslides
from yaop.formats.inventory.exported_sites import MARK, original_headings, without_worked_out
from yaop.formats.inventory.inventory_files import read_features
from yaop.formats.inventory.overlapping import boundary_among, copies_among
from yaop.formats.inventory.reprojection import is_gcj02
from yaop.formats.inventory.saved_views import HeightAt, saved_view
from yaop.formats.inventory.shapes import middle_of, outline_of
from yaop.formats.names import safe_name, xml_text
from yaop.formats.sheets import heading_key
from yaop.formats.terms import MATERIALS, MOVEMENTS, SIGNS, items_in, term_for
from yaop.geometry.frame import to_wkb
from yaop.geometry.gcj02 import from_gcj02
from yaop.progress import log
from yaop.records.rows import Site

# These are the column headings that fill each field of a site, in order of preference.
_HEADINGS = {
    "site_id": ("siteid",),
    "name": ("name", "sitename", "名称", "名稱", "滑坡名称", "灾害点名称", "site", "title", "id", "编号", "统一编号"),
    "description": ("description", "desc", "notes", "note", "comment", "remarks", "描述", "备注"),
    "material": ("material", "物质组成"),
    "movement": ("movement", "运动形式"),
    "signs": ("signs",),
}
_ID_DECIMALS = 5
"""The decimals of a degree that enter a site's id. Five is about a metre."""
_LEAST_AREA_DEG2 = 1e-12
"""The smallest outline, about 0.01 m². A smaller one would vanish when its corners are rounded for storage."""


@cache
def _headings_for(headings: tuple[str, ...]) -> dict[str, str]:
    by_key = {heading_key(heading): heading for heading in reversed(headings)}
    return {field: by_key[key] for field, keys in _HEADINGS.items() for key in reversed(keys) if key in by_key}


def _fields(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Site` that a feature's attributes fill. All other values go into `attributes`."""
    exported, attributes = MARK in attributes, without_worked_out(attributes)
    others, fields = dict(attributes), {}
    for field, heading in _headings_for(tuple(attributes)).items():
        cell = attributes[heading]
        text = ",".join(map(str, cell)) if isinstance(cell, list) else str(cell).strip()
        value: object = text.removesuffix(".0") if isinstance(cell, float) else text
        if field == "name":
            value = re.sub(r"[^\S\u3000]+", " ", xml_text(str(value))).strip()
        elif field == "material":
            value = term_for(text, MATERIALS)
        elif field == "movement":
            value = term_for(text, MOVEMENTS)
        elif field == "signs":
            signs = {term_for(item, SIGNS) for item in items_in(text)}
            value = None if None in signs else tuple(sign for sign in SIGNS if sign in signs)
        if value:
            fields[field] = value
            del others[heading]
    others = original_headings(others) if exported else others
    return fields | {"attributes": msgspec.json.encode(others, order="sorted").decode() if others else None}


def _lettered(site_id: str) -> str:
    # A spreadsheet would turn 007 or 3-12 into a number or a date.
    return site_id if site_id[0].isalpha() else f"site-{site_id}"


def site_id_of(name: str | None, middle: shapely.Point) -> str:
    """Return an id made of the start of the name and a digest of the position."""
    digest = hashlib.sha256(f"{middle.x:.{_ID_DECIMALS}f},{middle.y:.{_ID_DECIMALS}f}".encode()).digest()
    start = safe_name(name)[:24].rstrip("-") if name else "site"
    return _lettered(f"{start}-{base64.b32encode(digest[:5]).decode().lower()}")


def shape_of(site: Site) -> BaseGeometry:
    """Return the point or outline of a site that has one, as every site from an inventory does."""
    assert site.geometry is not None
    return shapely.from_wkb(site.geometry)


def has_value(site: Site, where: str) -> bool:
    """Return whether a site's feature met the condition `COLUMN=VALUE` when the site was read."""
    column, _, wanted = (part.strip() for part in where.partition("="))
    for heading, value in msgspec.json.decode(site.attributes or "{}").items():
        if heading_key(heading) == heading_key(column):
            return str(value).removesuffix(".0").casefold() == wanted.casefold()
    fields = _fields({column: wanted})
    if "site_id" in fields:
        return site.id.casefold() == _lettered(fields["site_id"]).casefold()
    pairs = [(getattr(site, field), value) for field, value in fields.items() if field != "attributes"]
    return any(str(old).casefold() == str(new).casefold() for old, new in pairs)


def _landslides(geometry: BaseGeometry) -> list[BaseGeometry]:
    """Return the outlines in a feature or, if it encloses no ground, its points and lines, one for each landslide."""
    outline = None if isinstance(geometry, shapely.Point) else outline_of(geometry)
    if outline is not None:
        # A dissolve can leave tiny slivers, which are not landslides.
        found = [one for one in separate_landslides(outline) if one.area >= _LEAST_AREA_DEG2]
        return found or [outline]
    return separate_landslides(geometry)


def read_sites(
    path: str | os.PathLike[str],
    *,
    crs: str | None = None,
    layer: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
    position: str | None = None,
    height_at: HeightAt | None = None,
) -> list[Site]:
    """Return the points and outlines of an inventory as sites, in WGS 84 and in order of id.

    `crs` is `gcj02` or any CRS that PROJ knows, and `where` is `COLUMN=VALUE`. `encoding` is for a text file, or for a
    shapefile that names no code page. `position` names a table's columns, as `LON,LAT` or `X,Y`, or its one column
    of WKT or of both angles. `height_at` is needed for saved views whose altitude is above the ground.
    """
    drafts, declared, reduced, split, rejected = [], dict[str, str](), [], [], 0
    for feature in read_features(Path(path), crs=crs, layer=layer, where=where, encoding=encoding, position=position):
        assert feature.geometry is not None
        if feature.pose and is_gcj02(crs):
            lon, lat = from_gcj02(feature.pose.lon, feature.pose.lat)
            feature.pose = replace(feature.pose, lon=float(lon), lat=float(lat))
        fields = _fields(feature.attributes)
        # The id is stored with composed accents, because that is how it is read back from a plan.
        own_id = _lettered(unicodedata.normalize("NFC", fields.pop("site_id"))) if "site_id" in fields else None
        if own_id and (first := declared.setdefault(own_id.casefold(), feature.place)) != feature.place:
            raise InputError(f'{first} and {feature.place} both have the site_id "{own_id}". Change one.')
        landslides = _landslides(feature.geometry)
        if MARK in feature.attributes:
            # An exported site is one landslide, even if its parts lie apart.
            landslides = [shapely.union_all(landslides)] if len(landslides) > 1 and landslides[0].area else landslides
            rejected += feature.attributes.get("status") == "rejected"
        split += [feature.place] * (len(landslides) > 1)
        for drawn in landslides:
            shape = drawn if drawn.area >= _LEAST_AREA_DEG2 else middle_of(drawn)
            reduced += [feature.place] * (not shape.area and len(shapely.get_coordinates(drawn)) > 1)
            alone = len(landslides) == 1
            site_id = own_id if own_id and alone else site_id_of(own_id or fields.get("name"), shape.centroid)
            drafts.append((site_id, to_wkb(shape), repr(fields), dict(fields), feature, shape))
    if rejected:
        log.warning(
            f"{path} has {counted(rejected, 'site')} that a field visit rejected. A site's status is not read from "
            "this file, so in another dataset they count as landslides. Delete them from the file to leave them out."
        )
    if split:
        log.warning(
            f"Parts that lie apart are read as separate landslides in {counted(len(split), 'feature')}, the first at "
            f"{split[0]}."
        )
    if reduced:
        log.warning(f"Shapes that enclose no area are read as points: {len(reduced):,}, the first at {reduced[0]}.")
    # Sorting by id, geometry and fields makes the result independent of the order of the rows.
    drafts.sort(key=lambda draft: draft[:3])
    shapes = [draft[-1] for draft in drafts]
    if (boundary := boundary_among(shapes)) is not None:
        raise InputError(
            f"{drafts[boundary][4].place} encloses most of the other outlines, so it looks like the boundary of the "
            "study area and not like a landslide. Pick the landslides with --layer or --where, or move the boundary to "
            "a file of its own."
        )
    sites, seen, last, repeats = [], Counter[str](), None, copies_among(shapes)
    for index, (site_id, wkb, content, fields, feature, shape) in enumerate(drafts):
        if last == (site_id, wkb, content) or index in repeats:
            continue
        last = (site_id, wkb, content)
        seen[site_id.casefold()] += 1
        if (count := seen[site_id.casefold()]) > 1:
            site_id = f"{site_id}-{count}"
        view = saved_view(feature.pose, site_id, middle_of(shape), height_at) if feature.pose else None
        sites.append(Site(id=site_id, name=fields.pop("name", site_id), geometry=wkb, saved_view=view, **fields))
    if copies := len(drafts) - len(sites):
        log.warning(f"{path}: left out {counted(copies, 'duplicate')} of another site or of its outline.")
    return sorted(sites, key=lambda site: site.id)
