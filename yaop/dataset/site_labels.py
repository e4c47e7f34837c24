"""Projecting the outlines of sites into images as labels, without undoing any decision that a person made."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.dataset.projection import Projector, Showing
from yaop.dataset.store import Dataset
from yaop.geometry.box_math import iou
from yaop.geometry.outlines import rounded_box, rounded_outline
from yaop.records.class_names import find_classes, with_classes
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label, Site, stable_id
from yaop.records.table import Table

MIN_VISIBLE = 0.2
"""If less than this fraction of a site is visible, its box is an ignored region. It is the default of --min-visible."""
_SMALLEST_PX = 2.0
"""A site that appears narrower than this many pixels gets no box."""
_LARGE_FRACTION = 0.05
"""A site that covers this fraction of the image is easy to see, so it is ground truth however much of it is hidden."""
SAME_IOU = 0.5
"""Two boxes or outlines with at least this IoU show the same landslide. It is the usual threshold for a match."""
ELLIPSE = "ellipse"
"""The `outlined_by` of an outline that is only an estimate from a box."""


@dataclass(frozen=True)
class Projected:
    """The result of `project_sites`."""

    labels: list[Label]
    kept: int
    """The number of appearances that got no new box, because a person had drawn, accepted or dismissed one there."""
    outlines_proposed: int
    """The number of such boxes that were offered a new outline."""


def outlines_of(sites: Table[Site]) -> dict[str, BaseGeometry]:
    """Return the outlines of the sites by id. Points, and sites deleted from their inventory, are left out."""
    shapes = shapely.from_wkb(sites.column("geometry"))
    outlined = (shapely.get_dimensions(shapes) == 2) & ~sites.has("withdrawn", [True])
    return dict(zip(sites.column("id")[outlined], shapes[outlined], strict=True))


def outline_marks(site: Site) -> tuple[str | None, bool]:
    """Return the `outlined_by` of a site's projected outlines, and whether they are estimates that nobody accepted."""
    if site.origin == "inventory":
        return None, False
    return (site.outlined_by, False) if site.outline_accepted else (site.outlined_by or ELLIPSE, True)


def _label(showing: Showing, site: Site, category_id: int, min_visible: float, proposed: bool) -> Label | None:
    image, seen = showing.image, showing.appearance
    x1, y1, x2, y2 = rounded_box(seen.box)
    if min(x2 - x1, y2 - y1) < _SMALLEST_PX:
        return None
    label = Label(
        id=stable_id("projected", image.id, showing.key),
        image_id=image.id,
        category_id=category_id,
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        site_id=showing.key,
        origin="projected",
        # Google's terrain and imagery differ from the user's, so a person must check a box on such a frame.
        state="proposed" if proposed or image.source == "google-earth" else "accepted",
        crowd=seen.visible < min_visible and seen.area_px < _LARGE_FRACTION * image.width_px * image.height_px,
        visible=round(seen.visible, 2),
    )
    if showing.outline_px is None:
        return label
    (maker, estimate), outline = outline_marks(site), outline_wkb(showing.outline_px)
    return replace(label, outline=outline, outlined_by=maker, outline_state="proposed" if estimate else None)


def _corners(label: Label) -> list[float]:
    return [label.x1, label.y1, label.x2, label.y2]


def outline_inside(label: Label, showing: Showing) -> bytes | None:
    """Return a site's visible outline cut to a person's box of it, or None if most of it lies outside that box."""
    if showing.outline_px is None:
        return None
    box = shapely.box(label.x1, label.y1, label.x2, label.y2)
    inside = showing.outline_px if box.covers(showing.outline_px) else rounded_outline(showing.outline_px & box)
    return outline_wkb(inside) if inside and inside.area >= showing.outline_px.area / 2 else None


