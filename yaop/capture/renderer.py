"""Drawing views in memory, from imagery and terrain."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from shapely import Polygon

from yaop.arrays import Floats, Floats32, Mask, Pixels
from yaop.capture.shading import shaded
from yaop.capture.texturing import paint
from yaop.errors import InputError
from yaop.formats.rasters.imagery import Imagery
from yaop.geometry.camera import Pose
from yaop.geometry.depth_map import STEP, lattice_of, nearness_map
from yaop.geometry.paging import STRIDE, Pages
from yaop.geometry.pyramid import SIDE, Pyramid
from yaop.geometry.sight import OffTerrainError, Sight, require_relief
from yaop.geometry.surface import Surface

Skipped = Literal["empty", "underground"]
"""Why a view was not drawn: too little of it has data, or its camera is inside a hill."""

MIN_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class Drawing:
    """A picture, and the ground in it."""

    pixels: Pixels
    """Black where there is no terrain or no imagery."""
    drawn: Mask
    """Which pixels have both."""
    nearness: Floats32
    """1 / depth, and 0 where there is no terrain."""
    sight: Sight

    @property
    def coverage(self) -> float:
        """The share of the picture that shows ground."""
        return np.count_nonzero(self.drawn) / self.drawn.size

    @property
    def has_gaps(self) -> bool:
        """Whether more than a fringe of the terrain in sight lacks imagery."""
        return bool(((self.nearness[::STEP, ::STEP] > 0) & ~self.drawn[::STEP, ::STEP]).mean() > 0.005)

    def _depths(self, rows: Floats, cols: Floats) -> tuple[Floats, Floats]:
        chosen = np.ix_(rows.astype(np.intp), cols.astype(np.intp))
        nearness = np.where(self.drawn[chosen], self.nearness[chosen], np.nan)
        return np.stack(np.meshgrid(np.floor(cols) + 0.5, np.floor(rows) + 0.5), -1), 1 / nearness.astype(np.float64)

    def ground(self) -> tuple[Floats, Floats, Floats]:
        """Longitude, latitude and height at the centre of each pixel; NaN where nothing is drawn."""
        return self.sight.camera.unproject(*self._depths(*(np.arange(float(size)) for size in self.drawn.shape)))

    def footprint(self) -> Polygon | None:
        """The convex hull of the ground that is drawn, in degrees."""
        return self.sight.hull(*self._depths(*(np.linspace(0, size - 1, 33) for size in self.drawn.shape)))


class Renderer:
    """Keeps the tiles of its latest views, so neighbours are best drawn in turn. Any number of threads may share it."""

    def __init__(self, imagery: Imagery, surface: Surface, *, shading: float = 0.0) -> None:
        if not 0 <= shading <= 1:
            raise InputError(f"the shading is {shading}, but must be from 0 to 1.")
        if shading:
            require_relief(surface, "hill shading")
        self.imagery, self.surface, self.shading = imagery, surface, shading
        pyramid = Pyramid(imagery.source)
        self._pages = Pages(
            lambda level, col, row: pyramid.window(level, col * SIDE, row * SIDE, STRIDE),
            np.zeros((STRIDE, STRIDE, 4), np.uint8),
        )

    def draw(self, view: Pose, *, min_coverage: float = MIN_COVERAGE) -> Drawing | Skipped:
        """A view's picture, or why there is none."""
        try:
            sight = Sight.of(self.surface, view)
        except OffTerrainError:
            return "empty"
        if sight.underground:
            return "underground"
        lattice_depths = lattice_of(sight)
        rays = self.imagery.source.grid.rays(sight.camera)
        if rays is None or np.isfinite(lattice_depths).mean() < min_coverage / 2:
            return "empty"
        near = nearness_map(sight, lattice_depths)
        height, width = view.height_px, view.width_px
        pixels, drawn = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.bool_)
        places, done = np.empty((2, 2, width + 1)), np.zeros(height, np.bool_)
        texels_per_m = 1 / (sight.camera.focal_px * rays.cell_m)
        self._pages.serve(
            lambda table: paint(table, rays.coefficients, texels_per_m, near, places, pixels, drawn, done)
        )
        if self.shading:
            pixels = shaded(pixels, sight, near, self.shading)
        drawing = Drawing(pixels, drawn, near[:height, :width], sight)
        return drawing if drawing.coverage >= max(min_coverage, 1e-9) else "empty"
