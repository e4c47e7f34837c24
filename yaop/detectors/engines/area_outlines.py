"""Turning a map of landslide area, and the boxes found with it, into separate landslides with outlines.

The map decides which ground is landslide. Boxes only divide a patch of it between landslides that touch, and join the
pieces of one landslide. So a landslide that is too large for any box is still outlined whole.
"""

from dataclasses import dataclass

import contourpy
import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats, Floats32, Ints
from yaop.geometry.box_math import iou
from yaop.records.boxes import Boxes

_RIVAL_SHARE = 0.5
"""A further box divides a patch only if its confidence is at least this fraction of the best box's."""
_AGREEING_IOU = 0.5
"""A box vouches fully for its outline if it has at least this IoU with the outline's bounds."""
_BOX_PULL = 0.6
"""Such a box and its outline's bounds are averaged, with this weight on the box. That is more exact than either."""
_BOX_WEIGHT = 0.6
"""A landslide's confidence is a geometric mean, in which its box has this weight and the map has the rest."""
_UNBOXED_SCORE = 0.03
"""Weaker boxes are not used, and a patch with no box is treated as if it had one with this confidence."""
_SPARE_BOXES, _SPARE_FACTOR = 6, 0.8
"""An image has this many alternatives, and one more for each landslide. Their confidence is lowered by this factor."""

Window = tuple[slice, slice]
"""Some rows and columns of a map."""


@dataclass(frozen=True, eq=False)
class AreaMap:
    """The probability of one class on a grid over an image."""

    values: Floats32
    x_px: Floats
    y_px: Floats
    """The centres of the columns and of the rows. The outermost ones lie on the image's edges."""

    @staticmethod
    def within(values: Floats32, centres_px: Floats, size_px: tuple[int, ...]) -> "AreaMap":
        """Cut a square grid to an image. `centres_px` has the x of each column beside the y of each row."""
        kept, edges = [], []
        for centres, side in zip(centres_px.T, size_px, strict=True):
            inside = np.flatnonzero((centres > 0) & (centres < side))
            ends = np.abs(centres[:, None] - (0, side)).argmin(0) if not len(inside) else inside[[0, -1]]
            kept.append(np.r_[ends[0], inside, ends[1]])
            edges.append(np.r_[0, centres[inside], side])
        return AreaMap(values[np.ix_(kept[1], kept[0])], edges[0], edges[1])

    def windows(self, xyxy: Floats) -> list[Window]:
        """Return the rows and columns that each box covers. There is always at least one of each."""
        spans = []
        for centres, edges in ((self.y_px, xyxy[:, 1::2]), (self.x_px, xyxy[:, ::2])):
            first, end = np.searchsorted(centres, edges).T
            first = np.minimum(first, len(centres) - 1)
            spans.append(map(slice, first.tolist(), np.maximum(end, first + 1).tolist()))
        return list(zip(spans[0], spans[1], strict=True))

    def outline(self, window: Window, cells: Bools, level: float) -> BaseGeometry:
        """Return the contour of the map at `level` around these cells of a window, which must all be above it."""
        rows, columns = (slice(max(span.start - 1, 0), span.stop + 1) for span in window)
        heights = -np.abs(self.values[rows, columns] - level) - 1e-4
        top, left = window[0].start - rows.start, window[1].start - columns.start
        # Another landslide's cells stay mirrored in the level, so the two outlines meet with no gap and no overlap.
        heights[top : top + cells.shape[0], left : left + cells.shape[1]][cells] *= -1
        contours = contourpy.contour_generator(self.x_px[columns], self.y_px[rows], heights, fill_type="OuterOffset")
        parts = []
        for points, starts in zip(*contours.filled(0, np.inf), strict=True):
            # Rounding in the interpolation can put a point on the image's edge just outside it.
            outer, *holes = np.split(np.minimum(points, (self.x_px[-1], self.y_px[-1])), starts[1:-1])
            parts.append(shapely.Polygon(outer, holes))
        return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def _claims(patches: Ints, sizes: Ints, windows: list[Window], scores: Floats) -> dict[int, list[int]]:
    """Return the boxes that share out each patch. The boxes come surest first, and patch 0 is the background."""
    claims: dict[int, list[int]] = {}
    taken = np.zeros(patches.shape, bool)
    for box, window in enumerate(windows):
        inside = np.bincount(patches[window].ravel(), minlength=len(sizes))
        inside[0] = 0
        if not inside.any() or 2 * np.count_nonzero(taken[window] & (patches[window] > 0)) >= inside.sum():
            continue
        main = int(inside.argmax())
        if main in claims and scores[box] < _RIVAL_SHARE * scores[claims[main][0]]:
            continue
        taken[window] = True
        for patch in {main, *(each for each in np.flatnonzero(2 * inside > sizes).tolist() if each not in claims)}:
            claims.setdefault(patch, []).append(box)
    return claims


