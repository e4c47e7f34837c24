"""The columns of `yaop dataset export-sites`, and reading such a file back as the sites that it came from."""

from typing import Any

from yaop.formats.coordinate_headings import read_heading
from yaop.formats.sheets import heading_key

SITE_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("site_id", "name", "class", "status", "visited", "reason", "decision", "outline_from"), str),
    **dict.fromkeys(("area_m2", "slope_deg", "aspect_deg"), float),
    **dict.fromkeys(("material", "movement", "signs"), str),
    **dict.fromkeys(("lon", "lat"), float),
    "views": int,
    "description": str,
}
MARK = "outline_from"
"""Only a file of exported sites has this column."""
_WORKED_OUT = SITE_COLUMNS.keys() - {"site_id", "name", "material", "movement", "signs", "description"}
"""The columns that come from a site's shape, labels and visits. They would go stale if they were stored with it."""
_RESERVED = {heading_key(name) for name in (*SITE_COLUMNS, "fid", "geom", "geometry", "wkt")}
_PREFIX = "inventory_"


def column_for(attribute: str, taken: set[str], *, spreadsheet: bool) -> str:
    """Return the heading of an inventory's own column. `taken` has the `heading_key` of each one so far."""
    heading = attribute
    # In a spreadsheet, a second pair of coordinates would make the position ambiguous.
    if attribute.startswith(_PREFIX) or (spreadsheet and read_heading(attribute).axis):
        heading = _PREFIX + heading
    while heading_key(heading) in _RESERVED or heading_key(heading) in taken:
        heading = _PREFIX + heading
    return heading


def without_worked_out(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a feature's attributes without those that an export of sites added."""
    if MARK not in attributes:
        return attributes
    return {heading: value for heading, value in attributes.items() if heading not in _WORKED_OUT}


def original_headings(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the inventory's own columns under the headings that they had before the export."""
    restored: dict[str, Any] = {}
    for heading in sorted(attributes, key=len):
        original = heading.removeprefix(_PREFIX)
        restored[heading if original in restored else original] = attributes[heading]
    return restored
