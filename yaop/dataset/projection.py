"""Projecting sites on the ground into a dataset's images, and labels in the images back to the ground."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.dataset.store import Dataset
from yaop.dataset.terrains import surface_of
from yaop.errors import InputError
from yaop.formats.pictures import read_pixels
from yaop.geometry.box_casting import ellipse_in, ground_outlines
from yaop.geometry.frame import LocalFrame
from yaop.geometry.outlines import Appearance, Draped, appearance, drape, visible_outline
from yaop.geometry.sampling import Box
from yaop.geometry.sight import FAR_RANGES, Sight
from yaop.geometry.surface import Surface
from yaop.kernels import in_threads
from yaop.progress import track
from yaop.records.rows import Image

IMAGERY_GAPS = "imagery-gaps"
"""The flag of a rendered image that is black wherever the orthophoto has no data."""
_BLACK = 8
"""A pixel whose channels are all at most this, out of 255, counts as a gap in the imagery."""
_BATCH = 64
"""The number of images for each step of the progress bar."""
_CACHED_OUTLINES = 1024
"""How many draped outlines are cached, at about 150 kB each. One oblique view may show hundreds."""
_FOOTPRINT_MARGIN = 0.03
"""Footprints are widened by this fraction of their size. Each comes from a grid of rays, and may miss ground between
them.
"""


@dataclass(frozen=True)
class Showing:
    """The appearance of one outline in one image."""

    image: Image
    key: str
    """The outline's key in the mapping that was given to `Projector.showings`."""
    appearance: Appearance
    outline_px: BaseGeometry | None = None
    """The visible part of the outline, if it was asked for and has any area."""


def _ground_of(image: Image) -> BaseGeometry:
    """Return an image's footprint or, if it has none, all the ground that its camera could see."""
    if image.footprint:
        return shapely.from_wkb(image.footprint)
    view = image.view
    assert view
    return LocalFrame(view.lon, view.lat).in_degrees(shapely.Point(0, 0).buffer(FAR_RANGES * view.range_m, quad_segs=2))


def _at_positions(pixels: Bools, positions: Floats) -> Bools:
    x, y = np.minimum(positions.astype(np.intp), (pixels.shape[1] - 1, pixels.shape[0] - 1)).T
    return np.asarray(pixels[y, x])


def without_shadows(black: Bools) -> Bools:
    """Return the gaps in the imagery among black pixels. Specks of deep shadow are as black, and are removed."""
    import cv2

    return np.asarray(cv2.morphologyEx(black.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0)


def off_terrain(dataset: Dataset) -> Bools:
    """Return a mask of the oblique images that the dataset's DEM does not cover. Nothing is projected into them."""
    images = dataset.images
    return images.has("terrain_id", [None]) & ~images.has("view.tilt", [None, 0.0]) & bool(len(dataset.terrains))


class Projector:
    """Projects between the ground, in degrees, and the images. Make a new one after the images change."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._surface = lru_cache(None)(lambda terrain_id: surface_of(dataset, terrain_id))
        self._draped: Callable[[Surface, BaseGeometry], Draped] = lru_cache(_CACHED_OUTLINES)(drape)

    def sight(self, image: Image) -> Sight | None:
        """Return an image's camera together with its terrain, or None if it has no camera."""
        if image.view is None:
            return None
        try:
            return Sight.of(self._surface(image.terrain_id), image.view)
        except InputError as error:
            raise type(error)(f'image "{image.name}": {error}') from None

    @cached_property
    def _posed(self) -> tuple[list[Image], shapely.STRtree]:
        """The images that have a camera, and a spatial index of the ground that each may show."""
        has_camera = ~self.dataset.images.has("view.kind", [None])
        images = self.dataset.images.where(has_camera & ~off_terrain(self.dataset)).rows
        ground = np.array(list(map(_ground_of, images)), object)
        margins = np.sqrt(shapely.area(ground)) * _FOOTPRINT_MARGIN
        return images, shapely.STRtree(shapely.buffer(ground, margins, join_style="mitre"))

    def images_beyond(self, area: BaseGeometry) -> list[Image]:
        """Return the images that may show ground outside an area, or that have gaps in their imagery."""
        images, tree = self._posed
        inside = shapely.covers(area, tree.geometries)
        return [one for one, covered in zip(images, inside, strict=True) if not covered or IMAGERY_GAPS in one.flags]

    def images_near(self, geometries: Iterable[BaseGeometry]) -> list[tuple[Image, list[int]]]:
        """Return the images whose footprints intersect any of the geometries, each with the indices of those."""
        images, tree = self._posed
        found: dict[int, list[int]] = {}
        for geometry, image in tree.query(np.array(list(geometries), object), "intersects").T.tolist():
            found.setdefault(image, []).append(geometry)
        return [(images[image], near) for image, near in found.items()]

    def imagery_mask(self, image: Image) -> Bools | None:
        """Return a mask of the pixels that have imagery, or None if the image has no gaps or no file."""
        if IMAGERY_GAPS not in image.flags or (path := self.dataset.pixels_path(image)) is None:
            return None
        return np.asarray(read_pixels(path).max(axis=2) > _BLACK)

    def showings_in(self, image: Image, outlines: Mapping[str, BaseGeometry], *, traced: bool = False) -> list[Showing]:
        """Return the appearances of the outlines in one image that has a camera.

        With `traced`, each also has its visible outline, which takes more rays than the box.
        """
        sight, mask = self.sight(image), self.imagery_mask(image)
        assert sight
        has_imagery = None if mask is None else partial(_at_positions, mask)
        no_gap = partial(_at_positions, ~without_shadows(~mask)) if traced and mask is not None else None
        return [
            Showing(image, key, seen, visible_outline(sight, outline, seen, no_gap) if traced else None)
            for key, outline in outlines.items()
            if (seen := appearance(sight, self._draped(sight.surface, outline), has_imagery))
        ]

    def showings(
        self, outlines: Mapping[str, BaseGeometry], image_ids: Collection[int] | None = None, *, traced: bool = False
    ) -> list[Showing]:
        """Return every appearance of the outlines, in all the images or only in those with `image_ids`."""
        keys, shapes = list(outlines), list(outlines.values())
        pairs = [pair for pair in self.images_near(shapes) if image_ids is None or pair[0].id in image_ids]
        # Neighbouring images are processed together, so that their terrain and draped outlines are still cached.
        pairs.sort(key=lambda pair: (round(view.lat, 2), view.lon) if (view := pair[0].view) else (0, 0))

        def project(pair: tuple[Image, list[int]]) -> list[Showing]:
            image, near = pair
            return self.showings_in(image, {keys[index]: shapes[index] for index in near}, traced=traced)

        batches = [pairs[first : first + _BATCH] for first in range(0, len(pairs), _BATCH)]
        found = (some for batch in track(batches, "Projecting sites") for some in in_threads(project, batch))
        return list(chain.from_iterable(found))

    def images_seeing(self, points: Iterable[BaseGeometry]) -> list[tuple[Image, list[int]]]:
        """Return the images in which any of the points is in frame and not hidden, each with the indices of those."""
        points = list(points)
        places, found = shapely.get_coordinates(points), []
        for image, near in self.images_near(points):
            if (sight := self.sight(image)) and (seen := sight.sees(*places[near].T)).any():
                found.append((image, np.array(near)[seen].tolist()))
        return found

    def outline_of(self, image: Image, box: Box) -> BaseGeometry | None:
        """Return the ground inside a box's inscribed ellipse, or None if the image has no camera or shows no ground
        there.
        """
        sight = self.sight(image)
        return ground_outlines(sight, [ellipse_in(box)])[0] if sight else None
