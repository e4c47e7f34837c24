"""Use the cameras to find reviewed views that lack a landslide which another view labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yaop.curation.label_boxes import by_image, without_unmapped
from yaop.curation.qa.findings import Finding, Suggestion, corners
from yaop.curation.qa.scope import Scope, place_finding
from yaop.curation.qa.site_checks import PosedImages, is_plainly_visible, sites_to_label
from yaop.dataset.site_shapes import cast_label
from yaop.dataset.truth_selection import latest_visits
from yaop.geometry.box_math import covered
from yaop.records.boxes import Boxes
from yaop.records.rows import Label

_SAME_GROUND = 0.3
"""A box accounts for ground seen from another view if this fraction of either lies in the other. One view's box is a
rough guide to another's.
"""


def _true_labels(views: PosedImages) -> list[Label]:
    """Return the accepted boxes of all the dataset's views, since the labelled view may be outside the scope."""
    dataset = views.scope.dataset
    rejected = [site for site, visit in latest_visits(dataset.visits).items() if visit.status == "rejected"]
    labels = Scope(dataset, dataset.images.where(~dataset.images.has("view.kind", [None]))).labels
    return labels.where(~labels.column("crowd") & ~labels.has("site_id", rejected)).rows


def _only_proposed(views: PosedImages, sources: list[Label]) -> Iterator[Finding]:
    """Yield the proposals in reviewed views that have no accepted box, if their site is accepted in another view."""
    scope, source_of = views.scope, {label.site_id: label for label in sources if label.site_id}
    labels = scope.dataset.labels
    waiting = labels.has("state", ["proposed"]) & labels.has("site_id", source_of) & ~labels.column("crowd")
    waiting &= labels.has("image_id", views.usable) & ~labels.has("image_id", scope.labels.column("image_id"))
    for label in labels.where(waiting):
        image, source = views.usable[label.image_id], source_of[label.site_id or ""]
        if image.reviewed:
            message = "The first view is reviewed as empty, but the second labels this ground. Its box is a proposal."
            suggestion = Suggestion(image.name, corners(label), scope.class_name(label.category_id))
            found = scope.label_finding("views_disagree", 0.7, [label], message, "replace", suggestion)
            other = scope.dataset.images.by_id[source.image_id].name
            yield replace(found, images=(image.name, other), labels=(source.id, label.id))


def _not_labelled(views: PosedImages, sources: list[Label]) -> Iterator[Finding]:
    """Cast the labels that no site's outline stands for, and yield the reviewed views that have no box there."""
    dataset, placed = views.scope.dataset, {site.id for site in sites_to_label(views.scope.dataset)}
    sources = [label for label in sources if label.site_id not in placed]
    casters = views if len(views.scope.images) == len(dataset.images) else PosedImages(Scope(dataset, dataset.images))
    cast = (cast_label(views.projector, label) for label in sources if label.image_id in casters.usable)
    by_key = {str(one.label.id): one for one in cast if one}
    if not by_key:
        return
    reviewed, labels = (
        {key for key, one in views.usable.items() if one.reviewed},
        by_image(without_unmapped(dataset.labels)),
    )
    for showing in views.projector.showings({key: one.ground for key, one in by_key.items()}, reviewed):
        image, source, spot = showing.image, by_key[showing.key], np.array(showing.appearance.box)
        if image.id == source.image.id or not is_plainly_visible(showing.appearance):
            continue
        boxes = np.array([corners(label) for label in labels[image.id]]).reshape(-1, 4)
        near = np.maximum(covered(boxes, spot), covered(spot, boxes)) >= _SAME_GROUND
        states = {label.state for label, is_near in zip(labels[image.id], near, strict=True) if is_near}
        if states - {"dismissed"} or views.scope.unmapped.holds(Boxes.of([spot], image_id=image.id)).any():
            continue
        message = "Both views show this ground, but only the second has a box on it."
        suggestion = Suggestion(image.name, corners(spot), views.scope.class_name(source.label.category_id))
        priority = 0.35 if states else 0.6 + 0.3 * showing.appearance.visible
        found = place_finding(
            "views_disagree", priority, suggestion, message + " One was dismissed here." * len(states)
        )
        yield replace(
            found, images=(image.name, source.image.name), labels=(source.label.id,), site=source.label.site_id
        )


def labelled_in_another_view(views: PosedImages) -> Iterator[Finding]:
    """Yield the reviewed views in which ground has no accepted box, although another view labels it."""
    if any(image.reviewed for image in views.usable.values()):
        sources = _true_labels(views)
        yield from _only_proposed(views, sources)
        yield from _not_labelled(views, sources)
