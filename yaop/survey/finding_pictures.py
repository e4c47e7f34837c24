"""Drawing a close-up of each finding in the view that shows it best."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from yaop.arrays import Floats, Pixels
from yaop.formats.pictures import encode
from yaop.geometry.sight import Sight
from yaop.kernels import in_threads
from yaop.progress import track
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.view_sources import ViewSource

_PICTURE_PX = 320
"""The longer side of a finding's picture, which suits the map's list, a Google Earth balloon and a field sheet."""
_LEAST_CROP_PX = 128
"""A picture shows at least this many pixels of its view, so that a small landslide has some surroundings."""
_BATCH = 64
"""The views that are rendered for pictures between two updates of the progress bar."""
_LINE_RGB = (255, 204, 0)
"""The yellow of a finding on the map."""


def _close_up(pixels: Pixels, rings: list[Floats]) -> bytes:
    """Return a JPEG of some rings, which are in the view's pixels, and their surroundings."""
    size = np.array(pixels.shape[1::-1])
    points = np.concatenate(rings).clip(0, size)
    low, high = points.min(axis=0), points.max(axis=0)
    sides = np.minimum(max(2 * (high - low).max(), _LEAST_CROP_PX), size).astype(int)
    left, top = corner = ((low + high - sides) / 2).clip(0, size - sides).astype(int)
    scale = _PICTURE_PX / sides.max()
    crop = cv2.resize(pixels[top : top + sides[1], left : left + sides[0]], None, fx=scale, fy=scale)
    lines = [((ring - corner) * scale - 0.5).round().astype(np.int32) for ring in rings]
    return encode(np.asarray(cv2.polylines(crop, lines, True, _LINE_RGB, 1, cv2.LINE_AA), np.uint8), ".jpg", 80)


def _rings_px(evidence: Evidence, sight: Sight, candidate: Candidate) -> list[Floats]:
    """Return the rings of a candidate's outline in a view, or the view's own box if the model drew no outline."""
    if evidence.boxes.has_outline[candidate.best]:
        points, ring = shapely.get_coordinates(
            shapely.get_rings(shapely.get_parts(candidate.outline)), return_index=True
        )
        lon, lat = points.T
        pixels = sight.camera.project(lon, lat, sight.surface.heights(lon, lat) if sight.surface.has_relief else 0)[0]
        if (known := np.isfinite(pixels[:, 0])).any():
            return np.split(pixels[known], np.flatnonzero(np.diff(ring[known])) + 1)
    return [evidence.boxes.xyxy[candidate.best][[[0, 1], [2, 1], [2, 3], [0, 3]],]]


def close_ups(candidates: Sequence[Candidate], evidence: Evidence, source: ViewSource) -> dict[int, bytes]:
    """Return a JPEG for the index of each candidate. Each view is rendered once, in order, to reuse tiles."""
    by_view = defaultdict(list)
    for index, each in enumerate(candidates):
        by_view[int(evidence.boxes.image_id[each.best])].append(index)

    def of_view(view: int) -> dict[int, bytes]:
        if not (taken := source.picture(evidence.views[view])):
            return {}
        return {index: _close_up(taken[0], _rings_px(evidence, taken[1], candidates[index])) for index in by_view[view]}

    views = sorted(by_view)
    batches = (views[first : first + _BATCH] for first in track(range(0, len(views), _BATCH), "Pictures"))
    return {index: jpeg for batch in batches for each in in_threads(of_view, batch) for index, jpeg in each.items()}
