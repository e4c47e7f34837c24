"""Use the cameras to find views of one site that disagree, and visible sites that have no label."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.curation.label_boxes import by_image, without_unmapped
from yaop.curation.qa.findings import Finding, Suggestion, corners, finding_id
from yaop.curation.qa.scope import Scope
from yaop.dataset.projection import Projector
from yaop.dataset.site_labels import outline_marks, outlines_of
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import latest_visits
from yaop.errors import InputError, counted, without_python_hint
from yaop.geometry.box_math import covered, iou
from yaop.geometry.outlines import Appearance
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.class_names import find_classes
from yaop.records.rows import Image, Label, Site

_FITS_MAPPED_IOU = 0.5
"""A box fits a site's outline from an inventory if it has this IoU with the outline's projected box."""
_FITS_DRAWN_IOU = 0.3
"""The same limit for any other outline. It is lower, because an outline made from one box is itself rough."""
_SHARED_GROUND = 0.3
"""On the ground, a site's box should share at least this fraction with its boxes in other views."""
_PLAINLY_VISIBLE = 0.5
"""A site needs a box only in the views that show at least this fraction of it."""
_SMALLEST_PX = 8
"""A site needs no box if it covers less of the image than a square with this side, in pixels."""


class PosedImages:
    """The images of a scope whose cameras can be cast onto their terrain."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.projector = scope, Projector(scope.dataset)
        self.outlines = outlines_of(scope.dataset.sites)

    @cached_property
    def usable(self) -> dict[int, Image]:
        images, problems = {}, []
        for image in self.scope.images.where(~self.scope.images.has("view.kind", [None])):
            try:
                self.projector.sight(image)
                images[image.id] = image
            except InputError as error:
                problems.append(without_python_hint(str(error)))
        if problems:
            log.warning(f"sites were not checked in {counted(len(problems), 'view')}. The first problem: {problems[0]}")
        return images

    @cached_property
    def seen(self) -> dict[tuple[int, str], Appearance]:
        """How each site's outline appears in each image, by image id and site id."""
        showings = self.projector.showings(self.outlines, self.usable) if self.outlines and self.usable else []
        return {(showing.image.id, showing.key): showing.appearance for showing in showings}

    def suggestion(self, image: Image, site: Site, category_id: int) -> Suggestion:
        """Return a site's box and visible outline in an image that shows it."""
        (shown,) = self.projector.showings({site.id: self.outlines[site.id]}, [image.id], traced=True)
        outline, category = shapely.to_wkt(shown.outline_px, -1), self.scope.class_name(category_id)
        return Suggestion(image.name, corners(shown.appearance.box), category, outline, *outline_marks(site))


def is_plainly_visible(seen: Appearance) -> bool:
    """Return whether an image shows enough of a landslide that it should have a box."""
    return seen.visible >= _PLAINLY_VISIBLE and seen.area_px >= _SMALLEST_PX**2


def sites_to_label(dataset: Dataset) -> list[Site]:
    """Return the sites that have a place on the ground, and should have a box in each view that shows them."""
    statuses = {site: visit.status for site, visit in latest_visits(dataset.visits).items()}
    return [
        site
        for site in dataset.sites
        if site.geometry and not site.withdrawn and statuses.get(site.id) != "rejected"
        if site.origin != "model" or statuses.get(site.id) == "confirmed"
    ]


def _off_outline(views: PosedImages, site: Site, labels: list[Label]) -> Iterator[Finding]:
    """Yield the boxes that are not where the site's outline falls in their image."""
    least = _FITS_MAPPED_IOU if site.origin == "inventory" else _FITS_DRAWN_IOU
    seen = [views.seen.get((label.image_id, site.id)) for label in labels]
    fits = [
        float(iou(np.array(corners(label)), np.array(shown.box))) if shown else 0.0
        for label, shown in zip(labels, seen, strict=True)
    ]
    reference = [labels[int(np.argmax(fits))]] if max(fits) >= least else []
    for label, shown, fit in zip(labels, seen, fits, strict=True):
        if fit >= least:
            continue
        name = views.usable[label.image_id].name
        if shown:
            message = f'The box of "{site.name}" in "{name}" is not where its outline falls (IoU {fit:.2f}).'
            suggestion = views.suggestion(views.usable[label.image_id], site, label.category_id)
            found = views.scope.label_finding("views_disagree", 0.9 - fit / 2, [label], message, "replace", suggestion)
        else:
            message = f'"{name}" has a box for "{site.name}", but does not show that site.'
            found = views.scope.label_finding("views_disagree", 0.9, [label], message, "dismiss")
        images = (name, *(views.usable[other.image_id].name for other in reference))
        yield replace(found, images=images, labels=(*(other.id for other in reference), label.id))


