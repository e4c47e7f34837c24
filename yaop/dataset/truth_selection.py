"""Deciding which images and labels are ground truth. Scoring, training and export all use this."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np

from yaop.dataset.finding_truth import decided_labels, with_decided_ground
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.formats.split_names import split_named
from yaop.records.rows import Image, Label, SiteStatus, TruthRule, ViewKind, Visit
from yaop.records.table import Table
from yaop.records.truth import Truth
from yaop.records.unmapped import on_unmapped_ground

Unverified = Literal["ignore", "truth"]
"""A command's override of the truth rule: whether unverified and inaccessible sites are ignored or are truth."""

RULE_SENTENCES: dict[TruthRule, str] = {
    "unless-rejected": "A site is ground truth unless a field visit rejected it.",
    "verified-only": "A site is ground truth only if a field visit confirmed it. Unverified sites count neither way.",
}
"""The sentence that describes each rule in dataset cards, leaderboards and scores."""


def rule_of(dataset: Dataset, unverified: Unverified | None = None) -> TruthRule:
    """Return the dataset's own rule, or the one that `unverified` asks for."""
    if unverified not in (None, *get_args(Unverified)):
        raise InputError(f'--unverified must be "ignore" or "truth", but it is "{unverified}".')
    if unverified == "truth":
        return "unless-rejected"
    if len(dataset.visits) and (unverified == "ignore" or not len(dataset.rules)):
        # Format 1 had no table of rules, and there any visit made the dataset verified-only.
        return "verified-only"
    return next((rule.value for rule in dataset.rules), "unless-rejected")


def view_kinds(views: str | Collection[str]) -> tuple[ViewKind, ...]:
    """Parse kinds of view from a list, or from text such as `ortho,optimal`."""
    asked = {word.strip().lower() for word in (views.split(",") if isinstance(views, str) else views)}
    if unknown := sorted(asked - set(get_args(ViewKind))):
        raise InputError(f'"{unknown[0]}" is not a kind of view. Choose from ortho, optimal and multi.')
    return tuple(kind for kind in get_args(ViewKind) if kind in asked)


def choose_images(
    images: Table[Image], name: object, *, split: str | None = None, views: str | Collection[str] | None = None
) -> Table[Image]:
    """Select images by split and kind of view, whether reviewed or not. `name` is their source in messages."""
    if split is not None:
        wanted = split_named(split)
        if wanted is None or not (mask := images.has("split", [wanted])).any():
            present = ", ".join(sorted(filter(None, set(images.column("split")))))
            hint = f"It has: {present}." if present else "It has no splits; make them with `yaop dataset split`."
            raise InputError(f'{name} has no images in a split "{split}". {hint}')
        images = images.where(mask)
    if views:
        kinds = view_kinds(views)
        if not (mask := images.has("view.kind", kinds)).any():
            present = ", ".join(sorted(filter(None, set(images.column("view.kind")))))
            hint = f"It has: {present}." if present else "Its images have no cameras; leave out --views."
            raise InputError(f"{name} has no {' or '.join(kinds)} views{f' in {split}' if split else ''}. {hint}")
        images = images.where(mask)
    return images


def latest_visits(visits: Table[Visit]) -> dict[str, Visit]:
    """Return the latest visit to each visited site, by site id. That visit gives the site its status."""
    return {visit.site_id: visit for visit in sorted(visits, key=lambda visit: (visit.date, visit.sequence))}


def unverified_sites(dataset: Dataset) -> list[str]:
    """Return the ids of the sites that the truth rule decides: those that no visit has confirmed or rejected.

    A site that was made only to describe a box is left out until it is visited, so describing a box changes no score.
    """
    visits = latest_visits(dataset.visits)
    unvisited = dataset.sites.where(~dataset.sites.has("origin", ["described"])).without(visits)
    return [*unvisited.column("id"), *(site for site, visit in visits.items() if visit.status == "inaccessible")]


def without_unaccepted_outlines(labels: Table[Label]) -> Table[Label]:
    """Return the labels with only their boxes wherever an outline is proposed or dismissed."""
    if labels.arrow["outline_state"].null_count == len(labels):
        return labels
    unaccepted = labels.has("outline_state", ["proposed", "dismissed"])
    for name in ("outline", "outline_state", "outlined_by"):
        labels = labels.with_column(name, np.where(unaccepted, np.array(None), labels.column(name)))
    return labels


def truth_of(
    dataset: Dataset,
    *,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    unverified: Unverified | None = None,
) -> Truth:
    """Return the reviewed images of a split, with their ground truth, ignored regions and hard negatives.

    A training view that shows a kept or rejected finding counts as reviewed, on that finding's ground.
    """
    rule = rule_of(dataset, unverified)
    images = choose_images(dataset.images, dataset, split=split, views=views)
    decided = decided_labels(dataset)
    decided = decided.where(decided.has("image_id", images.column("id")))
    images = images.where(images.column("reviewed") | images.has("id", decided.column("image_id")))
    labels = dataset.labels.where(
        dataset.labels.has("image_id", images.column("id")) & ~dataset.labels.has("state", ["dismissed"])
    )
    labels = without_unaccepted_outlines(with_decided_ground(labels, images, decided))
    images = images.with_column("reviewed", np.ones(len(images), bool))
    visits = latest_visits(dataset.visits)
    statuses: dict[str, SiteStatus] = {site: visit.status for site, visit in visits.items()}
    reasons = {site: visit.reason or "unstated" for site, visit in visits.items() if visit.status == "rejected"}

    confirmed = labels.has("site_id", (site for site, status in statuses.items() if status == "confirmed"))
    rejected = labels.has("site_id", reasons)
    # A site or box that a model found is left out until it is accepted or confirmed. It is not even an ignored region,
    # because that would hide the model's own false positives.
    by_model = labels.has("origin", ["model"]) | labels.has(
        "site_id", dataset.sites.where(dataset.sites.has("origin", ["model"])).column("id")
    )
    accepted = labels.has("state", ["accepted"]) | (by_model & confirmed)
    unsure = labels.has("site_id", unverified_sites(dataset) if rule == "verified-only" else ())
    # Most of the box around a kept finding may be unknown ground, but the finding itself is known.
    unmapped = on_unmapped_ground(labels) & ~labels.has("id", decided.column("id"))
    with_ignored = labels.with_column("crowd", labels.column("crowd") | unsure | ~accepted | unmapped)
    return Truth(
        name=str(dataset),
        categories=dataset.categories,
        images=images,
        labels=with_ignored.where(~rejected & (accepted | ~by_model)),
        files=dataset,
        rejected=labels.where(rejected),
        sites=dataset.sites,
        statuses=statuses,
        reasons=reasons,
        left_out=dataset.images.without(images.column("id")),
        parent_class=dataset.parent_class,
        version=dataset.hash,
        rule=rule,
    )
