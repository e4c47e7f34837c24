"""Turning labels in views into sites on the ground, and proposing those sites in the other views."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats
from yaop.dataset.projection import Projector, off_terrain
from yaop.dataset.site_labels import SAME_IOU, outline_inside, outlines_of, project_sites
from yaop.dataset.site_shapes import (
    CastLabel,
    Trust,
    cast_label,
    is_cut,
    label_trust,
    site_trust,
    with_outline,
    with_trust_of,
)
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.geometry.box_math import covered, iou
from yaop.geometry.outlines import appearance, drape
from yaop.records.class_names import class_key
from yaop.records.rows import Image, Label, Site, stable_id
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


def site_for(label: Label, image: Image, category: str) -> Site:
    """Return a new site for a box that has none.

    Until someone outlines or visits it, the site only describes the box, and the box stays ground truth under every
    rule.
    """
    tag = f"{stable_id('site', label.id):013x}"[-8:]
    return Site(id=f"drawn-{tag}", name=f"{image.name} {tag}", origin="described", category=category)


def points_of(sites: Table[Site]) -> dict[str, BaseGeometry]:
    """Return the point of each site that has no outline yet, and therefore no projected boxes, by site id."""
    sites = sites.where(~sites.has("withdrawn", [True]))
    shapes = shapely.from_wkb(sites.column("geometry"))
    points = shapely.get_dimensions(shapes) == 0
    return dict(zip(sites.column("id")[points], shapes[points], strict=True))


def _corners(label: Label) -> Floats:
    return np.array([label.x1, label.y1, label.x2, label.y2])


class SiteFinder:
    """Finds the site that a label shows, among a dataset's sites and those that earlier labels have made."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.sites = dict(dataset.sites.by_id)
        self._points, self._outlines = points_of(dataset.sites), outlines_of(dataset.sites)
        labels = dataset.labels
        drawn = labels.where(~labels.has("origin", ["projected"]) & labels.has("state", ["accepted"]))
        self._labels = defaultdict[str | None, list[Label]](list)
        for label in drawn.where(~drawn.has("site_id", [None])):
            self._labels[label.site_id].append(label)

    def labels_of(self, site_id: str) -> list[Label]:
        """Return the accepted labels of a site that were not projected from it."""
        return self._labels[site_id]

    def _likeness(self, cast: CastLabel, site_id: str) -> float:
        """Return how well a label fits a site's outline, as an IoU on the ground or else of their boxes in its view."""
        outline = self._outlines[site_id]
        shared = (cast.ground & outline).area
        on_ground = shared / (cast.ground.area + outline.area - shared)
        if on_ground >= SAME_IOU or not (seen := appearance(cast.sight, drape(cast.sight.surface, outline))):
            return on_ground
        # An outline that so far comes only from views which cut it may be a small part of the landslide.
        images, labels = self.dataset.images.by_id, self._labels[site_id]
        all_cut = labels and all(is_cut(label, images[label.image_id]) for label in labels)
        partial = all_cut and site_trust(self.sites[site_id]) != Trust.INVENTORY
        return max(on_ground, float((covered if partial else iou)(np.array(seen.box), _corners(cast.label))))

    def outlined_at(self, cast: CastLabel) -> list[str]:
        """Return the ids of the sites of a label's class whose outline is much the same as its own, the best first."""
        name, ids = class_key(self.dataset.categories.by_id[cast.label.category_id].name), list(self._outlines)
        near = compress(ids, shapely.intersects(cast.ground, list(self._outlines.values())))
        likeness = {site: self._likeness(cast, site) for site in near if class_key(self.sites[site].category) == name}
        return sorted((site for site in likeness if likeness[site] >= SAME_IOU), key=lambda site: -likeness[site])

    def sites_at(self, cast: CastLabel) -> list[str]:
        """Return the ids of the sites that a label may show, the most likely first."""
        label, image = cast.label, cast.image
        there = list(compress(self._points, shapely.covers(cast.ground, list(self._points.values()))))
        aimed_at = self.sites.get(image.view.target) if image.view else None
        centred = label.x1 <= image.width_px / 2 <= label.x2 and label.y1 <= image.height_px / 2 <= label.y2
        # An image shows other landslides too, so only a box in the middle or on its point means the camera's site.
        if aimed_at and not aimed_at.withdrawn and (aimed_at.id in there or (centred and not there)):
            there = [aimed_at.id]
        return self.outlined_at(cast) + there

    def new_site(self, label: Label) -> Site:
        """Return a site for this label alone. It is the same one each time."""
        category = self.dataset.categories.by_id[label.category_id].name
        site = site_for(label, self.dataset.images.by_id[label.image_id], category)
        return self.sites.get(site.id, site)

    def _may_join(self, cast: CastLabel, site_id: str) -> bool:
        """Return whether a label may join a site unasked. A site has one label in each image."""
        if any(other.image_id == cast.image.id for other in self._labels[site_id]):
            return False
        # A small landslide in the middle of a view must not take the place of the camera's site, if that has a shape.
        least = SAME_IOU if site_trust(self.sites[site_id]) == Trust.INVENTORY else SAME_IOU / 2
        return site_id not in self._outlines or self._likeness(cast, site_id) >= least

    def join(self, cast: CastLabel) -> CastLabel:
        """Return a label with its own site, or else the one at its place, or else a new one."""
        label = cast.label
        if label.site_id is None:
            found = (self.sites[site_id] for site_id in self.sites_at(cast) if self._may_join(cast, site_id))
            site = next(found, None) or self.new_site(label)
            label, self.sites[site.id] = replace(label, site_id=site.id), site
            self._labels[site.id].append(label)
        assert label.site_id
        self._outlines.setdefault(label.site_id, cast.ground)
        return CastLabel(label, cast.image, cast.sight, cast.ground)