def _with_offered_outline(label: Label, site: Site, showing: Showing) -> Label:
    """Return a person's box with its site's outline as a proposal, unless it has an outline that must stand."""
    maker, estimate = outline_marks(site)
    refused = label.outline_state == "dismissed" and label.outlined_by == maker
    if label.state == "dismissed" or refused or (label.outline and not label.outline_state):
        return label
    # The ellipse says no more than the box does. A model's outline of this very view is better than one from another.
    if maker == ELLIPSE or (estimate and label.outlined_by not in (None, ELLIPSE)):
        return label
    if (outline := outline_inside(label, showing)) is None:
        return label
    return replace(label, outline=outline, outline_state="proposed", outlined_by=maker)


def _with_decisions(new: Label, old: Label) -> Label:
    """Return a label that was projected again, with what a person had decided about the old one."""
    refused = old.outline_state == "dismissed" and old.outlined_by == new.outlined_by
    accepted = old.state == "accepted" and old.outlined_by and not old.outline_state and _corners(old) == _corners(new)
    if refused or accepted:
        new = replace(new, outline=old.outline, outline_state=old.outline_state, outlined_by=old.outlined_by)
    return replace(new, difficult=old.difficult)


def project_sites(
    dataset: Dataset,
    site_ids: Collection[str],
    *,
    proposed: bool = False,
    min_visible: float = MIN_VISIBLE,
    image_ids: Collection[int] | None = None,
) -> Projected:
    """During an edit, update the projected labels of these sites in every image, or only in `image_ids`.

    A label that was drawn, imported or dismissed is kept, and no second label is added beside it. The same holds for a
    label that a person accepted, which is any accepted label on a Google Earth frame or, with `proposed`, anywhere.
    Such a box is offered the site's outline as a proposal. A site of which too little is visible becomes an ignored
    region.
    """
    sites = dataset.sites.where(dataset.sites.has("id", site_ids))
    outlines = outlines_of(sites)
    showings = Projector(dataset).showings(outlines, image_ids, traced=True)
    names = sorted({sites.by_id[showing.key].category for showing in showings})
    dataset.categories = with_classes(dataset.categories, names)
    class_ids = dict(zip(names, find_classes(names, dataset.categories), strict=True))
    from_earth = set(dataset.images.where(dataset.images.has("source", ["google-earth"])).column("id").tolist())

    stale: dict[int, Label] = {}
    decided = defaultdict[tuple[int, str | None], list[Label]](list)
    for label in dataset.labels.where(dataset.labels.has("site_id", outlines)):
        by_person = label.state == "accepted" and (proposed or label.image_id in from_earth)
        if label.origin != "projected" or label.state == "dismissed" or by_person:
            decided[label.image_id, label.site_id].append(label)
        elif image_ids is None or label.image_id in image_ids:
            stale[label.id] = label
    drawn_boxes = defaultdict(list)
    drawn = dataset.labels.has("origin", ["drawn", "imported"]) & dataset.labels.has("state", ["accepted"])
    shown = dataset.labels.has("image_id", {showing.image.id for showing in showings})
    for label in dataset.labels.where(drawn & shown & ~dataset.labels.has("site_id", outlines)):
        drawn_boxes[label.image_id, label.category_id].append(_corners(label))

    fresh, offered, kept = [], [], 0
    taken = set(dataset.labels.without(stale).column("id").tolist())
    for showing in showings:
        site = sites.by_id[showing.key]
        class_id = class_ids[site.category]
        assert class_id is not None
        if (new := _label(showing, site, class_id, min_visible, proposed)) is None:
            continue
        # A box that was drawn before the inventory was added may show the same landslide under another site id.
        nearby = drawn_boxes.get((new.image_id, new.category_id))
        duplicate = not proposed and nearby and (iou(np.array(nearby), np.array(_corners(new))) >= SAME_IOU).any()
        if duplicate or (new.image_id, new.site_id) in decided or new.id in taken:
            kept += 1
            boxes = decided.get((new.image_id, new.site_id), [])
            offered += [offer for box in boxes if (offer := _with_offered_outline(box, site, showing)) != box]
        else:
            fresh.append(_with_decisions(new, stale[new.id]) if new.id in stale else new)
    dataset.labels = dataset.labels.without(stale).upsert(fresh + offered)
    return Projected(fresh, kept, len(offered))
