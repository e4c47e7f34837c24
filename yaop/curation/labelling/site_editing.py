"""Change sites while labelling: outline one from a label, record a visit, or remove one."""

import os
from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_args

import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.curation.field.vocabulary import reason_in
from yaop.curation.labelling.reviewing import mark_finished_images
from yaop.curation.rule_notes import warn_of_unchosen_rule
from yaop.curation.undoing import undoable_edit
from yaop.dataset.editing import edit_dataset
from yaop.dataset.projection import Projector
from yaop.dataset.site_finding import SiteFinder
from yaop.dataset.site_placing import count_changed, place_labels
from yaop.dataset.site_removal import withdraw_sites
from yaop.dataset.site_shapes import CastLabel, Trust, cast_label, label_trust, site_trust
from yaop.dataset.store import Dataset
from yaop.dataset.visits import Recorded, append_visits
from yaop.errors import InputError
from yaop.formats.cells import date_readings, likely_days
from yaop.geometry.frame import LocalFrame
from yaop.records.rows import Label, Site, Visit, VisitStatus


def site_named(dataset: Dataset, name: str) -> Site:
    """Return the site with this id, or the only site with this name."""
    found = [site for site in dataset.sites if site.id == name] or [site for site in dataset.sites if site.name == name]
    if len(found) > 1:
        raise InputError(f'{dataset} has several sites named "{name}". Give one id: {", ".join(s.id for s in found)}.')
    if not found:
        raise InputError(f'{dataset} has no site with the id or name "{name}". Check the spelling.')
    return found[0]


def _label(dataset: Dataset, label_id: int) -> Label:
    label = dataset.labels.by_id.get(label_id)
    if label is None or label.state == "dismissed":
        raise InputError(f"{dataset} has no label {label_id}, or it was dismissed. Choose another box.")
    if label.origin == "unmapped":
        raise InputError(f"label {label_id} of {dataset} marks unmapped ground. Choose the box of a landslide.")
    return label


def _link(dataset: Dataset, label: Label, site: Site) -> str:
    """Store the site and the label, as a box of that site. Return the site's id."""
    dataset.sites = dataset.sites.upsert([site])
    dataset.labels = dataset.labels.upsert([replace(label, site_id=site.id)])
    return site.id


def visit_day(day: date | str | None) -> str:
    """Return a visit's date as YYYY-MM-DD, after checking it. The default is today."""
    days = likely_days(date_readings(str(day or date.today())))
    if len(days) != 1:
        raise InputError(f'"{day}" is {"ambiguous" if days else "not a date"}. Write the date as YYYY-MM-DD.')
    # One day is allowed for time zones. The latest visit gives the status, so a future date would hide real visits.
    if (found := days.pop()) > date.today() + timedelta(1):
        raise InputError(f"the visit's date, {found}, is in the future. Correct it.")
    return found.isoformat()


def record_visit(
    folder: str | os.PathLike[str],
    subject: str | int,
    status: VisitStatus,
    *,
    day: date | str | None = None,
    reason: str | None = None,
    observer: str | None = None,
    note: str | None = None,
) -> Recorded:
    """Record a visit to `subject`, which is a site's id or name, or a label's id. The default day is today.

    A label that has no site gets one. The visit changes only its own site, and the dataset keeps its truth rule.
    """
    if status not in get_args(VisitStatus):
        raise InputError(f'"{status}" is not the status of a visit. Choose from confirmed, rejected and inaccessible.')
    with edit_dataset(folder) as dataset:
        if isinstance(subject, str):
            site_id = site_named(dataset, subject).id
        else:
            label = _label(dataset, subject)
            site_id = label.site_id or _link(dataset, label, SiteFinder(Projector(dataset)).new_site(label))
        visit = Visit(
            id="",
            site_id=site_id,
            status=status,
            date=visit_day(day),
            reason=reason_in(reason or ""),
            observer=observer or None,
            note=note or None,
        )
        recorded = append_visits(dataset, [visit], correcting=True)
    warn_of_unchosen_rule(dataset)
    return recorded


@dataclass(frozen=True)
class Outlined:
    """The result of outlining a site from a label."""

    site: str
    name: str
    proposed: int
    """The number of proposals made in other views."""
    linked: int
    """The number of existing boxes in other views that had no site, and now belong to this one."""
    moved_m: float
    """The distance between the site's earlier point or outline and its new outline."""
    outlines_proposed: int = 0
    """The number of accepted boxes in other views that were offered the outline."""
    changed: int = 0
    """The number of labels that were added, changed or removed."""


