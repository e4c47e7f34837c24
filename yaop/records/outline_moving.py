"""Moving a column of outlines. `Boxes.moved` calls this, so that boxes and outlines stay together."""

import numpy as np
import shapely

from yaop.arrays import Floats
from yaop.geometry.mask_patches import MaskPatch
from yaop.geometry.mending import areas_of
from yaop.geometry.tracing import RunLengths
from yaop.records.outline_column import Outlines


def _moved_mask(patch: MaskPatch, swap: bool, scale: Floats, shift: Floats, size_px: Floats) -> bytes | RunLengths:
    corners, pixels = np.reshape(patch.bounds, (2, 2)), patch.pixels
    if swap:
        corners, pixels = corners[:, ::-1], pixels.T
    left, top = map(int, (corners * scale + shift).min(axis=0))
    return MaskPatch(left, top, pixels[:: int(scale[1]), :: int(scale[0])]).stored(int(size_px[1]), int(size_px[0]))


def moved_outlines(outlines: Outlines, swap: bool, scale: Floats, shift: Floats, size_px: Floats | None) -> Outlines:
    """Return the outlines after the move that `Boxes.moved` describes. Each array has an x and a y for each outline."""
    stored, as_shape = outlines.stored.copy(), outlines.present.copy()
    if size_px is not None:
        by_whole_pixels = ((np.abs(scale) == 1) & (shift % 1 == 0)).all(axis=1)
        stays = ((scale == 1) & (shift == 0)).all(axis=1) & (not swap)
        for row in np.flatnonzero(by_whole_pixels):
            if isinstance(runs := stored[row], dict):
                as_shape[row] = False
                if not (stays[row] and list(runs["size"]) == size_px[row, ::-1].tolist()):
                    patch = MaskPatch.of_runs(stored[row])
                    stored[row] = _moved_mask(patch, swap, scale[row], shift[row], size_px[row])
    rows = np.flatnonzero(as_shape)
    before = outlines[rows].shapes
    shapes = before.copy()
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    shapely.set_coordinates(shapes, points[:, :: -1 if swap else 1] * scale[rows[owner]] + shift[rows[owner]])
    # Rounding can make two close edges cross. A shape that was invalid already is left for its reader to report.
    invalid = ~shapely.is_valid(shapes)
    invalid[invalid] = shapely.is_valid(before[invalid])
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    if size_px is not None:
        bounds = shapely.bounds(shapes)
        for index in np.flatnonzero(((bounds[:, :2] < 0) | (bounds[:, 2:] > size_px[rows])).any(axis=1)):
            shapes[index] = areas_of(shapes[index].intersection(shapely.box(0, 0, *size_px[rows[index]])))
    stored[rows] = Outlines.of_shapes(shapes).stored
    return Outlines(stored)
