"""`yaop dataset info`: the counts that summarise a dataset."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from yaop.dataset.store import Dataset, DatasetRef, open_dataset
from yaop.dataset.stored_outlines import outline_states
from yaop.dataset.truth_selection import latest_visits, rule_of
from yaop.records.rows import TruthRule
from yaop.records.table import Table


@dataclass(frozen=True)
class Funnel:
    """The number of sites that were interpreted from imagery, and what field visits then found."""

    interpreted: int
    visited: int
    confirmed: int
    rejected: int
    inaccessible: int
    unverified: int
    rejected_by_reason: dict[str, int]


@dataclass(frozen=True)
class Info:
    """A summary of a dataset."""

    images: int
    labels: int
    """The number of accepted labels."""
    outlines: int
    """How many of those have an accepted outline."""
    sites: int
    classes: list[str]
    splits: dict[str, int]
    version: str | None
    """The hash of the version that was opened, or else of the last commit."""
    tags: list[str]
    hash: str
    """The hash of the current content, including uncommitted changes."""
    uncommitted: bool
    labels_by_class: dict[str, int]
    proposals: int
    proposed_outlines: int
    """The number of outlines that wait for a decision, on accepted boxes or on proposed ones."""
    outlined_by: dict[str, int]
    """How many of the accepted outlines each model drew. "ellipse" counts those that are only estimates."""
    not_reviewed: int
    partly_mapped: int
    """The number of images that have an unmapped region."""
    not_split: int
    views: dict[str, int]
    sources: dict[str, int]
    licences: dict[str, int]
    synthetic: bool
    field_verified: bool
    rule: TruthRule
    funnel: Funnel


def _counts(table: Table[Any], field: str) -> dict[Any, int]:
    return Counter(table.column(field).tolist())


def funnel_of(dataset: Dataset) -> Funnel:
    """Count the sites by the status that their latest visit gives them."""
    visits = latest_visits(dataset.visits).values()
    statuses = Counter(visit.status for visit in visits)
    reasons = Counter(visit.reason or "unstated" for visit in visits if visit.status == "rejected")
    unvisited = dataset.sites.without(visit.site_id for visit in visits).has("withdrawn", [None]).sum()
    return Funnel(
        interpreted=len(visits) + int(unvisited),
        visited=len(visits),
        confirmed=statuses["confirmed"],
        rejected=statuses["rejected"],
        inaccessible=statuses["inaccessible"],
        unverified=int(unvisited),
        rejected_by_reason=dict(reasons.most_common()),
    )


def info(dataset: DatasetRef) -> Info:
    """Count a dataset's images, labels, outlines and sites. No image file is read."""
    dataset = open_dataset(dataset)
    images, manifest = dataset.images, dataset.manifest
    unmapped = dataset.labels.has("origin", ["unmapped"])
    accepted = dataset.labels.where(dataset.labels.has("state", ["accepted"]) & ~unmapped)
    per_class, splits, views = _counts(accepted, "category_id"), _counts(images, "split"), _counts(images, "view.kind")
    version = dataset.version.hash if dataset.version else manifest.head
    states = outline_states(dataset.labels)
    outlined = dataset.labels.where(states == "accepted")
    return Info(
        images=len(images),
        labels=len(accepted),
        outlines=len(outlined),
        sites=int(dataset.sites.has("withdrawn", [None]).sum()),
        classes=[category.name for category in dataset.categories],
        splits={name: splits[name] for name in ("train", "val", "test") if name in splits},
        version=version,
        tags=manifest.tags_of(version),
        hash=dataset.hash,
        uncommitted=dataset.hash != version,
        labels_by_class={category.name: per_class.get(category.id, 0) for category in dataset.categories},
        proposals=int(dataset.labels.has("state", ["proposed"]).sum()),
        proposed_outlines=int((states == "proposed").sum()),
        outlined_by=dict(sorted(item for item in _counts(outlined, "outlined_by").items() if item[0])),
        not_reviewed=int((~images.column("reviewed")).sum()),
        partly_mapped=int(unmapped.sum()),
        not_split=splits.get(None, 0),
        views={kind: views[kind] for kind in ("ortho", "optimal", "multi") if kind in views},
        sources=dict(sorted(_counts(images, "source").items())),
        licences=dict(sorted((name or "unknown", count) for name, count in _counts(images, "licence").items())),
        synthetic=bool(images.column("synthetic").any()),
        field_verified=len(dataset.visits) > 0,
        rule=rule_of(dataset),
        funnel=funnel_of(dataset),
    )
