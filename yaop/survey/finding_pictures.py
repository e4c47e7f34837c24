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

MAX_PICTURES = 2000
"""Only this many findings, the most confident, get a picture. More would make the map too large to open."""
_PICTURE_PX = 320
"""The limit on a picture's longer side, which suits the map's list, a Google Earth balloon and a field sheet."""
_LEAST_CROP_PX = 128
"""A picture shows at least this many pixels of its view, so that a small landslide has some surroundings."""
_MAX_ZOOM = 2
"""A view is enlarged at most this many times. More shows nothing new, and only takes longer to encode."""
_BATCH = 64
"""The views that are rendered for pictures between two updates of the progress bar."""
_LINE_RGB = (255, 204, 0)
"""The yellow of a finding on the map."""
_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])
"""The positions in a box's four numbers of the x and y of each corner."""


def _close_up(pixels: Pixels, rings: list[Floats]) -> bytes:
    """Return a JPEG of some rings, which are in the view's pixels, and their surroundings."""
    size = np.array(pixels.shape[1::-1])
    points = np.concatenate(rings).clip(0, size)
    low, high = points.min(axis=0), points.max(axis=0)
    sides = np.minimum(max(2 * (high - low).max(), _LEAST_CROP_PX), size).astype(int)
    left, top = corner = ((low + high - sides) / 2).clip(0, size - sides).astype(int)
    scale = min(_PICTURE_PX / sides.max(), _MAX_ZOOM)
    crop = cv2.resize(pixels[top : top + sides[1], left : left + sides[0]], None, fx=scale, fy=scale)
    lines = [((ring - corner) * scale - 0.5).round().astype(np.int32) for ring in rings]
    return encode(np.asarray(cv2.polylines(crop, lines, True, _LINE_RGB, 1, cv2.LINE_AA), np.uint8), ".jpg", 80)


def _rings_px(evidence: Evidence, sight: Sight, candidates: list[Candidate]) -> list[list[Floats]]:
    """Return the rings of each candidate's outline in a view, or the view's own box if the model drew no outline."""
    outlines = np.array([each.outline if evidence.boxes.has_outline[each.best] else None for each in candidates])
    parts, owner = shapely.get_parts(outlines, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    pixels = sight.to_pixels(points[:, 0], points[:, 1])
    known, found = np.isfinite(pixels[:, 0]), [list[Floats]() for _ in candidates]
    pixels, ends = pixels[known], np.bincount(ring[known], minlength=len(rings)).cumsum().tolist()
    for index, start, end in zip(owner[part].tolist(), [0, *ends], ends, strict=False):
        found[index] += [pixels[start:end]] if end > start else []
    return [own or [evidence.boxes.xyxy[each.best][_CORNERS]] for own, each in zip(found, candidates, strict=True)]


def close_ups(candidates: Sequence[Candidate], evidence: Evidence, source: ViewSource) -> dict[int, bytes]:
    """Return a JPEG for the index of each candidate. Each view is rendered once, in order, to reuse tiles."""
    by_view = defaultdict(list)
    for index, each in enumerate(candidates):
        by_view[int(evidence.boxes.image_id[each.best])].append(index)

    def of_view(view: int) -> dict[int, bytes]:
        if not (taken := source.picture(evidence.views[view])):
            return {}
        rings = _rings_px(evidence, taken[1], [candidates[index] for index in by_view[view]])
        return {index: _close_up(taken[0], own) for index, own in zip(by_view[view], rings, strict=True)}

    views = sorted(by_view)
    batches = (views[first : first + _BATCH] for first in track(range(0, len(views), _BATCH), "Pictures"))
    return {index: jpeg for batch in batches for each in in_threads(of_view, batch) for index, jpeg in each.items()}
