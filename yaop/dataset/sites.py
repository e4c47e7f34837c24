"""`dataset add-sites`: an inventory's outlines become labels in every view."""

import os
from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.projection import Projector, off_terrain
from yaop.dataset.site_labels import MIN_VISIBLE, SAME_IOU, outlines_of, project_sites
from yaop.dataset.store import Dataset
from yaop.dataset.terrains import adopt_terrain, terrain_row
from yaop.dataset.truth import latest_visits
from yaop.errors import InputError
from yaop.formats.inventory.areas import AreaRef, read_area
from yaop.formats.inventory.sites import read_sites
from yaop.formats.rasters.elevation import Dem, DemName, open_dem
from yaop.formats.rasters.files import closing_rasters
from yaop.geometry.frame import to_wkb
from yaop.progress import log
from yaop.records.rows import Area, Site, stable_id
from yaop.records.table import Table


@dataclass(frozen=True)
class SitesAdded:
    """What `add_sites` did. The counts of labels are of the inventory's sites, whether this run changed them or not."""

    sites: int
    new_sites: int
    points: int
    """Sites with no outline, and so no box."""
    unseen: int
    """Outlines that no image shows."""
    labels: int
    proposed: int
    """Of those labels, the ones on Google Earth frames, which await a person."""
    ignored: int
    """Of those labels, the slivers, which count neither way."""
    kept: int
    """Places where a drawn or dismissed box stands in place of a projected one."""
    images: int
    """With at least one of those labels."""
    reviewed: int
    """Images that this run marked as reviewed."""
    held: int
    """Images left unreviewed because they show a point that has no box."""


def _merged(new: Site, old: Site | None) -> Site:
    """The inventory's word, and what the dataset knew where the inventory is silent."""
    if old is None:
        return new
    silent = {field: getattr(old, field) for field in Site.__struct_fields__ if getattr(new, field) in (None, ())}
    if shapely.get_dimensions(shapely.from_wkb(old.geometry)) > shapely.get_dimensions(shapely.from_wkb(new.geometry)):
        silent["geometry"] = old.geometry
    return replace(new, **silent)


def _with_known_ids(sites: list[Site], known: Table[Site]) -> list[Site]:
    """An outline that was redrawn or renamed has a new id. It gets back the old one, and so its boxes and visits."""
    outlined = outlines_of(known)
    gone = outlines_of(known.where(known.has("origin", ["inventory"]) & ~known.has("id", (site.id for site in sites))))
    fresh = outlines_of(Table.of(Site, (site for site in sites if site.id not in outlined)))
    new, old = np.array(list(fresh.values()), object), np.array(list(gone.values()), object)
    ours, theirs = shapely.STRtree(old).query(new, "intersects")
    shared = shapely.area(shapely.intersection(new[ours], old[theirs]))
    overlaps = shared / (shapely.area(new[ours]) + shapely.area(old[theirs]) - shared)
    new_ids, unclaimed, renamed = list(fresh), dict(enumerate(gone)), dict[str, str]()
    for pair in np.argsort(-overlaps, kind="stable")[: (overlaps >= SAME_IOU).sum()]:
        if new_ids[ours[pair]] not in renamed and theirs[pair] in unclaimed:
            renamed[new_ids[ours[pair]]] = unclaimed.pop(theirs[pair])
    if renamed:
        log.warning(
            f"{len(renamed):,} outline(s) lie on ones that the dataset has under other ids, such as "
            f"{min(renamed.values())}. They replace those, and keep their ids."
        )
    return [replace(site, id=renamed.get(site.id, site.id)) for site in sites]


def _showing_bare_points(dataset: Dataset) -> set[int]:
    """The images that show a site that is only a point and has no box there, accepted or dismissed."""
    rejected = [site for site, visit in latest_visits(dataset.visits).items() if visit.status == "rejected"]
    sites = dataset.sites.without(rejected)
    places = shapely.from_wkb(sites.column("geometry"))
    bare = (shapely.get_dimensions(places) == 0) & ~sites.has("origin", ["model"])
    # A point inside an outline is that landslide again, from a plan or an earlier inventory.
    bare[shapely.STRtree(list(outlines_of(dataset.sites).values())).query(places, "intersects")[0]] = False
    ids = sites.column("id")[bare]
    labels = dataset.labels.where(dataset.labels.has("site_id", ids) & ~dataset.labels.has("state", ["proposed"]))
    settled = {(label.image_id, label.site_id) for label in labels}
    return {
        image.id
        for image, seen in Projector(dataset).images_seeing(shapely.centroid(places[bare]))
        if any((image.id, ids[index]) not in settled for index in seen)
    }


