"""Choose the sites of a field trip, and put them in order."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from yaop.curation.field.route import driving_order
from yaop.dataset.finding_review import sites_by_finding
from yaop.dataset.finding_truth import decided_findings
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import latest_visits
from yaop.errors import InputError, counted
from yaop.formats.decision_sheets import read_site_ids
from yaop.geometry.gcj02 import in_china, to_gcj02
from yaop.progress import log
from yaop.records.rows import Site, SiteStatus

SitesChoice = str | os.PathLike[str] | Collection[str | os.PathLike[str]]
"""One or more of these: a site's id, its name, or a CSV or XLSX file that has the column site_id."""

MAX_STOPS = 10_000
"""The most sites in one field kit. It is far more than a team can visit, and bounds the time to find the route."""


@dataclass(frozen=True)
class Stop:
    """A site to visit. Positions are longitude and latitude."""

    number: int
    site: Site
    status: SiteStatus
    wgs84: tuple[float, float] | None

    @property
    def title(self) -> str:
        return f"{self.number}. {self.site.name}"

    @property
    def gcj02(self) -> tuple[float, float] | None:
        """The position in GCJ-02, which Chinese map apps use, or None outside China."""
        if self.wgs84 is None or not in_china(*self.wgs84):
            return None
        lon, lat = to_gcj02(*self.wgs84)
        return float(lon), float(lat)


def position_of(site: Site) -> tuple[float, float] | None:
    """Return a point that is on the site, even if its outline is a crescent."""
    if site.geometry is None:
        return None
    point = shapely.from_wkb(site.geometry).representative_point()
    return point.x, point.y


def _named_sites(dataset: Dataset, choice: SitesChoice) -> list[Site]:
    names: list[str] = []
    for text in map(str, [choice] if isinstance(choice, str | os.PathLike) else choice):
        names += read_site_ids(Path(text)) if text.lower().endswith((".csv", ".xlsx")) else [text]
    by_key: dict[str, list[Site]] = {}
    for site in dataset.sites:
        by_key.setdefault(site.name.casefold(), []).append(site)
    by_key |= {name.casefold(): [site] for site in dataset.sites for name in site.covers or ()}
    by_key |= {name: [site] for name, site in sites_by_finding(dataset.sites).items()}
    if unknown := [name for name in names if name.casefold() not in by_key]:
        more = f", nor {counted(len(unknown) - 1, 'other')} that were chosen" if len(unknown) > 1 else ""
        raise InputError(
            f'{dataset} has no site with the id or name "{unknown[0]}"{more}. '
            "`yaop dataset export-sites` lists the sites that it has."
        )
    return list({site.id: site for name in names for site in by_key[name.casefold()]}.values())


def choose_sites(dataset: Dataset, statuses: Collection[str], sites: SitesChoice | None, kept: bool) -> list[Site]:
    """Return the sites to visit, as `export_field_kit` describes. A visit's verdict outranks a decision."""
    visits, decided = latest_visits(dataset.visits), decided_findings(dataset)
    named = dataset.sites.rows if sites is None else sorted(_named_sites(dataset, sites), key=lambda site: site.id)
    listed = [site for site in named if not site.withdrawn]
    wanted = [site for site in listed if (visits[site.id].status if site.id in visits else "unverified") in statuses]
    if sites is not None and len(wanted) < len(named):
        log.warning(
            f"the kit leaves out {len(named) - len(wanted):,} of the chosen sites, which are not "
            f"{' or '.join(statuses)}, or were deleted from their inventory. --status chooses other statuses."
        )
    if kept:
        return [site for site in wanted if site.decision == "keep"]
    judged = {site for site, visit in visits.items() if visit.status != "inaccessible"}
    rejected = {site.id for site in decided if site.decision == "reject"} - judged
    chosen = [site for site in wanted if site.id not in rejected]
    if len(chosen) < len(wanted):
        log.info(f"Left out {counted(len(wanted) - len(chosen), 'rejected finding')}.")
    return chosen


def plan_stops(dataset: Dataset, sites: list[Site], start: tuple[float, float] | None) -> list[Stop]:
    """Return these sites in driving order. Those with no position come last."""
    known: dict[str, SiteStatus] = {site: visit.status for site, visit in latest_visits(dataset.visits).items()}
    wanted = [(site, position_of(site)) for site in sites]
    if len(wanted) > MAX_STOPS:
        raise InputError(
            f"{dataset} has {len(wanted):,} sites to visit, but a field kit holds at most {MAX_STOPS:,}. "
            "Choose fewer with --status, --site or --kept, or make a dataset of a smaller area."
        )
    placed = [pair for pair in wanted if pair[1]]
    ordered = [placed[index] for index in driving_order(np.array([position for _, position in placed]), start)]
    ordered += [pair for pair in wanted if not pair[1]]
    return [
        Stop(number, site, known.get(site.id, "unverified"), position)
        for number, (site, position) in enumerate(ordered, 1)
    ]
