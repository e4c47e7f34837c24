"""Joining the outlines that a detector found in overlapping tiles.

Boxes cannot show which pieces belong together. The pieces of a landslide that is larger than a tile overlap little, and
the box of a long landslide holds its neighbours. So outlines are compared on the ground that both of their tiles show.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import shapely

from yaop.arrays import Bools, Ints
from yaop.geometry.box_math import area
from yaop.geometry.mask_patches import Bounds, MaskPatch, voted
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

_WEAKEST_PIECE = 1 / 4
"""A piece with less than this fraction of a landslide's confidence cannot make it larger."""


class _Pieces:
    """Outlines in the whole image's pixels. Each has the bounds of its tile, and may be cut by the tile's edge."""

    def __init__(self, boxes: Boxes, tiles: Ints, cut: Bools) -> None:
        assert boxes.outline is not None
        stored = boxes.outline.stored.tolist()
        self.boxes, self.tiles, self.cut = boxes, tiles, cut
        self.patch = lru_cache(maxsize=256)(lambda row: MaskPatch.of_stored(stored[row]))
        self._tree = shapely.STRtree(np.asarray(shapely.box(*boxes.xyxy.T)))
        self.free = np.ones(len(boxes), bool)

    def _common_ground(self, first: int, second: int) -> Bounds:
        left, top, _, _ = self.tiles[[first, second]].max(axis=0).tolist()
        _, _, right, bottom = self.tiles[[first, second]].min(axis=0).tolist()
        return left, top, right, bottom

    def _agree(self, first: int, second: int) -> bool:
        """Return whether two outlines from different tiles are of one object."""
        common = self._common_ground(first, second)
        one, other = self.patch(first).within(common), self.patch(second).within(common)
        shared = np.count_nonzero(one.within(other.bounds).pixels & other.within(one.bounds).pixels)
        (smaller, row), (larger, _) = sorted([(one.pixels.sum(), first), (other.pixels.sum(), second)])
        # A tile's edge can cut a bent landslide into several arms, each of which is only a part of the other outline.
        return bool(shared > larger / 2 or (shared > smaller / 2 and self._meets_own_edge(row, common)))

    def _meets_own_edge(self, row: int, common: Bounds) -> bool:
        tile = self.tiles[row]
        margins = np.abs(self.patch(row).within(common).trimmed().bounds - tile)
        return bool(self.cut[row] and margins.min() <= 1 + (tile[2] - tile[0]) / 100)

    def take_landslide(self, best: int) -> list[int]:
        """Take every free outline that is of the same object as this one, and return those that make up its shape."""
        boxes, pieces = self.boxes, [best]
        self.free[best] = False
        # The list grows during the loop, which so follows the landslide from tile to tile.
        for piece in pieces:
            near = np.sort(self._tree.query(self._tree.geometries[piece]))
            rivals = self.free[near] & (boxes.category_id[near] == boxes.category_id[best])
            for other in near[rivals & (self.tiles[near] != self.tiles[piece]).any(axis=1)].tolist():
                if self._agree(piece, other):
                    self.free[other] = False
                    pieces += [other] if boxes.score[other] >= _WEAKEST_PIECE * boxes.score[best] else []
        xyxy, tile = boxes.xyxy[pieces], self.tiles[best]
        is_whole = not self.cut[best] and (xyxy[:, :2] >= tile[:2]).all() and (xyxy[:, 2:] <= tile[2:]).all()
        return [best] if is_whole else pieces


def join_outlines(boxes: Boxes, tiles: Ints, cut: Bools, size_px: tuple[int, int]) -> Boxes:
    """Return one box and outline for each object: its best uncut one, or else the union of its pieces.

    Every box has an outline. `tiles` has the corners of each box's tile, and `cut` says which boxes its edge cuts.
    """
    assert boxes.outline is not None
    pieces, order = _Pieces(boxes, tiles, cut), np.argsort(-boxes.score * np.where(cut, 0.5, 1), kind="stable")
    landslides = [pieces.take_landslide(row) for row in order.tolist() if pieces.free[row]]
    best = np.array([rows[0] for rows in landslides])
    xyxy, score, stored = boxes.xyxy[best], boxes.score[best], boxes.outline.stored[best]
    for index, rows in enumerate(landslides):
        if len(rows) > 1:
            xyxy[index] = [*boxes.xyxy[rows, :2].min(axis=0), *boxes.xyxy[rows, 2:].max(axis=0)]
            score[index] = boxes.score[rows].max()
            stored[index] = voted([pieces.patch(row) for row in rows], [1] * len(rows), 1).stored(*size_px[::-1])
    return replace(boxes[best], xyxy=xyxy, score=score, area=area(xyxy), outline=Outlines(stored))
