"""The depth of every pixel, from few rays where the ground is smooth and from one each where it is not.

A lattice of rays is cast. Each square between them is halved: a new point is first guessed from its neighbours, and
is cast only if the guess is off the ground by more than a fraction of a pixel. A square whose five new points were
all guessed right is filled in. The map holds nearness, 1 / depth, which is linear across the picture of a plane.
"""

from math import isnan

import numpy as np

from yaop.arrays import Floats, Floats32, Ints
from yaop.geometry.rays import Detail, at, detail_at, height_at, ray_through, trace
from yaop.geometry.sight import Sight
from yaop.kernels import kernel

STEP = 8
_TOLERANCE_PX = 0.25
_UNKNOWN = -1.0


@kernel(_nrt=False, fastmath={"contract"})
def _settle(
    table: Ints,
    detail: Detail,
    coefficients: Floats,
    lens: tuple[float, float],
    x: int,
    y: int,
    guess: float,
    start: float,
) -> float:
    """A pixel's nearness: the guess itself if that is good enough, 0 for no ground, and NaN if a page is missing."""
    ray = ray_through(coefficients, x + 0.5, y + 0.5)
    if guess > 0:
        depth = 1 / np.float64(guess)
        level, scale, _ = detail_at(detail, depth)
        gap = at(ray[2], depth) - height_at(table, level, scale, at(ray[0], depth), at(ray[1], depth))
        # An error in height moves a point across the picture by as much as its ray leans from the vertical.
        allowed, cell_m = lens
        lean_2 = max((ray[0][1] ** 2 + ray[1][1] ** 2) * cell_m**2, 0.04)
        if gap * gap * lean_2 < (allowed * depth) ** 2:
            return guess
    depth = trace(table, detail, ray, start, detail.far_m)
    if depth < 0 and start > 0:
        depth = trace(table, detail, ray, 0.0, detail.far_m)
    return 0.0 if depth <= 0 else 1 / depth


@kernel(_nrt=False, forceinline=True, fastmath={"contract"})
def _fill(near: Floats32, top: int, left: int, size: int) -> None:
    a, b, c, d = near[top, left], near[top, left + size], near[top + size, left], near[top + size, left + size]
    part = np.float32(1 / size)
    for row in range(size):
        first, last = a + (c - a) * part * np.float32(row), b + (d - b) * part * np.float32(row)
        line = near[np.uint64(top + row)]
        for col in range(size):
            line[np.uint64(left + col)] = first + (last - first) * part * np.float32(col)


@kernel(_nrt=False)
def _refine(
    table: Ints, detail: Detail, coefficients: Floats, lens: tuple[float, float], near: Floats32, stack: Ints
) -> bool:
    """Fill a map that has only its lattice. Says whether it lacked no page."""
    finished, half_32 = True, np.float32(0.5)
    for square_top in range(0, near.shape[0] - 1, STEP):
        for square_left in range(0, near.shape[1] - 1, STEP):
            stack[0, 0], stack[0, 1], stack[0, 2], pending = square_top, square_left, STEP, 1
            while pending:
                pending -= 1
                top, left, size = stack[pending, 0], stack[pending, 1], stack[pending, 2]
                bottom, right, half = top + size, left + size, size >> 1
                a, b, c, d = near[top, left], near[top, right], near[bottom, left], near[bottom, right]
                nearest, smooth = max(a, b, c, d), True
                if nearest > 0:
                    start = max(1 - size * lens[0] / _TOLERANCE_PX, 0.0) / nearest
                    guesses = (a + b, a + c, (a + b + c + d) * half_32, b + d, c + d)
                    for point in range(5):
                        y, x = top + (0, 1, 1, 1, 2)[point] * half, left + (1, 0, 1, 2, 1)[point] * half
                        guess = guesses[point] * half_32
                        if near[y, x] == _UNKNOWN:
                            found = _settle(table, detail, coefficients, lens, x, y, guess, start)
                            finished &= not isnan(found)
                            near[y, x] = 0 if isnan(found) else found
                        smooth &= near[y, x] == guess
                if size == STEP and smooth:
                    # A constant size lets the compiler use vectors for the commonest case.
                    _fill(near, top, left, STEP)
                elif smooth:
                    _fill(near, top, left, size)
                elif half > 1:
                    for quarter in range(4):
                        stack[pending, 0], stack[pending, 1] = (
                            bottom - half * (1 + quarter // 2),
                            right - half * (1 + quarter % 2),
                        )
                        stack[pending, 2] = half
                        pending += 1
    return finished


def lattice_of(sight: Sight) -> Floats:
    """The depth, or NaN, at the centre of every STEP-th pixel, running past the picture's far edges."""
    view = sight.camera.view
    xs, ys = (np.arange(0, size + STEP, STEP) + 0.5 for size in (view.width_px, view.height_px))
    return sight.rough_depths(np.stack(np.meshgrid(xs, ys), -1))


def nearness_map(sight: Sight, lattice_depths: Floats) -> Floats32:
    """1 / depth at each pixel's centre, and 0 where there is no ground. It is a little larger than the picture."""
    rows, cols = lattice_depths.shape
    near = np.empty(((rows - 1) * STEP + 1, (cols - 1) * STEP + 1), np.float32)
    lens = _TOLERANCE_PX / sight.camera.focal_px, sight.grid_rays.cell_m

    def refined(table: Ints) -> bool:
        near.fill(_UNKNOWN)
        near[::STEP, ::STEP] = np.fmax(1 / lattice_depths, 0)
        return _refine(table, sight.detail, sight.grid_rays.coefficients, lens, near, np.empty((16, 3), np.int64))

    sight.surface.pages.serve(refined)
    return near
