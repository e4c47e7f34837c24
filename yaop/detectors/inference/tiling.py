"""Detecting tile by tile in an image that is much larger than the detector's training images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import ceil

import numpy as np

from yaop.arrays import Bools, Ints, Pixels
from yaop.detectors.inference.checked_detection import detect_checked
from yaop.detectors.inference.tile_outlines import join_outlines
from yaop.detectors.protocol import Detector, Wrapper
from yaop.errors import InputError
from yaop.fusion.clustering import cluster_boxes
from yaop.geometry.box_math import area
from yaop.progress import log, track
from yaop.records.boxes import Boxes

MIN_TILE_PX = 32
_OVERLAP = 1 / 3
"""Neighbouring tiles overlap by this fraction, so an object up to a third of a tile wide is whole in one of them."""
_BATCH = 8
"""The detector gets this many tiles at a time."""
_EDGE = 0.01
"""A box counts as cut off if it is within this fraction of a tile's side from an edge that borders another tile."""

Window = Callable[[int, int], Pixels | None]
"""A function that returns the tile with this left and top pixel, or None if the tile holds no data."""


def _starts(length_px: int, tile_px: int) -> Ints:
    steps = max(ceil((length_px - tile_px) / (tile_px * (1 - _OVERLAP))), 0)
    return np.linspace(0, max(length_px - tile_px, 0), steps + 1).round().astype(np.int64)


def _merge_boxes(boxes: Boxes, cut: Bools) -> Boxes:
    """Return one box for each object: its best uncut box, or else the union of its confident pieces."""
    # A cut box ranks lower. The 8th power keeps the order, and stops weaker boxes from moving a cluster's mean box.
    rank = (boxes.score * np.where(cut, 0.5, 1)) ** 8
    clusters = cluster_boxes(boxes.xyxy, rank, boxes.category_id, min_overlap=0.5, over="smaller")
    best = clusters.best[clusters.cluster_of]
    piece = cut[best] & cut & (boxes.score >= boxes.score[best] / 2)
    xyxy = boxes.xyxy[clusters.best]
    np.minimum.at(xyxy[:, :2], clusters.cluster_of[piece], boxes.xyxy[piece, :2])
    np.maximum.at(xyxy[:, 2:], clusters.cluster_of[piece], boxes.xyxy[piece, 2:])
    return replace(boxes[clusters.best], xyxy=xyxy, area=area(xyxy))


def _merge_tiles(boxes: Boxes, tiles: Ints, cut: Bools, size_px: tuple[int, int]) -> Boxes:
    """Return one box for each object. `tiles` has the corners of each box's tile."""
    if not (outlined := boxes.has_outline).any():
        return _merge_boxes(boxes, cut)
    joined = join_outlines(boxes[outlined], tiles[outlined], cut[outlined], size_px)
    # A box with no outline is dropped if it repeats a better one that has an outline.
    rest = _merge_boxes(Boxes.join([joined, boxes[~outlined]]), np.append(np.zeros(len(joined), bool), cut[~outlined]))
    return Boxes.join([joined, rest[~rest.has_outline]])


def detect_tiled(detector: Detector, window: Window, size_px: tuple[int, int], tile_px: int) -> Boxes:
    """Return the boxes and outlines in one image of this width and height. Few tiles are in memory at once."""
    if tile_px < MIN_TILE_PX:
        raise InputError(f"--tile must be at least {MIN_TILE_PX} px, or 0 for no tiles, but it is {tile_px}.")
    corners = np.array(list(product(*(_starts(side, tile_px) for side in size_px[::-1]))))[:, ::-1]
    parts, cuts, origins = [], [np.empty(0, bool)], [np.empty((0, 2), np.int64)]
    firsts = range(0, len(corners), _BATCH)
    for first in track(firsts, "Tiles") if len(corners) > 200 else firsts:
        tiles = [(corner, tile) for corner in corners[first : first + _BATCH] if (tile := window(*corner)) is not None]
        if tiles:
            found = detect_checked(detector, [tile for _, tile in tiles])
            origin = np.array([corner for corner, _ in tiles])[found.image_id]
            before = (found.xyxy[:, :2] < _EDGE * tile_px) & (origin > 0)
            beyond = (found.xyxy[:, 2:] > (1 - _EDGE) * tile_px) & (origin + tile_px < size_px)
            cuts.append((before | beyond).any(axis=1))
            origins.append(origin)
            parts.append(replace(found, image_id=np.zeros_like(found.image_id)).moved(shift=origin, size_px=size_px))
    origin = np.concatenate(origins)
    return _merge_tiles(Boxes.join(parts), np.hstack([origin, origin + tile_px]), np.concatenate(cuts), size_px)


@cache
def _note_tiles(name: str, tile_px: int) -> None:
    log.info(f"{name} cuts large images into tiles of {tile_px} px. Use --tile to change the size, or 0 for no tiles.")


@dataclass(frozen=True, eq=False)
class Tiled(Wrapper):
    """A detector that cuts images whose longer side is above `from_px` into tiles."""

    tile_px: int
    from_px: float

    def _one(self, image: Pixels) -> Boxes:
        if max(image.shape[:2]) <= self.from_px:
            return self.inner.detect([image])
        side = self.tile_px
        _note_tiles(self.name, side)
        return detect_tiled(self.inner, lambda x, y: image[y : y + side, x : x + side], image.shape[1::-1], side)

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        if all(max(image.shape[:2]) <= self.from_px for image in images):
            return self.inner.detect(images)
        found = map(self._one, images)
        return Boxes.join([replace(boxes, image_id=np.full(len(boxes), index)) for index, boxes in enumerate(found)])
