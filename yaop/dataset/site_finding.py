"""Finding the site that a label in a view shows, or making one for it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.dataset.projection import Projector
from yaop.dataset.site_labels import SAME_IOU, outlines_of
from yaop.dataset.site_shapes import CastLabel, Trust, best_first, is_cut, label_trust, site_trust
from yaop.records.class_names import class_key
from yaop.records.rows import Image, Label, Site, stable_id
from yaop.records.table import Table

_LEAST_SHARED = 0.05
"""A label and a site that share less than this fraction of the smaller one's ground are only neighbours."""
_LEAST_OVERLAP = 0.2
"""A label continues a partial site only if the site fills at least this fraction of it."""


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


def _iou(first: BaseGeometry, second: BaseGeometry) -> float:
    shared = (first & second).area
    return float(shared and shared / (first.area + second.area - shared))


class SiteFinder:
    """Finds the site that a label shows, among a dataset's sites and those that earlier labels have made."""

    def __init__(self, projector: Projector) -> None:
        self._projector, self.dataset = projector, projector.dataset
        self.sites: dict[str, Site] = dict(self.dataset.sites.by_id)
        self._points, self._outlines = points_of(self.dataset.sites), outlines_of(self.dataset.sites)
        self._trust = {site_id: site_trust(self.sites[site_id]) for site_id in self._outlines}
        self.labels = defaultdict[str | None, list[Label]](list)
        """The accepted labels of each site that were not projected from it, by the site's id."""
        labels = self.dataset.labels
        own = ~labels.has("origin", ["projected"]) & ~labels.has("site_id", [None])
        for label in labels.where(own & labels.has("state", ["accepted"])):
            self.labels[label.site_id].append(label)

    def _is_partial(self, site_id: str) -> bool:
        """Return whether a site's outline comes only from views that cut it, and so may be a part of the landslide."""
        images, labels = self.dataset.images.by_id, self.labels[site_id]
        cut = bool(labels) and all(is_cut(label, images[label.image_id]) for label in labels)
        return cut and self._trust[site_id] != Trust.INVENTORY

    def _likeness(self, cast: CastLabel, site_id: str) -> float:
        """Return how well a label fits a site's outline: their IoU on the ground, or else in the label's view."""
        outline, label = self._outlines[site_id], cast.label
        on_ground = _iou(cast.ground, outline)
        if on_ground >= SAME_IOU or (cast.ground & outline).area < _LEAST_SHARED * min(cast.ground.area, outline.area):
            return on_ground
        # An ellipse may be far from the true shape, so boxes are compared unless both have a real outline.
        traced = min(label_trust(label), self._trust[site_id]) > Trust.BOX
        for showing in self._projector.showings_in(cast.image, {site_id: outline}, traced=traced):
            ours: BaseGeometry = shapely.box(label.x1, label.y1, label.x2, label.y2)
            theirs: BaseGeometry = shapely.box(*showing.appearance.box)
            if showing.outline_px and label.outline:
                ours, theirs = shapely.from_wkb(label.outline), showing.outline_px
            if self._is_partial(site_id) and (shared := ours & theirs).area >= _LEAST_OVERLAP * ours.area:
                ours = shared
            return max(on_ground, _iou(ours, theirs))
        return on_ground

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

    def _free_site_at(self, cast: CastLabel) -> Site | None:
        """Return the site that a label may join unasked, if there is one. A site has one label in each image."""
        for site_id in self.sites_at(cast):
            if all(other.image_id != cast.image.id for other in self.labels[site_id]):
                # A small landslide in the middle of a view must not take the place of the camera's own site.
                least = SAME_IOU if self._trust.get(site_id) == Trust.INVENTORY else SAME_IOU / 2
                if site_id not in self._outlines or self._likeness(cast, site_id) >= least:
                    return self.sites[site_id]
        return None

    def _add(self, cast: CastLabel, site: Site) -> CastLabel:
        """Record a label as one of this site, so that later labels are compared with its ground."""
        label, self.sites[site.id] = replace(cast.label, site_id=site.id), site
        if site.id not in self._outlines:
            self._outlines[site.id], self._trust[site.id] = cast.ground, label_trust(label)
        elif self._is_partial(site.id):
            self._outlines[site.id] |= cast.visible_ground
        if cast.label.site_id is None:
            self.labels[site.id].append(label)
        return CastLabel(label, cast.image, cast.sight, cast.ground)

    def joined(self, casts: Sequence[CastLabel]) -> list[CastLabel]:
        """Return the labels, each with its own site, or else the one at its place, or else a new one."""
        casts, done = sorted(casts, key=best_first), dict[int, CastLabel]()
        tree = shapely.STRtree([cast.ground for cast in casts])
        for index, cast in enumerate(casts):
            if index in done:
                continue
            site = self.sites.get(cast.label.site_id or "") or self._free_site_at(cast) or self.new_site(cast.label)
            done[index], before = self._add(cast, site), 0
            # A landslide that no frame holds is followed from view to view, so that its far end makes no second site.
            while len(done) > before and self._is_partial(site.id):
                before = len(done)
                for near in np.sort(tree.query(self._outlines[site.id], "intersects")).tolist():
                    if near not in done and not casts[near].label.site_id and self._free_site_at(casts[near]) == site:
                        done[near] = self._add(casts[near], site)
        return list(done.values())
