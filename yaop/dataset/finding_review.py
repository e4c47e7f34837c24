"""`yaop dataset review`: storing a person's decisions to keep or reject a survey's findings."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.finding_truth import decided_findings, decided_labels, on_held_ground, training_views
from yaop.dataset.site_labels import project_sites
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.formats.decision_sheets import DecisionRow, read_decisions, require_no_faults
from yaop.formats.rasters.raster_file import closing_rasters
from yaop.progress import log
from yaop.records.rows import Site


@dataclass(frozen=True)
class FindingsReviewed:
    """What `review_findings` did. Every count but `images` is of findings that the file names."""

    kept: int
    rejected: int
    undecided: int
    changed: int
    """The findings that had another decision before, or none."""
    on_other_sites: int
    """The findings that lie on a site which the dataset already had. That site is left as it is."""
    held_out: int
    """The decided findings that reach into validation or test ground, and so change no ground truth."""
    unseen: int
    """The other decided findings that no training view shows."""
    images: int
    """The training views that show any decided finding of the dataset."""


def sites_by_finding(sites: Iterable[Site]) -> dict[str, Site]:
    """Return the sites by their own ids, and by the ids that later surveys gave them. The ids are in lower case."""
    sites = list(sites)
    again = {name.casefold(): site for site in sites if site.finding for name in site.finding.ids}
    return again | {site.id.casefold(): site for site in sites}


def _matched(dataset: Dataset, rows: list[DecisionRow]) -> tuple[dict[str, DecisionRow], int]:
    """Return each finding's row by its id in the dataset, and the number of rows that are about other sites."""
    sites = sites_by_finding(dataset.sites)
    covered = {name.casefold() for site in dataset.sites for name in site.covers or ()}
    matched, others, faults = dict[str, DecisionRow](), 0, []
    for row in rows:
        site = sites.get(row.site_id.casefold())
        if site and site.origin == "model":
            if (first := matched.setdefault(site.id, row)).choice != row.choice:
                faults.append(
                    f'{row.place} says {row.choice} for "{site.name}", but {first.place} says {first.choice}.'
                )
        elif row.site_id.casefold() in covered or (site and site.finding):
            others += 1
        elif site:
            faults.append(f'{row.place}: "{row.site_id}" is not a finding of a survey. Record a field visit instead.')
        else:
            faults.append(f'{row.place}: {dataset} has no finding "{row.site_id}".')
    require_no_faults(
        faults,
        f"Correct those rows. If the findings are not in the dataset yet, run `yaop survey --into {dataset}` again "
        "with the same model and options, which reuses its detections.",
    )
    return matched, others


def project_decided(dataset: Dataset) -> None:
    """During an edit, project the decided findings into the training views, which may be newer than the survey."""
    ids, views = decided_findings(dataset).column("id").tolist(), training_views(dataset).column("id").tolist()
    project_sites(dataset, ids, proposed=True, image_ids=set(views))


@closing_rasters()
def review_findings(
    dataset: str | os.PathLike[str], decisions: str | os.PathLike[str], *, encoding: str | None = None
) -> FindingsReviewed:
    """Apply a table of decisions, with the columns site_id and decision, to the findings that a survey added.

    In training, a kept finding is then ground truth and a rejected one is background. The rest of an unreviewed view
    stays unknown. A decision is not a field visit, and never changes the truth of validation or test ground.
    """
    root, rows = writable_root(dataset), read_decisions(Path(decisions), encoding)
    if not (filled := [row for row in rows if row.choice]):
        raise InputError(f"{decisions} has no decisions. Keep or reject some findings on the map, and save it again.")
    with edit_dataset(root) as edited:
        matched, on_other_sites = _matched(edited, filled)
        named = [
            replace(edited.sites.by_id[site_id], decision=None if row.choice == "undecided" else row.choice)
            for site_id, row in matched.items()
        ]
        changed = [site for site in named if site != edited.sites.by_id[site.id]]
        edited.sites = edited.sites.upsert(changed)
        project_decided(edited)
        decided, labels = decided_findings(edited), decided_labels(edited)
        decided = decided.where(decided.has("id", matched))
        held = on_held_ground(edited, decided)
        unseen = int((~held & ~decided.has("id", labels.column("site_id"))).sum())
    if unseen:
        log.warning(
            f"no rendered training view shows {unseen:,} of the decided findings, so they teach a model nothing yet. "
            f"Render views of their ground into {root}, put those in the train split, and apply this file again."
        )
    counts = Counter(site.decision for site in named)
    return FindingsReviewed(
        kept=counts["keep"],
        rejected=counts["reject"],
        undecided=counts[None] + len(rows) - len(filled),
        changed=len(changed),
        on_other_sites=on_other_sites,
        held_out=int(held.sum()),
        unseen=unseen,
        images=len(set(labels.column("image_id").tolist())),
    )