def _best_first(cast: CastLabel) -> tuple[float, ...]:
    """Order labels by trust, then whole before cut, and then by how steeply they look down, which hides least."""
    tilt = cast.sight.camera.view.tilt
    return -label_trust(cast.label), is_cut(cast.label, cast.image), tilt, cast.label.id


def _shows_site_outline(projector: Projector, site: Site, label: Label) -> bool:
    """Return whether a label's outline was projected from its site. Casting it back would only blur the site."""
    if site_trust(site) <= Trust.BOX or site.geometry is None or label.outline is None:
        return False
    showings = projector.showings({site.id: shapely.from_wkb(site.geometry)}, [label.image_id], traced=True)
    return any(outline_inside(label, showing) == label.outline for showing in showings)


def _reshaped(
    projector: Projector, site: Site, casts: Sequence[CastLabel], earlier: Sequence[Label], overwrite: bool
) -> Site:
    """Return a site with the outline that these labels give it. Its `earlier` labels may complete that outline."""
    trust, fresh = site_trust(site), []
    for cast in sorted(casts, key=_best_first):
        label = cast.label
        # A projected label, or a box that the frame cuts, replaces only a shape that is trusted less than its own.
        weak = label.origin == "projected" or (label_trust(label) == Trust.BOX and is_cut(label, cast.image))
        if not overwrite and label_trust(label) < trust + weak:
            continue
        if overwrite or not _shows_site_outline(projector, site, label):
            fresh.append(cast)
        elif not fresh and label_trust(label) > trust:
            return with_trust_of(site, label)
    if not fresh:
        return site
    best, others = fresh[0], []
    if label_trust(best.label) > Trust.BOX and is_cut(best.label, best.image):
        rest = (cast_label(projector, label) for label in earlier if label.id not in {one.label.id for one in casts})
        others = [one for one in (*casts, *rest) if one and one is not best and label_trust(one.label) > Trust.BOX]
    return with_outline(site, best, sorted(others, key=_best_first))


def _link_existing_boxes(dataset: Dataset, proposals: list[Label]) -> list[Label]:
    """Where a proposal matches a box with no site or a removed one, give that box the site and drop the proposal."""
    labels, sites = dataset.labels, dataset.sites
    loose = labels.has("site_id", [None, *sites.column("id")[sites.has("withdrawn", [True])]])
    free = labels.where(loose & ~labels.has("state", ["dismissed"]) & ~labels.has("origin", ["unmapped"]))
    images, linked = set(free.column("image_id").tolist()), dict[int, Label]()
    for proposal in (one for one in proposals if one.image_id in images):
        near = free.where(free.has("image_id", [proposal.image_id]) & free.has("category_id", [proposal.category_id]))
        overlaps = iou(boxes_of(near).xyxy, _corners(proposal))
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
    finder, by_site = SiteFinder(dataset), defaultdict[str, list[CastLabel]](list)
    for cast in map(finder.join, sorted(casts, key=_best_first)):
        by_site[cast.label.site_id or ""].append(cast)
    sites = [_reshaped(projector, finder.sites[x], own, finder.labels_of(x), overwrite) for x, own in by_site.items()]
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
