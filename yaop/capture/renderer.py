"""Drawing views in memory, from imagery and terrain."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely import Polygon

from yaop.arrays import Bools, Floats, Floats32, Ints, Pixels
from yaop.capture.shading import shade
from yaop.capture.texturing import paint
from yaop.errors import InputError
from yaop.formats.rasters.imagery import Imagery
from yaop.geometry.camera import Pose
from yaop.geometry.depth_map import lattice_of, nearness_map
from yaop.geometry.paging import STRIDE, Pages
from yaop.geometry.pyramid import BLOCKS_UNDER_PAGES, SIDE, Pyramid
from yaop.geometry.sight import OffTerrainError, Sight, outline_pixels, require_relief
from yaop.geometry.surface import Surface, level_ground

Skipped = Literal["empty", "underground"]
"""Why a view was not drawn: too little of it has data, or its camera is inside a hill."""

MIN_COVERAGE = 0.25
"""By default, a view is skipped if less than this fraction of it has both imagery and terrain."""
_SAMPLING = 15
"""Coverage is estimated from every so many pixels, across and down."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """A rendered image, with the depth of each pixel."""

    rgba: NDArray[np.uint8]
    """The pixels are transparent black where there is no terrain or no imagery."""
    nearness: Floats32
    """The inverse of each pixel's depth in metres, or 0 where there is no terrain."""
    sight: Sight

    @cached_property
    def pixels(self) -> Pixels:
        return np.asarray(cv2.cvtColor(self.rgba, cv2.COLOR_RGBA2RGB))

    @cached_property
    def _sampled(self) -> Bools:
        return self.rgba[::_SAMPLING, ::_SAMPLING, 3] > 127

    @property
    def coverage(self) -> float:
        """The fraction of the image that shows ground."""
        return np.count_nonzero(self._sampled) / self._sampled.size

    @property
    def has_gaps(self) -> bool:
        """Whether more than 0.5% of the image shows terrain that has no imagery."""
        return bool(((self.nearness[::_SAMPLING, ::_SAMPLING] > 0) & ~self._sampled).mean() > 0.005)

    def _depths(self, rows: Ints, cols: Ints) -> tuple[Floats, Floats]:
        """Return the centres of these pixels and their depths, which are NaN where nothing is drawn."""
        nearness = np.where(self.rgba[rows, cols, 3] > 127, self.nearness[rows, cols], np.nan)
        return np.stack([cols, rows], -1).astype(np.float64) + 0.5, 1 / nearness.astype(np.float64)

    def ground(self) -> tuple[Floats, Floats, Floats]:
        """Return the longitude, latitude and height at the centre of each pixel, or NaN where nothing is drawn."""
        return self.sight.camera.unproject(*self._depths(*np.indices(self.nearness.shape)))

    def footprint(self) -> Polygon | None:
        """Return the convex hull of the ground that is drawn, in degrees."""
        height, width = self.nearness.shape
        cols, rows = outline_pixels(width - 1, height - 1).astype(np.int64).T
        # Distant ground may show over a ridge as a strip one pixel high, so whole columns are searched for it.
        step = max(width // 80, 1)
        farthest = np.where(self.rgba[:, ::step, 3] > 127, self.nearness[:, ::step], np.inf).argmin(axis=0)
        return self.sight.hull(*self._depths(np.r_[rows, farthest], np.r_[cols, 0:width:step]))


class Renderer:
    """Draws views, from any number of threads. It caches recent tiles, so draw neighbouring views one after another."""

    def __init__(self, imagery: Imagery, surface: Surface, *, shading: float = 0.0) -> None:
        if not 0 <= shading <= 1:
            raise InputError(f"the shading is {shading}, but must be from 0 to 1.")
        if shading and imagery.is_relief:
            raise InputError("relief is drawn with no direction of light, so it takes no --shading. Leave it out.")
        if shading:
            require_relief(surface, "hill shading")
        self.imagery, self.surface, self.shading = imagery, surface, shading
        pyramid = Pyramid(imagery.source, BLOCKS_UNDER_PAGES)
        self._pages = Pages(
            lambda level, col, row: pyramid.window(level, col * SIDE, row * SIDE, STRIDE),
            np.zeros((STRIDE, STRIDE, 4), np.uint8),
            remote=imagery.source.remote,
        )

    def flattened(self) -> "Renderer":
        """Return a renderer that shares this one's tiles but uses level ground, so that a view from above is a map."""
        flat = copy(self)
        flat.surface, flat.shading = level_ground(), 0.0
        return flat

    def draw(self, view: Pose, *, min_coverage: float = MIN_COVERAGE) -> Drawing | Skipped:
        """Draw a view, or return the reason why it was skipped."""
        try:
            sight = Sight.of(self.surface, view)
        except OffTerrainError:
            return "empty"
        lattice, spacing = lattice_of(sight)
        rays, hits = self.imagery.source.grid.rays(sight.camera), np.count_nonzero(lattice > 0)
        if not hits and sight.underground:
            return "underground"
        if rays is None or hits < lattice.size * min_coverage / 2:
            return "empty"
        near = nearness_map(sight, lattice, spacing)
        rgba = paint(self._pages, rays, sight.camera.focal_px, near, (view.width_px, view.height_px))
        if self.shading:
            shade(rgba, sight, near, self.shading)
        drawing = Drawing(rgba, near[: view.height_px, : view.width_px], sight)
        return drawing if drawing.coverage >= max(min_coverage, 1e-9) else "empty"
