"""`yaop dataset add-sites`: turning the outlines of an inventory into labels in every view."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

import msgspec
import shapely
from msgspec.structs import replace

from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.projection import off_terrain
from yaop.dataset.site_labels import MIN_VISIBLE, outlines_of, project_sites
from yaop.dataset.site_matching import aimed_at, dataset_ids, in_reach, with_id
from yaop.dataset.site_removal import Inventory, Missing, absent_sites, withdraw_sites
from yaop.dataset.site_review import review_images, reviewed_by_inventory
from yaop.dataset.store import Dataset
from yaop.dataset.terrains import adopt_terrain, terrain_row
from yaop.dataset.unmapped_ground import add_mapped_area
from yaop.errors import InputError, counted
from yaop.formats.inventory.areas import AreaRef, read_mapped
from yaop.formats.inventory.reprojection import SWAPPED
from yaop.formats.inventory.site_rows import read_sites
from yaop.formats.rasters.elevation import Dem, DemName, open_dem
from yaop.formats.rasters.raster_file import closing_rasters
from yaop.progress import log
from yaop.records.rows import Site


@dataclass(frozen=True)
class SitesAdded:
    """The counts of what `add_sites` did. The labels are all those of the inventory's sites, changed or not."""

    sites: int
    new_sites: int
    points: int
    """Sites that have no outline, and so get no box."""
    unseen: int
    """Outlines that no image shows."""
    labels: int
    proposed: int
    """The labels that are on Google Earth frames, which a person must check."""
    ignored: int
    """The labels that are ignored regions, because too little of the site is visible."""
    kept: int
    """Appearances that got no projected box, because a person had drawn or dismissed one there."""
    images: int
    """Images that have at least one of the labels."""
    reviewed: int
    """Images that this run marked as reviewed."""
    held: int
    """Images left unreviewed because they show a point that has no box."""
    partly_mapped: int = 0
    """Reviewed images of the dataset that have an unmapped region."""
    outside: int = 0
    """Images left unreviewed because they show none of the mapped ground."""
    removed_sites: int = 0
    """Sites that were deleted from the inventory, and are no longer ground truth."""
    removed_labels: int = 0
    waiting_labels: int = 0
    """Boxes of the removed sites that a person drew or a visit confirmed. They are now proposals."""
    unlisted: int = 0
    """Sites that the inventory lacks but that stay ground truth. They came from a file that shares sites with it."""
    outlines: int = 0
    """The labels that have an outline as well as a box."""
    outlines_proposed: int = 0
    """Boxes that a person drew or accepted, and to which this run proposed their site's outline."""


def _came_back(new: Site, old: Site | None) -> bool:
    """Return whether a site that was drawn or found in the dataset is listed unchanged, as by `export-sites`."""
    return old is not None and old.origin in ("drawn", "model") and new.geometry == old.geometry


def _attributes_as_text(site: Site) -> dict[str, str]:
    return {name: str(value) for name, value in msgspec.json.decode(site.attributes or "{}").items()}


def _merged(new: Site, old: Site | None, inventory: Inventory) -> Site:
    """Return the inventory's site, with its empty fields filled from the site that the dataset had."""
    if old is None:
        return replace(new, inventories=(inventory.record,))
    inherited = {field: getattr(old, field) for field in Site.__struct_fields__ if getattr(new, field) in (None, ())}
    if shapely.get_dimensions(shapely.from_wkb(old.geometry)) > shapely.get_dimensions(shapely.from_wkb(new.geometry)):
        inherited["geometry"] = old.geometry
        if old.origin == "drawn":
            # An outline that was cast from one view is less exact, so its boxes in other views stay proposals.
            inherited["origin"] = old.origin
    elif _came_back(new, old):
        inherited["origin"] = old.origin
    else:
        inherited |= {"outlined_by": None, "outline_accepted": None}
    # KML and CSV files hold a number as text, which is no change to it.
    if _attributes_as_text(new) == _attributes_as_text(old):
        inherited["attributes"] = old.attributes
    records = tuple(sorted({*(old.inventories or ()), inventory.record}))
    return replace(new, **inherited | {"category": old.category, "withdrawn": None, "inventories": records})


def _under_dataset_ids(dataset: Dataset, sites: list[Site], inventory: Inventory) -> list[Site]:
    """Return the sites with the ids that they have in the dataset, and update the targets of their views."""
    known = dataset.sites.by_id
    ids = dataset_ids(sites, dataset.sites, distinct=inventory.other_features(dataset.sites))
    changed = {site.id: with_id(site, ids[site.id]) for site in sites if ids[site.id] != site.id}
    if same := sorted(site.id for site in changed.values() if site.id in known):
        log.warning(
            f"The dataset already has {counted(len(same), 'site')} of this inventory under other ids, such as "
            f"{same[0]}. They are updated, and keep the dataset's ids."
        )
    if new := sorted((old_id, site.id) for old_id, site in changed.items() if site.id not in known):
        log.warning(
            f"New ids were given to {counted(len(new), 'site')}, because the dataset uses their ids for other places. "
            f"For example, {new[0][0]} becomes {new[0][1]}."
        )
    dataset.images = dataset.images.upsert(
        aimed_at(image, changed[view.target].id)
        for image in dataset.images.where(dataset.images.has("view.target", changed))
        if (view := image.view)
        and in_reach(view, changed[view.target])
        and not (view.target in known and in_reach(view, known[view.target]))
    )
    return [changed.get(site.id, site) for site in sites]


