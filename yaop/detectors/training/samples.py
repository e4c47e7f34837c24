"""The training images and their labels, resized to the network's input."""

from dataclasses import dataclass
from threading import Lock

import numpy as np
from affine import Affine
from rasterio.features import geometry_mask

from yaop.arrays import Bools, Floats, Pixels
from yaop.detectors.inference.detect_images import pixel_files
from yaop.detectors.letterbox import fitted, fitted_size
from yaop.formats.pictures import read_pixels
from yaop.geometry.box_math import area, clip
from yaop.kernels import in_threads
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth

_CACHE_BYTES = 4 << 30
"""At most this much memory (4 GiB) holds resized images."""
_RASTERISING = Lock()
"""rasterio changes the warning filters while it rasterises, so threads must take turns."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One training image with its labels."""

    pixels: Pixels
    boxes: Boxes
    """Their `category_id` is a position in the class names, and `crowd` marks those that the loss ignores."""
    unmapped: Bools
    """True for the pixels that nobody mapped, with the shape (height, width)."""
    oblique: bool = False


class Samples:
    """All the training samples.

    Those that fit in the cache are decoded once, and the others each time they are used.
    """

    def __init__(self, truth: Truth, side_px: int) -> None:
        self.side_px = side_px
        self._paths = pixel_files(truth.images, truth.files, truth.name)
        self._names = truth.images.column("name")
        self._oblique = truth.images.column("view.tilt") > 0
        sizes = np.column_stack([truth.images.column("width_px"), truth.images.column("height_px")])
        small = np.array([fitted_size(width, height, side_px) for width, height in sizes.tolist()])
        self._shrinking = sizes / small
        image_ids, regions = truth.images.column("id"), truth.boxes[truth.boxes.unmapped]
        self._regions, self._region_rows = regions.shapes, np.searchsorted(image_ids, regions.image_id)
        boxes = truth.boxes[~truth.boxes.unmapped]
        boxes = boxes[np.argsort(boxes.image_id, kind="stable")]
        row = np.searchsorted(image_ids, boxes.image_id)
        xyxy = clip(boxes.xyxy * np.tile(small / sizes, 2)[row], *small[row].T)
        positions = np.searchsorted(truth.categories.column("id"), boxes.category_id)
        self._boxes = Boxes.of(xyxy, category_id=positions, crowd=boxes.crowd | (area(xyxy) == 0))
        self._starts = np.searchsorted(row, np.arange(len(sizes) + 1))
        kept = np.searchsorted(np.cumsum(3 * small.prod(axis=1)), _CACHE_BYTES)
        self._cache = in_threads(self._read, range(kept))

    def _read(self, index: int) -> Pixels:
        return fitted(read_pixels(self._paths[index], self._names[index]), self.side_px)

    def _unmapped(self, index: int, shape: tuple[int, ...]) -> Bools:
        if not len(outlines := self._regions[self._region_rows == index]):
            return np.zeros(shape, bool)
        with _RASTERISING:
            return np.asarray(geometry_mask(outlines, shape, Affine.scale(*self._shrinking[index]), invert=True))

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Sample:
        boxes = self._boxes[self._starts[index] : self._starts[index + 1]]
        pixels = self._cache[index] if index < len(self._cache) else self._read(index)
        return Sample(pixels, boxes, self._unmapped(index, pixels.shape[:2]), bool(self._oblique[index]))

    @property
    def box_sizes_px(self) -> Floats:
        """The width and height of every label that is not ignored."""
        truths = self._boxes.xyxy[~self._boxes.crowd]
        return truths[:, 2:] - truths[:, :2]
