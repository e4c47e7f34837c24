"""Turning labels in views into sites on the ground, and proposing those sites in the other views."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.dataset.projection import Projector, off_terrain
from yaop.dataset.site_finding import SiteFinder
from yaop.dataset.site_labels import SAME_IOU, outline_inside, project_sites
from yaop.dataset.site_shapes import (
    CastLabel,
    Trust,
    best_first,
    cast_label,
    is_cut,
    label_trust,
    site_trust,
    with_outline,
    with_trust_of,
)
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.geometry.box_math import iou
from yaop.records.rows import Label, Site
from yaop.records.table import Table
from yaop.records.truth import boxes_of


@dataclass(frozen=True)
class Placed:
    """The result of `place_labels`."""

    sites: dict[int, str]
    """The id of the site of each label that was placed, by the label's id."""
    new_sites: int
    outlined: list[str]
    """The ids of the sites whose outline changed, or was accepted."""
    proposed: int
    """The number of proposals that those sites have in other views."""
    outlines_proposed: int
    """The number of accepted boxes in other views that were offered a new outline."""
    linked: int
    """The number of boxes in other views that had no site, and now belong to one of these."""
    unplaced: dict[int, str]
    """Why a label in a view could not be cast onto the ground, by the label's id."""
    changed: int
    """The number of labels that were added, changed or removed."""


def _shows_site_outline(projector: Projector, site: Site, cast: CastLabel) -> bool:
    """Return whether a label's outline was projected from its site. Casting it back would only blur the site."""
    if site_trust(site) <= Trust.BOX or site.geometry is None or cast.label.outline is None:
        return False
    showings = projector.showings_in(cast.image, {site.id: shapely.from_wkb(site.geometry)}, traced=True)
    return any(outline_inside(cast.label, showing) == cast.label.outline for showing in showings)


def _reshaped(
    projector: Projector, site: Site, casts: Sequence[CastLabel], earlier: Sequence[Label], overwrite: bool
) -> Site:
    """Return a site with the outline that these labels give it. Its `earlier` labels may complete that outline."""
    trust, fresh = site_trust(site), []
    for cast in sorted(casts, key=best_first):
        label = cast.label
        # A projected label, or a box that the frame cuts, replaces only a shape that is trusted less than its own.
        weak = label.origin == "projected" or (label_trust(label) == Trust.BOX and is_cut(label, cast.image))
        if not overwrite and label_trust(label) < trust + weak:
            continue
        if overwrite or not _shows_site_outline(projector, site, cast):
            fresh.append(cast)
        elif not fresh and label_trust(label) > trust:
            return with_trust_of(site, label)
    if not fresh:
        return site
    best, others = fresh[0], []
    if label_trust(best.label) > Trust.BOX and is_cut(best.label, best.image):
        rest = (cast_label(projector, label) for label in earlier if label.id not in {one.label.id for one in casts})
        others = [one for one in (*casts, *rest) if one and one is not best and label_trust(one.label) > Trust.BOX]
    return with_outline(site, best, sorted(others, key=best_first))


def _link_existing_boxes(dataset: Dataset, proposals: list[Label]) -> list[Label]:
    """Where a proposal matches a box with no site or a removed one, give that box the site and drop the proposal."""
    labels, sites = dataset.labels, dataset.sites
    loose = labels.has("site_id", [None, *sites.column("id")[sites.has("withdrawn", [True])]])
    free = labels.where(loose & ~labels.has("state", ["dismissed"]) & ~labels.has("origin", ["unmapped"]))
    images, linked = set(free.column("image_id").tolist()), dict[int, Label]()
    for proposal in (one for one in proposals if one.image_id in images):
        near = free.where(free.has("image_id", [proposal.image_id]) & free.has("category_id", [proposal.category_id]))
        overlaps = iou(boxes_of(near).xyxy, np.array([proposal.x1, proposal.y1, proposal.x2, proposal.y2]))
        if overlaps.max(initial=0) >= SAME_IOU:
            linked[proposal.id] = replace(near.rows[int(overlaps.argmax())], site_id=proposal.site_id)
            free = free.without([linked[proposal.id].id])
    dataset.labels = labels.without(linked).upsert(linked.values())
    return list(linked.values())