def _require_no_double(dataset: Dataset, cast: CastLabel, site: Site, at_place: list[str]) -> None:
    """Stop if the landslide would get two boxes: in this image, or in all others as two sites."""
    if at_place and site.id not in at_place:
        name = dataset.sites.by_id[at_place[0]].name
        raise InputError(
            f'"{name}" already has its outline at this box, so the landslide would get two boxes in every view. '
            f'Outline "{name}" with this box, or undo or remove that site first.'
        )
    boxes = dataset.labels.has("site_id", [site.id]) & dataset.labels.has("image_id", [cast.image.id])
    if cast.label.site_id != site.id and any(other.state == "accepted" for other in dataset.labels.where(boxes)):
        raise InputError(f'{cast.image.name} already has a box of "{site.name}". Outline that box, or make a new site.')


def _require_no_finer_outline(site: Site, label: Label) -> None:
    """Stop if the site has an outline from an inventory or a person that this label is too weak to replace."""
    if (trust := site_trust(site)) >= Trust.MODEL and trust > label_trust(label):
        source = "from an inventory" if trust == Trust.INVENTORY else "that a person drew or accepted"
        raise InputError(
            f'"{site.name}" already has an outline {source}. '
            "Keep it, or choose to replace the outline (overwrite=True in Python)."
        )


def _metres_between(outline: BaseGeometry, site: Site) -> float:
    if site.geometry is None:
        return 0.0
    frame = LocalFrame(outline.centroid.x, outline.centroid.y)
    return float(frame.in_metres(outline).distance(frame.in_metres(shapely.from_wkb(site.geometry))))


def outline_site_in(
    dataset: Dataset,
    label: int,
    *,
    site: str | None = None,
    new: bool = False,
    name: str | None = None,
    overwrite: bool = False,
) -> Outlined:
    """Do `outline_site` in the tables of an open dataset. Outside an edit, this only tells what would happen.

    If it raises `InputError`, it has changed nothing.
    """
    if new and site is not None:
        raise InputError("a box outlines one site. Name a site or ask for a new one, but not both.")
    box, before = replace(_label(dataset, label), state="accepted"), dataset.labels
    projector = Projector(dataset)
    if (cast := cast_label(projector, box)) is None:
        image = dataset.images.by_id[box.image_id]
        cause = "the box shows no ground" if image.view else "the image has no camera"
        raise InputError(
            f"{image.name}: {cause}, so the box cannot be cast onto the terrain. "
            "Use a view of the same ground that has terrain."
        )
    finder = SiteFinder(projector)
    if site is not None:
        old = site_named(dataset, site)
    else:
        found = [] if new else [box.site_id] if box.site_id else finder.sites_at(cast)
        old = dataset.sites.by_id[found[0]] if found else finder.new_site(box)
    if not overwrite:
        _require_no_finer_outline(old, box)
    _require_no_double(dataset, cast, old, finder.outlined_at(cast))
    name = (name or "").strip() or old.name
    _link(dataset, box, replace(old, name=name))
    placed = place_labels(dataset, [label], overwrite=True)
    mark_finished_images(dataset, [box.image_id])
    moved_m, changed = _metres_between(cast.ground, old), count_changed(before, dataset.labels, [old.id])
    return Outlined(old.id, name, placed.proposed, placed.linked, moved_m, placed.outlines_proposed, changed)


def outline_site(
    folder: str | os.PathLike[str],
    label: int,
    *,
    site: str | None = None,
    new: bool = False,
    name: str | None = None,
    overwrite: bool = False,
) -> Outlined:
    """Cast the label of this id onto the ground as a site's outline, and propose the site in all other views.

    The label's own outline is cast, or else the ellipse in its box. `site` is a site's id or name. By default it is the
    label's own, else one whose outline or point is at the box, else the camera's if the box covers the image's middle,
    else a new one. An outline from an inventory is replaced only with `overwrite`, and so is an accepted one by an
    estimate. No box that was drawn, accepted or dismissed moves.
    """
    with undoable_edit(folder, "Outline a site") as dataset:
        outlined = outline_site_in(dataset, label, site=site, new=new, name=name, overwrite=overwrite)
    warn_of_unchosen_rule(dataset)
    return outlined


@dataclass(frozen=True)
class SiteRemoved:
    """The result of removing a site."""

    labels: int
    """The number of projected boxes that were removed."""
    proposed: int
    """The number of boxes that a person drew or a visit confirmed. They are now proposals."""


def remove_site(folder: str | os.PathLike[str], site: str) -> SiteRemoved:
    """Take the site with this id or name out of the ground truth, as if it were deleted from its inventory.

    Its visits stay on record, and the boxes of a rejected site stay as hard negatives.
    """
    with undoable_edit(folder, "Remove a site") as dataset:
        return SiteRemoved(*withdraw_sites(dataset, [site_named(dataset, site).id]))
