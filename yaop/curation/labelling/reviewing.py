"""Decide when an image counts as reviewed. Only reviewed images are used for training and scoring."""

import os
from collections.abc import Collection, Iterable

import numpy as np
import shapely

from yaop.curation.label_boxes import UnmappedGround, without_unmapped
from yaop.curation.undoing import undoable_edit
from yaop.dataset.site_finding import points_of
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import latest_visits
from yaop.errors import InputError, counted
from yaop.progress import log
from yaop.records.rows import Image
from yaop.records.table import Table


def images_named(dataset: Dataset, names: str | Iterable[str]) -> Table[Image]:
    """Return the images with these names, all of which must exist."""
    wanted = {names} if isinstance(names, str) else set(names)
    images = dataset.images.where(dataset.images.has("name", wanted))
    if unknown := sorted(wanted - set(images.column("name"))):
        raise InputError(f'{dataset} has no image "{unknown[0]}". Give the whole name, with its suffix.')
    return images


def _set_reviewed(dataset: Dataset, image_ids: Collection[int], reviewed: bool) -> int:
    before = dataset.images.column("reviewed")
    changed = dataset.images.has("id", image_ids) & (before != reviewed)
    if changed.any():
        dataset.images = dataset.images.with_column("reviewed", before ^ changed)
    return int(changed.sum())


def set_searched(dataset: Dataset, image_ids: Collection[int], searched: bool) -> None:
    """Record whether a person has searched the whole of these images, their unmapped ground included.

    The region of a searched image is dismissed and not deleted, so that it can come back.
    """
    by_hand = dataset.images.column("reviewed_by_hand").astype(object)
    by_hand[dataset.images.has("id", image_ids)] = searched or None
    dataset.images = dataset.images.with_column("reviewed_by_hand", by_hand)
    labels, state = dataset.labels, "dismissed" if searched else "accepted"
    regions = labels.has("origin", ["unmapped"]) & labels.has("image_id", image_ids) & ~labels.has("state", [state])
    if regions.any():
        dataset.labels = labels.with_column("state", np.where(regions, state, labels.column("state")))
        if searched:
            log.info(f"The unmapped ground of {counted(regions.sum(), 'image')} now counts as searched.")


def _missing_a_site(dataset: Dataset, image_ids: Collection[int]) -> set[int]:
    """Return the images whose footprint contains a site's point but which have no box for that site."""
    rejected = [site for site, visit in latest_visits(dataset.visits).items() if visit.status == "rejected"]
    points = points_of(dataset.sites.without(rejected))
    images = dataset.images.where(dataset.images.has("id", image_ids))
    pairs = shapely.STRtree(list(points.values())).query(shapely.from_wkb(images.column("footprint")), "intersects")
    shown = zip(images.column("id")[pairs[0]].tolist(), np.array(list(points), object)[pairs[1]], strict=True)
    boxed = set(zip(dataset.labels.column("image_id").tolist(), dataset.labels.column("site_id"), strict=True))
    return {image for image, site in shown if (image, site) not in boxed}


def mark_finished_images(dataset: Dataset, worked_on: Iterable[int]) -> int:
    """Mark images as reviewed if they have an accepted box, no proposal and no site without a box. Return how many.

    An image with no box is never marked here, since only a person can say that it is empty.
    """
    labels = without_unmapped(dataset.labels)
    accepted, proposed = (set(labels.column("image_id")[labels.has("state", [s])]) for s in ("accepted", "proposed"))
    settled = set(worked_on) & (accepted - proposed)
    return _set_reviewed(dataset, settled - _missing_a_site(dataset, settled), True)


def warn_of_unreviewed(dataset: Dataset, edited: Collection[int]) -> None:
    """Warn if any of these images, whose boxes were edited, is not reviewed."""
    images = dataset.images.where(dataset.images.has("id", edited) & ~dataset.images.column("reviewed"))
    if names := sorted(images.column("name")):
        others = f" and {counted(len(names) - 1, 'other image')}" if len(names) > 1 else ""
        log.warning(
            f"your edits of {names[0]}{others} are saved, but only a reviewed image trains or scores. When every "
            'landslide in an image has its box, or there is none, switch "reviewed" on or use "Mark as reviewed".'
        )


def mark_reviewed(
    folder: str | os.PathLike[str], images: str | Iterable[str], *, reviewed: bool = True, whole: bool | None = None
) -> int:
    """Mark the named images as completely labelled, even if they have no boxes. Return how many changed.

    `whole` says that their unmapped ground was searched too, so that it counts from now on. By default that is taken
    to be so when one image is named, and not when several are. `reviewed=False` makes that ground unmapped again.
    """
    with undoable_edit(folder, "Mark as reviewed" if reviewed else "Mark as not yet labelled") as dataset:
        named = images_named(dataset, images)
        ids, whole = named.column("id"), len(named) == 1 if whole is None else whole
        changed, partly = named.column("reviewed") != reviewed, named.has("id", UnmappedGround(dataset.labels).outlines)
        if whole or not reviewed:
            set_searched(dataset, ids, reviewed)
            changed |= partly & reviewed
        else:
            set_searched(dataset, ids[changed & ~partly], True)
            if partly.any():
                log.info(
                    f"The unmapped ground of {counted(partly.sum(), 'image')} is still ignored. If you searched it, "
                    "mark one image at a time, or pass whole=True in Python."
                )
        _set_reviewed(dataset, ids, reviewed)
        return int(changed.sum())