def _cast_all(projector: Projector, label_ids: Collection[int]) -> tuple[list[CastLabel], dict[int, str]]:
    """Cast those of the labels that are accepted and in a view. Also return why any of them could not be cast."""
    images, labels = projector.dataset.images, projector.dataset.labels
    posed = labels.has("image_id", images.column("id")[~images.has("view.kind", [None])])
    # A crowd is several landslides or a sliver of one, so it makes no site.
    single = ~labels.has("origin", ["unmapped"]) & ~(labels.column("crowd") & labels.has("site_id", [None]))
    without_dem = set(images.column("id")[off_terrain(projector.dataset)].tolist())
    casts, unplaced = [], {}
    for label in labels.where(labels.has("id", label_ids) & labels.has("state", ["accepted"]) & posed & single):
        try:
            if label.image_id in without_dem:
                unplaced[label.id] = "its view is outside the elevation model"
            elif cast := cast_label(projector, label):
                casts.append(cast)
            else:
                unplaced[label.id] = "it shows no ground"
        except InputError as error:
            unplaced[label.id] = str(error)
    return casts, unplaced


def count_changed(old: Table[Label], new: Table[Label], site_ids: Collection[str]) -> int:
    """Return how many labels differ between two tables, which differ only in labels that these sites have or had."""
    ids = {key for table in (old, new) for key in table.column("id")[table.has("site_id", site_ids)].tolist()}
    before, after = (table.where(table.has("id", ids)).by_id for table in (old, new))
    return sum(before.get(key) != after.get(key) for key in ids)


def place_labels(dataset: Dataset, label_ids: Collection[int], *, overwrite: bool = False) -> Placed:
    """Give accepted labels in views their sites, outline those sites, and propose them in the other views.

    It changes only the tables of the open dataset. Labels in images with no camera are skipped. A label joins its own
    site, or else the one at its place, or else a new one. Its shape replaces the site's if it is trusted at least as
    much (see `Trust`), or with `overwrite`. No box that was drawn, accepted or dismissed moves.
    """
    projector, before = Projector(dataset), dataset.labels
    casts, unplaced = _cast_all(projector, label_ids)
    if not casts:
        return Placed({}, 0, [], 0, 0, 0, unplaced, 0)
    finder, by_site = SiteFinder(projector), defaultdict[str, list[CastLabel]](list)
    for cast in finder.joined(casts):
        by_site[cast.label.site_id or ""].append(cast)
    sites = [_reshaped(projector, finder.sites[x], own, finder.labels[x], overwrite) for x, own in by_site.items()]
    outlined = [site.id for site in sites if site != dataset.sites.by_id.get(site.id)]
    new_sites = len(by_site.keys() - dataset.sites.by_id.keys())
    joined = [cast.label for own in by_site.values() for cast in own]
    dataset.sites, dataset.labels = dataset.sites.upsert(sites), dataset.labels.upsert(joined)

    # A label that joins a site takes the place of the site's projected label in its image.
    own = {(label.image_id, label.site_id) for label in joined if label.origin != "projected"}
    labels = dataset.labels.where(dataset.labels.has("site_id", by_site) & dataset.labels.has("origin", ["projected"]))
    doubles = [label.id for label in labels if (label.image_id, label.site_id) in own and label.state != "dismissed"]
    dataset.labels = dataset.labels.without(doubles)

    projected = project_sites(dataset, [site.id for site in sites if site.origin == "drawn"], proposed=True)
    proposals, offers = projected.labels, projected.outlines_proposed
    if linked := _link_existing_boxes(dataset, proposals):
        site_ids, image_ids = {label.site_id or "" for label in linked}, {label.image_id for label in linked}
        offers += project_sites(dataset, site_ids, proposed=True, image_ids=image_ids).outlines_proposed
    return Placed(
        sites={cast.label.id: site_id for site_id, own in by_site.items() for cast in own},
        new_sites=new_sites,
        outlined=outlined,
        proposed=len(proposals) - len(linked),
        outlines_proposed=offers,
        linked=len(linked),
        unplaced=unplaced,
        changed=count_changed(before, dataset.labels, by_site),
    )
