"""Converting an outline to a mask and back.

`polygon_runs.py` draws every outline, so a score, an exported mask and a training target all have the same pixels.
They are also the pixels that pycocotools draws.
"""

from typing import TypedDict

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Ints
from yaop.geometry.mending import areas_of
from yaop.geometry.pixel_edges import pixel_polygons


class RunLengths(TypedDict):
    """A mask in COCO's compressed form: the lengths of its runs of pixels, down each column in turn."""

    size: list[int]
    """The height and the width of the image."""
    counts: bytes


def traced(mask: Bools) -> BaseGeometry:
    """Return the outline of a mask's true pixels. It runs along pixel edges, so `filled` gives the same mask."""
    parts = pixel_polygons(mask)
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))


def _run_ends(outline_px: BaseGeometry, height_px: int, width_px: int) -> Ints:
    """Return the position at which each run of an outline's mask ends. The first run is of background."""
    from yaop.geometry.polygon_runs import draw_edges, find_crossings

    if not isinstance(outline_px, shapely.Polygon | shapely.MultiPolygon):
        outline_px = areas_of(outline_px)
    wkb = np.frombuffer(shapely.to_wkb(outline_px, byte_order=1, output_dimension=2), np.uint8)
    size = int(height_px), int(width_px)
    edges = np.empty(find_crossings(wkb, *size, np.empty(0, np.int64)), np.uint32)
    edges = edges[: draw_edges(wkb, *size, edges)]
    return np.append(edges[edges < height_px * width_px], height_px * width_px).astype(np.int64)


def _pixels(run_lengths: Ints, height_px: int, width_px: int) -> Bools:
    by_column = np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)
    return np.ascontiguousarray(by_column.reshape(width_px, height_px).T)


def run_lengths_of(outline_px: BaseGeometry, height_px: int, width_px: int) -> RunLengths:
    """Return the run lengths of the pixels inside an outline."""
    from yaop.geometry.run_coding import encode_runs

    counts = encode_runs(np.diff(_run_ends(outline_px, height_px, width_px), prepend=0))
    return {"size": [int(height_px), int(width_px)], "counts": counts}


def mask_of(runs: RunLengths) -> Bools:
    """Return the mask that checked run lengths describe."""
    from yaop.geometry.run_coding import decode_runs

    return _pixels(decode_runs(runs["counts"]), *runs["size"])


def filled(outline_px: BaseGeometry, height_px: int, width_px: int) -> Bools:
    """Return the mask of the pixels inside an outline."""
    return _pixels(np.diff(_run_ends(outline_px, height_px, width_px), prepend=0), height_px, width_px)
