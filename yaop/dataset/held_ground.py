"""Finding and removing every row that would reveal the labels of the test split.

A release uses this to hold the test labels back. Scoring uses it to choose a confidence threshold on exactly the
validation images that such a release has.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely

from yaop.arrays import Bools
from yaop.dataset.store import Dataset, Tables
from yaop.errors import InputError
from yaop.records.rows import Decision, Image
from yaop.records.table import Table


@dataclass(frozen=True, eq=False)
class HeldGround:
    """The test images, the ground that they show, and the sites on that ground."""

    images: Table[Image]
    overlapping: Table[Image]
    """The test images, and the other images whose pixels show the same ground."""
    sites: frozenset[str]
    ground: shapely.STRtree
    """The footprints of the test images."""
    copies: frozenset[str] = frozenset()
    """The blob names that the test images have once their metadata is removed."""

    @staticmethod
    def of(tables: Tables, name: object, also: Iterable[int] = ()) -> "HeldGround":
        """Find the test ground in a dataset's tables. `also` has the ids of more images that show it."""
        all_images = tables["images"]
        images = all_images.where(is_test := all_images.has("split", ["test"]))
        if not images.column("reviewed").any():
            raise InputError(
                f"{name} has no reviewed test images whose labels could be kept private. "
                "Review the test images, or run `yaop dataset split` if there are none."
            )
        ground = shapely.STRtree(shapely.from_wkb(images.column("footprint")))
        on_ground = tables["sites"].where(_overlap(tables["sites"].column("geometry"), ground))
        groups = images.arrow["group"].drop_null().to_pylist()
        overlapping = all_images.where(is_test | all_images.has("group", groups) | all_images.has("id", also))
        return HeldGround(
            images, overlapping, frozenset({*_sites_shown(tables, images), *on_ground.column("id")}), ground
        )

    def shown_by(self, tables: Tables) -> Bools:
        """Return a mask of the images that are test images, or that share pixels, sites or ground with one."""
        images, labels = tables["images"], tables["labels"]
        # Blob names are compared without their suffix, because a shard does not record it.
        digests = {blob[:64] for blob in (*self.overlapping.column("pixels"), *self.copies) if blob}
        # Image ids are not compared, because another version may use an imported id for a different image.
        same_pixels: Bools = np.array([str(blob)[:64] in digests for blob in images.column("pixels")], bool)
        return (
            images.has("name", self.overlapping.column("name"))
            | same_pixels
            | images.has("view.target", self.sites)
            | images.has("id", labels.where(labels.has("site_id", self.sites)).column("image_id"))
            | _overlap(images.column("footprint"), self.ground)
        )

    def given_away_by(self, tables: Tables) -> str | None:
        """Describe the first thing in an earlier release's tables that reveals test ground, or return None."""
        images, sites = tables["images"], tables["sites"]
        revealing = (
            images.column("reviewed")
            | ~images.has("view.kind", [None])
            | ~images.has("footprint", [None])
            | images.has("id", tables["labels"].column("image_id"))
        )
        for name in images.where(self.shown_by(tables) & revealing).column("name"):
            return f'the labels or pose of "{name}", which shows test ground'
        on_ground = sites.has("id", self.sites) | _overlap(sites.column("geometry"), self.ground)
        for name in sites.where(on_ground).column("name"):
            return f'the site "{name}", which is on test ground'
        return None


def _overlap(wkb: Iterable[bytes | None], ground: shapely.STRtree) -> Bools:
    """Return a mask of the geometries that overlap the ground. Touching its edge does not count."""
    shapes = shapely.from_wkb(np.asarray(wkb, dtype=object))
    ours, theirs = ground.query(shapes, predicate="intersects")
    found = np.zeros(len(shapes), bool)
    found[ours[~shapely.touches(shapes[ours], ground.geometries[theirs])]] = True
    return found


def _sites_shown(tables: Tables, images: Table[Image]) -> set[str]:
    labels = tables["labels"].where(tables["labels"].has("image_id", images.column("id")))
    return set(filter(None, [*labels.column("site_id"), *images.column("view.target")]))


def public_part(tables: Tables, held_ground: HeldGround) -> Tables:
    """Return the tables without the test images and without any row that reveals something about them.

    A site is kept only if a remaining image shows it, because any other site might lie on test ground.
    """
    images = tables["images"].where(~held_ground.shown_by(tables))
    sites = tables["sites"].where(tables["sites"].has("id", _sites_shown(tables, images)))
    areas = tables["areas"]
    return {
        "categories": tables["categories"],
        "images": images,
        "labels": tables["labels"].where(tables["labels"].has("image_id", images.column("id"))),
        "sites": sites,
        "visits": tables["visits"].where(tables["visits"].has("site_id", sites.column("id"))),
        # The reason for a QA decision is free text, which might describe a test image.
        "decisions": Table.of(Decision),
        "areas": areas.where(~areas.has("role", ["test"]) & ~_overlap(areas.column("geometry"), held_ground.ground)),
        "terrains": tables["terrains"].where(tables["terrains"].has("id", images.column("terrain_id"))),
        "rules": tables["rules"],
    }


def without_test_ground(dataset: Dataset) -> Tables:
    """Return the `public_part` of a dataset's tables, or the whole tables if it has no labelled test images."""
    tables, reviewed = dataset.tables(), dataset.images.where(dataset.images.column("reviewed"))
    return public_part(tables, HeldGround.of(tables, dataset)) if reviewed.has("split", ["test"]).any() else tables
