"""Storing captured views in a dataset. Both `render` and `ingest` use this."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from math import isclose

from msgspec.structs import replace

from yaop.dataset.blobs import blob_path, put_blob
from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.manifest import is_dataset
from yaop.dataset.site_matching import add_planned_sites
from yaop.dataset.store import Dataset, open_dataset
from yaop.dataset.terrains import grounded, surface_of, terrain_row
from yaop.errors import InputError
from yaop.formats.rasters.elevation import Dem, DemName, is_terrain, open_dem
from yaop.geometry.surface import Surface
from yaop.progress import log
from yaop.records.rows import OVERLAPS_TRAIN, Colouring, Image, ImageSource, Site, Terrain, View, stable_id

_POSE = ("lon", "lat", "heading", "tilt", "range_m", "fov_deg")
_TERMS = ("licence", "credit", "synthetic")


def _by_view(dataset: Dataset, view_ids: Iterable[str]) -> dict[str, Image]:
    images = dataset.images.where(dataset.images.has("view.view_id", view_ids))
    return {image.view.view_id: image for image in images if image.view}


def _has_original(dataset: Dataset, image: Image) -> bool:
    return image.pixels is not None and blob_path(dataset.root, image.pixels).exists()


def _height_differs(old: Image, view: View) -> bool:
    """Return whether a view gives its target another height than the stored, rendered image of it has."""
    assert old.view
    known = old.source == "rendered" and None not in (old.view.elevation_m, view.elevation_m)
    return known and old.view.elevation_m != view.elevation_m


class Recorder:
    """Adds captured views to a dataset, and protects the views that it already has.

    Call `pending` to learn which views need capturing. Call `image` for each of them, from any thread. Call `store`
    whenever the results so far should be saved.

    With no `dem`, a dataset that has exactly one terrain uses that one. Views that the dataset already has are left
    alone, unless `replacing` is set.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        dem: Dem,
        *,
        source: ImageSource,
        sites: Iterable[Site] = (),
        licence: str | None = None,
        credit: str | None = None,
        synthetic: bool = False,
        replacing: bool = False,
    ) -> None:
        self.root = writable_root(folder, create=True)
        self.replacing = replacing
        self.before = open_dataset(self.root) if is_dataset(self.root) else None
        """The dataset before this run, or None if it is new."""
        self._dem, self._sites = dem, {site.id: site for site in sites}
        self._blank = Image(
            id=0, name="", width_px=0, height_px=0, source=source, synthetic=synthetic, licence=licence, credit=credit
        )
        self._had_no_pixels: set[int] = set()
        """These ids are noted early, because `image` restores an image's file if it captures the very same bytes."""
        self._remembered: Terrain | None = None
        if dem is None and self.before and len(self.before.terrains) == 1:
            self._remembered = self.before.terrains.rows[0]
        else:
            self.surface = open_dem(dem)

    def add_terms(self, credit: str | None, synthetic: bool) -> None:
        """Add what the imagery says of itself. A credit that the user gave comes first."""
        blank = self._blank
        self._blank = replace(blank, credit=blank.credit or credit, synthetic=blank.synthetic or synthetic)

    @cached_property
    def surface(self) -> Surface:
        """The terrain. The dataset's own is opened only if it is needed, since a release comes without it."""
        assert self.before and self._remembered
        return surface_of(self.before, self._remembered.id)

    @cached_property
    def _withheld(self) -> dict[str, Image]:
        """The images whose original pixels are missing, by view id. Their stored footprints save opening the DEM."""
        before = self.before
        if before is None or self._remembered is None:
            return {}
        return {image.view.view_id: image for image in before.images if image.view and not _has_original(before, image)}

    @cached_property
    def _terrain(self) -> Terrain | None:
        if self._dem is None:
            return self._remembered
        terrain = terrain_row(self.root, DemName.of(self._dem), self.surface)
        for old in self.before.terrains if self.before else ():
            if old.location == terrain.location and is_terrain(self.surface, old.id):
                return replace(terrain, id=old.id)
        return terrain

    def _moved(self, old: Image, view: View) -> bool:
        assert old.view
        resized = self._blank.source == "rendered" and (old.width_px, old.height_px) != (view.width_px, view.height_px)
        return resized or not all(isclose(getattr(old.view, f), getattr(view, f), abs_tol=2e-7) for f in _POSE)

    def _require_replaceable(self, dataset: Dataset, old: Image, view: View) -> None:
        """Stop unless a stored image may be replaced by a view with another camera."""
        start = f'{self.root} already has the view "{view.view_id}", with another camera, size or terrain.'
        if not self.replacing:
            raise InputError(f"{start} Give it another view_id in the plan, name a new dataset, or use --replace.")
        labels = dataset.labels.where(dataset.labels.has("image_id", [old.id]))
        if any(label.origin != "projected" and label.state == "accepted" for label in labels):
            raise InputError(f"{start} Boxes were drawn on it, so give the new view another view_id in the plan.")

    def stored(self, views: Iterable[View]) -> list[Image]:
        """Return the images of these views that the dataset already had."""
        return list(_by_view(self.before, (view.view_id for view in views)).values()) if self.before else []

    def _other_terms(self, old: Image) -> str | None:
        """Describe how a stored image's licence, credit or synthetic mark differs from this run's, if it does."""
        for field in ("licence", "credit"):
            if (given := getattr(self._blank, field)) and given != (stored := getattr(old, field)):
                return f'the {field} "{stored}", not "{given}"' if stored else f"no {field}"
        return "no mark that it is synthetic" if self._blank.synthetic and not old.synthetic else None

    def _require_as_asked(self, kept: Iterable[Image]) -> None:
        """Stop if an image that would be kept has another licence, credit or terrain than this run asks for."""
        is_given = cache(partial(is_terrain, self.surface)) if self._dem is not None else lambda _: True
        for old in kept:
            assert old.view
            rendered = old.source == "rendered"
            difference = self._other_terms(old) if rendered else None
            # A frame off the elevation model has no terrain, whichever model it was ingested with.
            if not is_given(old.terrain_id) and (rendered or old.terrain_id or grounded(old.view, self.surface)[1]):
                difference = "another elevation model" if old.terrain_id else "no elevation model"
            if difference:
                raise InputError(
                    f'{self.root} already has "{old.name}", with {difference}. '
                    "Name a new dataset, or capture the views again with --replace."
                )

    def pending(self, views: Sequence[View]) -> list[View]:
        """Return the views that still need pixels. Stop if a stored view has another camera, terrain or licence."""
        if self.before is None:
            return list(views)
        known, wanted = _by_view(self.before, (view.view_id for view in views)), []
        for view in views:
            old = known.get(view.view_id)
            if old and old.source != self._blank.source and _has_original(self.before, old):
                raise InputError(
                    f'{self.root} already has the view "{view.view_id}", from another source ({old.source}). '
                    "Name a new dataset, or give the plan's views other ids."
                )
            if old and (self._moved(old, view) or _height_differs(old, view)):
                self._require_replaceable(self.before, old, view)
            if old and self.before.pixels_path(old) is None:
                self._had_no_pixels.add(old.id)
            if old is None or self.replacing or old.id in self._had_no_pixels:
                wanted.append(view)
        if not self.replacing:
            self._require_as_asked(old for old in known.values() if _has_original(self.before, old))
        elif not self._blank.licence and (lost := {old.licence for old in known.values() if old.licence}):
            log.warning(f'views whose pixels change lose their licence, "{min(lost)}", because this run gives none.')
        withheld = (old for old in known.values() if old.source == "rendered" and not _has_original(self.before, old))
        if terms := next(filter(None, map(self._other_terms, withheld)), None):
            log.warning(f"the images whose pixels were withheld have {terms}. That is kept, so that hashes match.")
        return wanted

    def image(
        self,
        view: View,
        data: bytes,
        suffix: str,
        *,
        flags: Iterable[str] = (),
        footprint: bytes | None = None,
        colouring: Colouring | None = None,
    ) -> Image:
        """Save an image file of the view's size, and return its row. The footprint is computed unless it is given."""
        if footprint is None:
            old = self._withheld.get(view.view_id)
            size = view.width_px, view.height_px
            if old and old.view and (old.width_px, old.height_px) == size and not self._moved(old, view):
                view, footprint = old.view, old.footprint
            else:
                view, footprint = grounded(view, self.surface)
        name = view.view_id + suffix
        return replace(
            self._blank,
            id=stable_id(name),
            name=name,
            width_px=view.width_px,
            height_px=view.height_px,
            pixels=put_blob(self.root, data, suffix),
            flags=tuple(flags),
            view=view,
            footprint=footprint,
            colouring=colouring,
        )

    def store(self, images: Sequence[Image]) -> Counter[str]:
        """Add the images to the dataset in one atomic edit, with their terrain and their sites.

        Return how many were `added`, `replaced` and `recaptured` (attached to an image whose pixels were withheld or
        lost). The rest were already there.
        """
        terrain = self._terrain
        added, replaced, recaptured, moved = [], [], [], []
        with edit_dataset(self.root, create=True) as dataset:
            known = _by_view(dataset, (image.view.view_id for image in images if image.view))
            for image in images:
                assert image.view
                # An oblique frame off the elevation model, or with none, has a camera but no terrain.
                new = replace(image, terrain_id=terrain.id if terrain and image.view.elevation_m is not None else None)
                if (old := known.get(image.view.view_id)) is None:
                    added.append(new)
                    continue
                withheld = old.id in self._had_no_pixels or not _has_original(dataset, old)
                resized = (old.width_px, old.height_px) != (new.width_px, new.height_px)
                other_ground = old.terrain_id != new.terrain_id or _height_differs(old, image.view)
                redrawn = new.source == "rendered" and self.replacing and not withheld
                if resized or self._moved(old, image.view) or (other_ground and redrawn):
                    self._require_replaceable(dataset, old, image.view)
                    moved.append(replace(new, id=old.id))
                elif old.pixels is None:
                    recaptured.append(replace(old, pixels=new.pixels, colouring=new.colouring))
                elif withheld:
                    recaptured.append(old if new.pixels == old.pixels else replace(old, recaptured=new.pixels))
                elif self.replacing:
                    flags = new.flags + (OVERLAPS_TRAIN,) * (OVERLAPS_TRAIN in old.flags)
                    kept = {field: getattr(old, field) for field in ("id", "split", "group", "reviewed")}
                    if new.pixels == old.pixels:
                        kept |= {field: getattr(new, field) or getattr(old, field) for field in _TERMS}
                    replaced.append(replace(new, flags=flags, **kept))
            if moved:
                dataset.labels = dataset.labels.where(~dataset.labels.has("image_id", (image.id for image in moved)))
            placed = add_planned_sites(dataset, added + moved, self._sites.values())
            dataset.images = dataset.images.upsert(placed + replaced + recaptured)
            if terrain and dataset.images.has("terrain_id", [terrain.id]).any():
                dataset.terrains = dataset.terrains.upsert([terrain])
        return Counter(added=len(added), replaced=len(replaced) + len(moved), recaptured=len(recaptured))