def _owners(area: AreaMap, level: float, boxes: Boxes) -> Ints:
    """Return the box that owns each cell, or -1. A patch that no box claims gets a number after those of the boxes."""
    count, numbers = cv2.connectedComponents((area.values > level).view(np.uint8), connectivity=4)
    patches = np.asarray(numbers, np.int64)
    claims = _claims(patches, np.bincount(patches.ravel()), area.windows(boxes.xyxy), boxes.score)
    owners = np.array([-1, *(claims.get(patch, [len(boxes) + patch])[0] for patch in range(1, count))])[patches]
    for patch, rivals in claims.items():
        if len(rivals) > 1:
            rows, columns = np.nonzero(patches == patch)
            low, high = boxes.xyxy[rivals, None, :2], boxes.xyxy[rivals, None, 2:]
            offsets = (np.column_stack([area.x_px[columns], area.y_px[rows]]) - (low + high) / 2) / (high - low)
            owners[rows, columns] = np.array(rivals)[(offsets**2).sum(-1).argmin(0)]
    return np.asarray(owners)


def _confidence(box_score: float, probability: float) -> float:
    """Combine a box's confidence with the map's mean probability in its outline."""
    return float(max(box_score, _UNBOXED_SCORE) ** _BOX_WEIGHT * probability ** (1 - _BOX_WEIGHT))


def _alternative(area: AreaMap, level: float, window: Window, box_score: float) -> tuple[float, BaseGeometry | None]:
    """Return the confidence of a box that owns no area, and the outline of the best of the map inside it."""
    values = area.values[window]
    own_level = min(level, float(values.max()) / 2)
    if not (cells := values > own_level).any():
        return 0.0, None
    return _SPARE_FACTOR * _confidence(box_score, values[cells].mean()), area.outline(window, cells, own_level)


def outlined(boxes: Boxes, area: AreaMap, level: float, *, alternatives: bool = True) -> Boxes:
    """Return the landslides of one class in one image. `boxes` must be in falling order of confidence.

    The landslides do not overlap. With `alternatives`, boxes that match none of them are added, since AP needs those.
    """
    from scipy.ndimage import find_objects

    boxes = boxes[boxes.score >= _UNBOXED_SCORE]
    owners, found, used = _owners(area, level, boxes), [], []
    for owner, window in enumerate(find_objects(owners + 1)):
        if window is None:
            continue
        outline = area.outline(window, cells := owners[window] == owner, level)
        xyxy, box_score = np.array(outline.bounds), 0.0
        if owner < len(boxes):
            agreement = float(iou(boxes.xyxy[owner], xyxy))
            box_score = boxes.score[owner] * min(agreement / _AGREEING_IOU, 1)
            if agreement >= _AGREEING_IOU:
                xyxy += _BOX_PULL * (boxes.xyxy[owner] - xyxy)
                used.append(owner)
        found.append((xyxy, _confidence(box_score, area.values[window][cells].mean()), outline))
    spare = np.setdiff1d(np.arange(len(boxes)), used)[: _SPARE_BOXES + len(found) if alternatives else 0]
    for box, window in zip(spare, area.windows(boxes.xyxy[spare]), strict=True):
        score, own_outline = _alternative(area, level, window, boxes.score[box])
        if own_outline is not None:
            found.append((boxes.xyxy[box], score, own_outline))
    corners, scores, outlines = zip(*found, strict=True) if found else ((), (), ())
    return Boxes.of(np.round(corners, 2), score=scores, outline=outlines)
