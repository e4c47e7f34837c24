"""Converting an outline to a mask and back.

pycocotools draws every outline, so a score, an exported mask and a training target all have the same pixels.
"""

from typing import TypedDict

import numpy as np
import shapely
from pycocotools import mask as coco_masks
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats
from yaop.library_warnings import ignoring_warnings


class RunLengths(TypedDict):
    """A mask in COCO's compressed form: the lengths of its runs of pixels, down each column in turn."""

    size: list[int]
    """The height and the width of the image."""
    counts: bytes


def traced(mask: Bools) -> BaseGeometry:
    """Return the outline of a mask's true pixels. It runs along pixel edges, so `filled` gives the same mask."""
    from rasterio.features import shapes

    rings = (part["coordinates"] for part, _ in shapes(mask.view(np.uint8), mask, connectivity=4))
    parts = [shapely.Polygon(outer, holes) for outer, *holes in rings]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def single_ring(outline_px: BaseGeometry) -> Floats:
    """Return the points of one ring that covers the same pixels as an outline with holes or several parts.

    The ring goes from its first point to each further ring and back along the same line, which encloses nothing.
    """
    first, *others = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(outline_px)))
    return np.concatenate([first, *(points for ring in others for points in (ring, first[:1]))])[:-1]


def run_lengths_of(outline_px: BaseGeometry, height_px: int, width_px: int) -> RunLengths:
    """Return the run lengths of the pixels inside an outline."""
    rings = [single_ring(part).ravel().tolist() for part in shapely.get_parts(outline_px) if part.area]
    # pycocotools needs at least one ring, so an empty outline is drawn as a ring with no area.
    runs: RunLengths = coco_masks.merge(coco_masks.frPyObjects(rings or [[0.0] * 6], height_px, width_px))
    return runs


def mask_of(runs: RunLengths) -> Bools:
    """Return the mask that some run lengths describe."""
    # NumPy 2 warns of the way in which pycocotools hands over its array.
    with ignoring_warnings(DeprecationWarning, "pycocotools"):
        return np.ascontiguousarray(coco_masks.decode(runs), bool)


def filled(outline_px: BaseGeometry, height_px: int, width_px: int) -> Bools:
    """Return the mask of the pixels inside an outline."""
    return mask_of(run_lengths_of(outline_px, height_px, width_px))
