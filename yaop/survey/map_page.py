"""`map.html`, which shows the findings over the imagery for review, and works without a network."""

import os
from itertools import zip_longest

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.capture.grids import metres_per_degree
from yaop.dataset.finding_review import sites_by_finding
from yaop.dataset.store import open_dataset
from yaop.pages.html import jpeg_uri, svg_path, write_page
from yaop.records.rows import stable_id
from yaop.survey.block_results import SearchResults
from yaop.survey.finding_pictures import MAX_PICTURES
from yaop.survey.inventory_matching import InventoryMatcher, InventoryMatches
from yaop.survey.monitoring import PLANS
from yaop.survey.survey_results import Survey


def _in_dataset(dataset: str | os.PathLike[str] | None) -> tuple[dict[str, str], dict[str, str]]:
    """Return, by the ids of findings, the dataset's decisions, and the names of its other sites on which they lie."""
    sites = [] if dataset is None else open_dataset(dataset).sites.rows
    own = sites_by_finding(sites)
    lying_on = {name: site.name for site in sites for name in site.covers or () if name not in own}
    lying_on |= {name: site.name for name, site in own.items() if site.origin != "model"}
    return {name: site.decision for name, site in own.items() if site.decision and name not in lying_on}, lying_on


def write_map(
    survey: Survey,
    results: SearchResults,
    area: BaseGeometry,
    credit: str | None,
    scored: tuple[InventoryMatcher, InventoryMatches] | None,
    into: str | os.PathLike[str] | None = None,
) -> None:
    """Write `map.html`. Its coordinates are metres from the north-west corner of the area.

    `into` is the dataset that the findings were added to. The review skips those that it has already settled.
    """
    west, south, east, north = area.bounds
    corner, scale = np.array([west, north]), np.multiply(metres_per_degree(area), [1, -1])

    def placed(bounds: tuple[float, ...]) -> list[float]:
        """Return the left, top, width and height of some bounds on the map."""
        first, last = ([[bounds[0], bounds[3]], [bounds[2], bounds[1]]] - corner) * scale
        return [round(float(value), 1) for value in (*first, *(last - first))]

    def path(shape: BaseGeometry) -> str:
        """Return a shape as an SVG path on the map. A point or a line is widened by 10 m, so that it shows."""
        shape = shape if shape.area else shape.buffer(10 / abs(scale[1]))
        return svg_path(shapely.transform(shape, lambda points: (points - corner) * scale))

    kinds, inventory = np.full(len(survey.findings), "found", object), []
    if scored:
        matcher, matches = scored
        kinds[matches.hit], kinds[matches.false_alarm] = "hit", "false"
        sites = zip(matcher.sites[matcher.counted], matches.missed[matcher.counted], strict=True)
        inventory = [(path(site), "missed" if missed else "mapped") for site, missed in sites]
    decisions, lying_on = _in_dataset(into)
    pictures = [finding.picture for finding in survey.findings[:MAX_PICTURES]]
    findings = [
        {
            "finding": finding,
            "path": path(finding.outline),
            "digest": stable_id(finding.outline.wkb_hex),
            "decision": decisions.get(finding.site_id, ""),
            "lies_on": lying_on.get(finding.site_id),
            "kind": kind,
            "picture": picture,
        }
        for finding, kind, picture in zip_longest(survey.findings, kinds, pictures)
    ]
    write_page(
        survey.folder / "map.html",
        "yaop.survey",
        "map.html",
        survey=survey,
        size=placed((west, south, east, north))[2:],
        origin=[west, north, *scale.tolist()],
        tiles=[(placed(bounds), jpeg) for bounds, jpeg in results.backdrops],
        ground=path(results.ground) if results.ground.area else "",
        holes=[(placed(hole.bounds), hole) for hole in survey.holes],
        findings=findings,
        inventory=inventory,
        plans=PLANS,
        credit=credit,
        jpeg_uri=jpeg_uri,
    )
