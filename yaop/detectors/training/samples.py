"""The training images and their labels, resized to the network's input."""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats, Pixels
from yaop.detectors.inference.detect_images import pixel_files
from yaop.detectors.letterbox import fitted, fitted_size
from yaop.detectors.networks.network import NO_OUTLINE
from yaop.formats.pictures import read_pixels
from yaop.geometry.box_math import area, clip
from yaop.geometry.tracing import filled
from yaop.kernels import in_threads
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth

_CACHE_BYTES = 4 << 30
"""At most this much memory (4 GiB) holds resized images."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One training image with its labels."""

    pixels: Pixels
    boxes: Boxes
    """Their `category_id` is a position in the class names, and `crowd` marks those that the loss ignores."""
    unmapped: Bools
    """True for the pixels that nobody mapped, with the shape (height, width)."""
    areas: Pixels
    """The outlines as a picture with the same shape, and the values of `Targets.areas`."""
    oblique: bool = False
    hulls: list[Floats] | None = None
    """The corners of the convex hull of each box's outline. It is None unless every box has an outline."""


class Samples:
    """All the training samples.

    Those that fit in the cache are decoded once, and the others each time they are used.
    """

    def __init__(self, truth: Truth, side_px: int, *, outlines: bool = False) -> None:
        """Without `outlines`, every sample's `areas` is blank."""
        self.side_px, self.outlines = side_px, outlines
        self._paths = pixel_files(truth.images, truth.files, truth.name)
        self._names = truth.images.column("name")
        self._oblique = truth.images.column("view.tilt") > 0
        sizes = np.column_stack([truth.images.column("width_px"), truth.images.column("height_px")])
        small = np.array([fitted_size(width, height, side_px) for width, height in sizes.tolist()])
        self._shrinking = sizes / small
        boxes = truth.boxes[np.argsort(truth.boxes.image_id, kind="stable")]
        row = np.searchsorted(truth.images.column("id"), boxes.image_id)
        xyxy = clip(boxes.xyxy * np.tile(small / sizes, 2)[row], *small[row].T)
        positions = np.searchsorted(truth.categories.column("id"), boxes.category_id)
        # The outlines stay in the pixels of the original image until they are drawn.
        self._boxes = replace(boxes, xyxy=xyxy, category_id=positions, crowd=boxes.crowd | (area(xyxy) == 0))
        self._starts = np.searchsorted(row, np.arange(len(sizes) + 1))
        labelled, bare = (np.unique(row[chosen]) for chosen in (~boxes.unmapped, ~boxes.has_outline))
        self.outlined_share = outlines * (1 - len(bare) / max(len(labelled), 1))
        """The fraction of the labelled images in which every box has an outline."""
        kept = np.searchsorted(np.cumsum(5 * small.prod(axis=1)), _CACHE_BYTES)
        self._cache = in_threads(self._read, range(kept))

    def _read(self, index: int) -> Sample:
        pixels = fitted(read_pixels(self._paths[index], self._names[index]), self.side_px)
        boxes, shape = self._boxes[self._starts[index] : self._starts[index + 1]], pixels.shape[:2]
        unmapped, areas = np.zeros(shape, bool), np.zeros(shape, np.uint8)

        def drawn(outline_px: BaseGeometry) -> Bools:
            return filled(shapely.transform(outline_px, lambda points: points / self._shrinking[index]), *shape)

        for outline in boxes[boxes.unmapped].shapes:
            unmapped |= drawn(outline)
        boxes = boxes[~boxes.unmapped]
        hulls = None
        if self.outlines and boxes.has_outline.all():
            hulls = [shapely.get_coordinates(shape.convex_hull) / self._shrinking[index] for shape in boxes.shapes]
        if self.outlines:
            # Known outlines are drawn last, so that they count even inside an ignored region or a neighbour's box.
            for x1, y1, x2, y2 in boxes.xyxy[~boxes.has_outline].tolist():
                areas[floor(y1) : ceil(y2), floor(x1) : ceil(x2)] = NO_OUTLINE
            for row in sorted(np.flatnonzero(boxes.has_outline), key=lambda row: not boxes.crowd[row]):
                areas[drawn(boxes.shapes[row])] = NO_OUTLINE if boxes.crowd[row] else boxes.category_id[row] + 1
        return Sample(pixels, replace(boxes, outline=None), unmapped, areas, bool(self._oblique[index]), hulls)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Sample:
        return self._cache[index] if index < len(self._cache) else self._read(index)

    @property
    def box_sizes_px(self) -> Floats:
        """The width and height of every label that is not ignored."""
        truths = self._boxes.xyxy[~self._boxes.crowd]
        return truths[:, 2:] - truths[:, :2]