def _review(dataset: Dataset, site_ids: set[str]) -> tuple[int, int]:
    """Mark the rendered images whose labels the inventory completes. Counts them, and those held back."""
    images, labels = dataset.images, dataset.labels
    projected = labels.has("site_id", site_ids) & labels.has("origin", ["projected"])
    mapped = shapely.union_all(
        shapely.from_wkb(dataset.areas.where(dataset.areas.has("role", ["mapped"])).column("geometry"))
    )
    shapely.prepare(mapped)
    covered = (
        images.has("id", labels.column("image_id")[projected])
        | images.has("view.target", site_ids)
        | shapely.covers(mapped, shapely.from_wkb(images.column("footprint")))
    )
    wanted = covered & images.has("source", ["rendered"]) & ~images.column("reviewed")
    if not wanted.any():
        return 0, 0
    held = wanted & images.has("id", _showing_bare_points(dataset))
    dataset.images = images.with_column("reviewed", images.column("reviewed") | (wanted & ~held))
    return int((wanted & ~held).sum()), int(held.sum())


@closing_rasters()
def add_sites(
    dataset: str | os.PathLike[str],
    inventory: str | os.PathLike[str],
    *,
    dem: Dem = None,
    mapped: AreaRef | None = None,
    min_visible: float = MIN_VISIBLE,
    crs: str | None = None,
    layer: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
) -> SitesAdded:
    """Add an inventory's sites to a dataset, and box in every view what the frame and the terrain leave of each.

    `dem` serves images that have no terrain, or says where theirs now is. `mapped` is the area in which the inventory
    is complete: views inside it that show no site are then reviewed and empty. Running it again changes nothing.
    """
    if not 0 <= min_visible <= 1:
        raise InputError(f"--min-visible is {min_visible}, but must be from 0 to 1.")
    root = writable_root(dataset)
    sites = read_sites(inventory, crs=crs, layer=layer, where=where, encoding=encoding)
    area = None if mapped is None else to_wkb(read_area(mapped))
    surface = open_dem(dem)
    terrain = None if dem is None else terrain_row(root, DemName.of(dem), surface)
    with edit_dataset(root) as edited:
        if edited.images.has("view.kind", [None]).all():
            raise InputError(
                f"{root} has no image with a camera, so no outline can be drawn into one. "
                "Add views with `yaop capture render` or `yaop capture ingest`."
            )
        if terrain:
            adopt_terrain(edited, terrain, surface)
        if area:
            edited.areas = edited.areas.upsert([Area(id=f"mapped-{stable_id(area.hex())}", geometry=area)])
        sites = _with_known_ids(sites, edited.sites)
        known, ids = edited.sites.by_id, {site.id for site in sites}
        edited.sites = edited.sites.upsert(_merged(site, known.get(site.id)) for site in sites)
        projected = project_sites(edited, ids, min_visible=min_visible)
        reviewed, held = _review(edited, ids)
        outlined = ids & outlines_of(edited.sites).keys()
        unseen = outlined - set(edited.labels.column("site_id"))
        if bare := int(off_terrain(edited).sum()):
            log.warning(f"{bare:,} oblique frames have no terrain, and so no boxes. Give a --dem that reaches them.")

    states = Counter(label.state for label in projected.labels)
    result = SitesAdded(
        sites=len(sites),
        new_sites=len(ids - known.keys()),
        points=len(ids - outlined),
        unseen=len(unseen),
        labels=len(projected.labels),
        proposed=states["proposed"],
        ignored=sum(label.crowd for label in projected.labels),
        kept=projected.kept,
        images=len({label.image_id for label in projected.labels}),
        reviewed=reviewed,
        held=held,
    )
    if result.points:
        log.warning(f"{result.points:,} of the sites are points, which have no box. Draw theirs with `yaop label`.")
    if held:
        log.warning(f"{held:,} images show a point with no box, so they stay unreviewed and neither train nor score.")
    if unseen:
        log.warning(f"{len(unseen):,} of the {len(outlined):,} outlines are in no image, such as {min(unseen)}.")
    return result