def _off_each_other(views: PosedImages, site: Site, labels: list[Label]) -> Iterator[Finding]:
    """For a site with no outline, yield the boxes that cover other ground than most of its other boxes."""
    cast = [(label, views.projector.outline_of(views.usable[label.image_id], corners(label))) for label in labels]
    labels, ground = [label for label, shape in cast if shape], np.array([shape for _, shape in cast if shape], object)
    areas = shapely.area(ground)
    shared = shapely.area(shapely.intersection(ground[:, None], ground[None])) / np.minimum(areas[:, None], areas)
    for row, label in enumerate(labels):
        others = [index for index, other in enumerate(labels) if other.image_id != label.image_id]
        if others and (typical := float(np.median(shared[row, others]))) < _SHARED_GROUND:
            reference = labels[max(others, key=lambda other: shared[other].sum())]
            message = f'On the ground, a box of "{site.name}" overlaps its boxes in other views by only {typical:.0%}.'
            yield views.scope.label_finding("views_disagree", 0.9 - typical / 2, [reference, label], message)


def disagreeing_views(views: PosedImages) -> Iterator[Finding]:
    """Compare each box of a site with the site's outline or, if it has none, with its other boxes."""
    labels, by_site = views.scope.labels, defaultdict(list)
    for label in labels.where(~labels.has("site_id", [None]) & ~labels.column("crowd")):
        if label.image_id in views.usable:
            by_site[label.site_id].append(label)
    for site_id, own in by_site.items():
        check = _off_outline if site_id in views.outlines else _off_each_other
        yield from check(views, views.scope.dataset.sites.by_id[site_id], own)


def _missing_box(
    views: PosedImages, image: Image, site: Site, shape: BaseGeometry, labels: list[Label]
) -> Finding | None:
    """Return a finding if the image shows the site clearly but has no box for it."""
    own = {label.state for label in labels if label.site_id == site.id}
    if own - {"dismissed"}:
        return None
    boxes = np.array([corners(label) for label in labels if label.state != "dismissed"]).reshape(-1, 4)
    found = Finding(finding_id("unlabelled_site", image.name, site.id), "unlabelled_site", 0.7, (image.name,), "")
    if site.id in views.outlines:
        seen = views.seen.get((image.id, site.id))
        if seen is None or not is_plainly_visible(seen):
            return None
        spot = np.array(seen.box)
        # A box that belongs to no site may well be this one's.
        if (iou(boxes, spot) >= _FITS_MAPPED_IOU).any():
            return None
        message = f'{seen.visible:.0%} of "{site.name}" is visible, but it has no box.'
        if (category := find_classes([site.category], views.scope.dataset.categories)[0]) is not None:
            found = replace(found, suggestion=views.suggestion(image, site, category), remedy="add")
        found = replace(found, priority=0.6 + 0.3 * seen.visible)
    else:
        sight, place = views.projector.sight(image), shapely.get_coordinates(shape.centroid).T
        if sight is None or not sight.sees(*place).all():
            return None
        spot = np.tile(sight.to_pixels(*place)[0], 2) + np.array([-1, -1, 1, 1]) * _SMALLEST_PX / 2
        if covered(spot, boxes).any():
            return None
        message = f'The point of "{site.name}" is visible, but no box contains it.'
        found = replace(found, regions=(corners(spot),))
    if views.scope.unmapped.holds(Boxes.of([spot], image_id=image.id)).any():
        return None
    if own:
        message, found = f"{message} Its box here was dismissed.", replace(found, priority=0.35)
    return replace(found, message=message, site=site.id)


def unlabelled_sites(views: PosedImages) -> Iterator[Finding]:
    """Yield the visible sites that have no box in a reviewed image, where they would count as background."""
    dataset = views.scope.dataset
    sites = sites_to_label(dataset)
    if not sites or not views.usable:
        return
    shapes, labels = shapely.from_wkb([site.geometry for site in sites]), by_image(without_unmapped(dataset.labels))
    for image, near in views.projector.images_near(shapes):
        if image.reviewed and image.id in views.usable:
            yield from filter(
                None, (_missing_box(views, image, sites[at], shapes[at], labels[image.id]) for at in near)
            )