def _require_unswapped(dataset: Dataset, sites: list[Site], inventory: object) -> None:
    """Stop if the sites are in the images only with latitude and longitude swapped. All would become background."""
    tree = shapely.STRtree(shapely.from_wkb(dataset.images.column("footprint")))
    places = shapely.from_wkb([site.geometry for site in sites])
    if not tree.query(places).size and tree.query(shapely.transform(places, lambda xy: xy[:, ::-1])).size:
        raise InputError(f"{inventory}: no site lies in any image of {dataset}, because {SWAPPED}. Exchange them.")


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
    position: str | None = None,
    missing: Missing | None = None,
) -> SitesAdded:
    """Add an inventory's sites to a dataset, and give the visible part of each a box and an outline in every view.

    `dem` is the elevation model for images that have none, or the new location of theirs. `mapped` is the area in which
    the inventory is complete. Views inside it that show no site become reviewed background, and ground outside it is
    ignored. `missing` says whether to keep or remove sites that this file lacks and that came from another or an
    unknown file.

    Running it again changes nothing, except that sites which were deleted from the file stop being ground truth.
    """
    if not 0 <= min_visible <= 1:
        raise InputError(f"--min-visible is {min_visible}, but must be from 0 to 1.")
    if missing not in (None, *get_args(Missing)):
        raise InputError(f'--missing must be "keep" or "remove", but it is "{missing}".')
    root = writable_root(dataset)
    sites = read_sites(inventory, crs=crs, layer=layer, where=where, encoding=encoding, position=position)
    area = None if mapped is None else read_mapped(mapped, crs)
    source = Inventory(Path(inventory).resolve(), layer, where)
    surface = open_dem(dem)
    terrain = None if dem is None else terrain_row(root, DemName.of(dem), surface)
    with edit_dataset(root) as edited:
        if edited.images.has("view.kind", [None]).all():
            raise InputError(
                f"{root} has no image with a camera, so no outline can be drawn into one. "
                "Add views with `yaop capture render` or `yaop capture ingest`."
            )
        _require_unswapped(edited, sites, inventory)
        if terrain:
            adopt_terrain(edited, terrain, surface)
        auto_reviewed = reviewed_by_inventory(edited)
        if mapped is not None and area is not None:
            add_mapped_area(edited, area, mapped, source.path)
        sites = _under_dataset_ids(edited, sites, source)
        ids = {site.id for site in sites}
        new_ids = ids - set(edited.sites.where(~edited.sites.has("withdrawn", [True])).column("id"))
        absent = absent_sites(source, sites, edited.sites, missing)
        known = edited.sites.upsert(absent.updated)
        # Listing a drawn or found site as it is does not vouch for it, so it reviews no image.
        vouched = {site.id for site in sites if not _came_back(site, known.by_id.get(site.id))}
        edited.sites = known.upsert(_merged(site, known.by_id.get(site.id), source) for site in sites)
        removed_labels, waiting_labels = withdraw_sites(edited, absent.deleted)
        drawn = ids & set(edited.sites.where(edited.sites.has("origin", ["drawn"])).column("id"))
        projected = project_sites(edited, vouched - drawn, min_visible=min_visible)
        review = review_images(
            edited, vouched, new_ids, auto_reviewed, bounded=mapped is not None, min_visible=min_visible
        )
        outlined = ids & outlines_of(edited.sites).keys()
        unseen = outlined - set(edited.labels.column("site_id"))
        without_dem = int(off_terrain(edited).sum())

    if without_dem:
        log.warning(
            f"No boxes were made in {counted(without_dem, 'oblique frame')} outside the DEM. Give a larger --dem."
        )
    if points := len(ids - outlined):
        log.warning(
            f"The inventory has {counted(points, 'point')}. A point gets no box, so draw one with `yaop label`."
        )
    if review.held:
        log.warning(
            f"Training and scoring will skip {counted(review.held, 'image')} in which a point has no box. "
            "Draw the boxes with `yaop label`."
        )
    if unseen:
        log.warning(f"{len(unseen):,} of the {len(outlined):,} outlines are in no image, such as {min(unseen)}.")
    return SitesAdded(
        sites=len(sites),
        new_sites=len(new_ids),
        points=points,
        unseen=len(unseen),
        labels=len(projected.labels),
        proposed=sum(label.state == "proposed" for label in projected.labels),
        ignored=sum(label.crowd for label in projected.labels),
        kept=projected.kept,
        images=len({label.image_id for label in projected.labels}),
        removed_sites=len(absent.deleted),
        removed_labels=removed_labels,
        waiting_labels=waiting_labels,
        unlisted=absent.kept,
        outlines=sum(label.outline is not None for label in projected.labels),
        outlines_proposed=projected.outlines_proposed,
        **asdict(review),
    )
