"""Adding findings to a dataset as unverified sites, so that they can be reviewed, visited and used in training."""

import os
from collections.abc import Sequence
from itertools import count

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.dataset.finding_review import sites_by_finding
from yaop.dataset.site_labels import SAME_IOU, project_sites
from yaop.dataset.store import Dataset
from yaop.errors import counted
from yaop.geometry.frame import to_wkb
from yaop.progress import log
from yaop.records.rows import FindingFacts, Site
from yaop.survey.survey_findings import SurveyFinding


def _untouched(dataset: Dataset) -> set[str]:
    """Return the ids of earlier findings that nobody has decided on, visited or labelled."""
    sites, labels = dataset.sites, dataset.labels
    waiting = labels.has("state", ["proposed"]) & labels.has("origin", ["projected"])
    found = sites.column("id")[sites.has("origin", ["model"]) & sites.has("decision", [None])]
    return set(found) - set(dataset.visits.column("site_id")) - set(labels.column("site_id")[~waiting])


def _known_sites(dataset: Dataset, findings: Sequence[SurveyFinding], untouched: set[str]) -> dict[int, Site]:
    """Return the site that each finding repeats or lies on, if there is one, by the finding's position.

    A finding lies on a site if it contains the site's point, or shares half of the smaller area. An untouched finding
    counts only if it is the same landslide, so that it cannot keep a different outline out of the review.
    """
    sites, by_id = dataset.sites.rows, sites_by_finding(dataset.sites)
    outlines = np.array([finding.outline for finding in findings], object)
    places = shapely.from_wkb(dataset.sites.column("geometry"))
    found, site = shapely.STRtree(places).query(outlines, "intersects")
    shared = shapely.area(shapely.intersection(outlines[found], places[site]))
    new_area, old_area = shapely.area(outlines[found]), shapely.area(places[site])
    is_untouched, iou = dataset.sites.has("id", untouched)[site], shared / (new_area + old_area - shared)
    matches = np.where(is_untouched, iou >= SAME_IOU, shared >= np.minimum(new_area, old_area) / 2)
    # The last pair of each finding wins, so a site that a person worked on comes after an untouched one.
    known = {int(found[pair]): sites[site[pair]] for pair in np.lexsort([iou, ~is_untouched]) if matches[pair]}
    return known | {at: same for at, one in enumerate(findings) if (same := by_id.get(one.site_id.casefold()))}


def _with_unused_names(sites: list[Site], dataset: Dataset) -> list[Site]:
    """Number the names by survey, as in "Finding 3 (survey 2)", from the second survey on or if one is taken."""
    taken = set(dataset.sites.column("name"))
    first = 2 if dataset.sites.has("origin", ["model"]).any() else 1
    for number in count(first):
        suffix = f" (survey {number})" if number > 1 else ""
        in_use = suffix and any(name.endswith(suffix) for name in taken)
        if not in_use and taken.isdisjoint(site.name + suffix for site in sites):
            break
    return [replace(site, name=site.name + suffix) for site in sites]


def add_as_sites(
    dataset: str | os.PathLike[str],
    findings: Sequence[SurveyFinding],
    *,
    credit: str | None = None,
) -> int:
    """Add findings as sites, with proposed labels in every view, and return how many were added.

    `credit` is that of the imagery in the findings' pictures.

    A finding that repeats an untouched one of an earlier survey updates that site, which keeps its id and name. A
    finding on any other site is left out, even if that site was rejected.
    """
    with edit_dataset(dataset, create=True) as edited:
        untouched = _untouched(edited)
        known, new, updated = _known_sites(edited, findings, untouched), [], dict[str, Site]()

        def found_as(site: Site, finding: SurveyFinding) -> Site:
            facts = FindingFacts(
                ids=tuple(dict.fromkeys([*(site.finding.ids if site.finding else ()), finding.site_id])),
                picture=put_blob(edited.root, finding.picture, ".jpg") if finding.picture else None,
                credit=credit,
                slope_deg=finding.slope_deg,
                aspect_deg=finding.aspect_deg,
            )
            shape = {
                "geometry": to_wkb(finding.outline),
                "outlined_by": finding.outlined_by,
                "category": finding.category,
            }
            return replace(
                site, **shape, material=site.material or finding.material, score=finding.confidence, finding=facts
            )

        refreshed = set[str]()
        for position, finding in enumerate(findings):
            if (site := known.get(position)) is None:
                new.append(found_as(Site(id=finding.site_id, name=finding.name, origin="model"), finding))
            elif site.id in untouched and site.id not in refreshed:
                updated[site.id] = found_as(site, finding)
                refreshed.add(site.id)
            elif finding.site_id != site.id:
                site = updated.get(site.id, site)
                updated[site.id] = replace(site, covers=tuple(sorted({*(site.covers or ()), finding.site_id})))
        edited.sites = edited.sites.upsert([*updated.values(), *_with_unused_names(new, edited)])
        project_sites(edited, [*refreshed, *(site.id for site in new)], proposed=True)
    if refreshed:
        log.info(f"{dataset} already had {counted(len(refreshed), 'finding')} of this survey, which were updated.")
    if left_out := len(findings) - len(new) - len(refreshed):
        log.info(f"Left out {counted(left_out, 'finding')} on sites that {dataset} already has.")
    return len(new)
