"""The mapped area, in which an inventory is complete, and the unmapped region of each image that reaches outside it."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.dataset.projection import Projector, without_shadows
from yaop.dataset.store import Dataset
from yaop.formats.inventory.areas import AreaRef
from yaop.geometry.frame import to_wkb
from yaop.geometry.sampling import sampled_grid
from yaop.geometry.tracing import traced
from yaop.kernels import in_threads
from yaop.progress import track
from yaop.records.class_names import with_classes
from yaop.records.rows import Area, Image, stable_id
from yaop.records.unmapped import unmapped_region

_LEAST_AREA_PX = 4
"""Parts of an unmapped region with fewer pixels than this are dropped as specks."""
_BATCH = 16
"""The number of images that are processed together. It limits how many full-size masks are in memory."""


def mapped_ground(dataset: Dataset) -> BaseGeometry:
    """Return the union of the dataset's mapped areas, in degrees. It is empty if none was ever given."""
    areas = dataset.areas.where(dataset.areas.has("role", ["mapped"]))
    ground = shapely.union_all(shapely.from_wkb(areas.column("geometry")))
    shapely.prepare(ground)
    return ground


def add_mapped_area(dataset: Dataset, ground: BaseGeometry, given: AreaRef, inventory: Path) -> None:
    """During an edit, add an area to the mapped ground, and remove any earlier area that it corrects.

    An area from a file corrects overlapping areas from the same file. Bounds correct larger bounds that were given for
    the same inventory.
    """
    from_file = isinstance(given, str | os.PathLike) and os.path.exists(given)  # noqa: PTH110
    source, wkb = str(Path(str(given)).resolve() if from_file else inventory), to_wkb(ground)
    earlier, new = dataset.areas.where(dataset.areas.has("source", [source])), shapely.from_wkb(wkb)
    old = shapely.from_wkb(earlier.column("geometry"))
    corrected = shapely.area(shapely.intersection(old, new)) > 0 if from_file else shapely.covers(old, new)
    area = Area(id=f"mapped-{stable_id(wkb.hex())}", geometry=wkb, source=source)
    dataset.areas = dataset.areas.without(earlier.column("id")[corrected]).upsert([area])


def _unknown_pixels(projector: Projector, mapped_wkb: bytes, image: Image) -> Bools:
    """Return the pixels that show ground outside the mapped area, or ground that has no imagery. Sky is neither."""
    sight, has_imagery = projector.sight(image), projector.imagery_mask(image)
    assert sight
    # A prepared geometry must not be shared between threads, so each image has its own.
    mapped = shapely.from_wkb(mapped_wkb)
    shapely.prepare(mapped)

    def kind_of(pixels: Floats) -> NDArray[np.uint8]:
        """Return 0 for sky, 1 for mapped ground and 2 for unmapped ground."""
        lon, lat, _ = sight.camera.unproject(pixels, sight.rough_depths(pixels))
        ground = np.isfinite(lon)
        return np.asarray(ground.astype(np.uint8) + (ground & ~shapely.contains_xy(mapped, lon, lat)))

    kinds = sampled_grid(kind_of, (image.height_px, image.width_px))
    unmapped = kinds == 2
    if has_imagery is not None:
        unmapped |= without_shadows((kinds != 0) & ~has_imagery)
    return np.asarray(unmapped)


def _outline_px(unknown: Bools) -> BaseGeometry | None:
    """Trace a mask as polygons in pixels, or return None if it is empty. Simplifying removes the pixel steps."""
    if not unknown.any():
        return None
    parts = shapely.get_parts(shapely.make_valid(shapely.simplify(traced(unknown), 0.75), method="structure"))
    outline = shapely.union_all(parts[shapely.area(parts) >= _LEAST_AREA_PX])
    return None if outline.is_empty else outline


def draw_unmapped_regions(dataset: Dataset, image_ids: Sequence[int], mapped: BaseGeometry) -> None:
    """During an edit, add, update or remove the unmapped region of each of these images."""
    projector, wanted = Projector(dataset), set(image_ids)
    reaching = [image for image in projector.images_beyond(mapped) if image.id in wanted]

    unknown_pixels = partial(_unknown_pixels, projector, mapped.wkb)
    outlines = {}
    for first in track(range(0, len(reaching), _BATCH), "Finding unmapped ground"):
        batch = reaching[first : first + _BATCH]
        for image, unknown in zip(batch, in_threads(unknown_pixels, batch), strict=True):
            if outline := _outline_px(unknown):
                outlines[image.id] = outline
    if outlines and not len(dataset.categories):
        dataset.categories = with_classes(dataset.categories, ["landslide"])
    # A region applies to every class, but a label must have one. An old region keeps its class, and so its hash.
    stale = dataset.labels.has("origin", ["unmapped"]) & dataset.labels.has("image_id", wanted)
    classes = {label.image_id: label.category_id for label in dataset.labels.where(stale)}
    dataset.labels = dataset.labels.where(~stale).upsert(
        unmapped_region(image_id, classes.get(image_id, min(dataset.categories.by_id)), outline)
        for image_id, outline in outlines.items()
    )
