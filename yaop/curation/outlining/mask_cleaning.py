"""Turn SAM's output for one crop into an outline in the picture's pixels."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from yaop.curation.label_boxes import Clicks, Corners
from yaop.curation.outlining.crops import Crop
from yaop.geometry.mending import areas_of
from yaop.geometry.tracing import traced

Logits = NDArray[np.float32]
"""A square grid over a crop, which is positive on the landslide."""

_CELLS = 192
"""An outline is traced on a grid of this many cells each way, so its cost does not depend on its size in pixels."""
_SMOOTHING_CELLS = 2.0
_PRECISION_PX = 0.01
_ISLAND = 0.05
"""A hole with at least this fraction of its piece's area is ground that did not move, such as an island of forest."""


def _over_window(logits: Logits, crop: Crop, window: Corners) -> Logits:
    """Resample a crop's logits to a grid that covers a window of the picture."""
    low, high = crop.fractions(np.reshape(window, (2, 2))) * len(logits)
    step = (high - low) / _CELLS
    to_logits = np.column_stack([np.diag(step), low + step / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grid = cv2.warpAffine(logits, to_logits, (_CELLS, _CELLS), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.GaussianBlur(grid, (0, 0), _SMOOTHING_CELLS, borderType=cv2.BORDER_REPLICATE), np.float32)


def _one_landslide(shape: BaseGeometry, inside: Clicks, outside: Clicks) -> BaseGeometry:
    """Keep the pieces that were clicked, or else the largest, and fill small holes that were not clicked."""
    wanted, unwanted = shapely.MultiPoint(inside), shapely.MultiPoint(outside)
    pieces = list(shapely.get_parts(shape))
    kept = []
    for piece in [one for one in pieces if one.intersects(wanted)] or [max(pieces, key=shapely.area)]:
        holes = map(shapely.Polygon, piece.interiors)
        islands = [hole.exterior for hole in holes if hole.intersects(unwanted) or hole.area >= _ISLAND * piece.area]
        kept.append(shapely.Polygon(piece.exterior, islands))
    return shapely.union_all(kept)


def outline_from(logits: Logits, crop: Crop, window: Corners, inside: Clicks, outside: Clicks) -> BaseGeometry | None:
    """Return the outline of the positive logits within a window of the picture, or None if there are none."""
    if not (mask := _over_window(logits, crop, window) > 0).any():
        return None
    # Simplifying removes the steps of the grid, which leaves few enough points for a person to edit.
    cells, (low, high) = traced(mask).simplify(1), np.reshape(window, (2, 2))
    shape = shapely.transform(cells, lambda points: low + points * (high - low) / _CELLS)
    shape = _one_landslide(shapely.make_valid(shape, method="structure", keep_collapsed=False), inside, outside)
    outline = areas_of(shapely.set_precision(shape, _PRECISION_PX) & shapely.box(*window))
    return outline if outline.area else None
