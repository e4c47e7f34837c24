"""Hill shading, for imagery that is too evenly lit to show the relief."""

from math import cos, inf, isnan, radians, sin, sqrt

import numpy as np

from yaop.arrays import Floats, Floats32, Ints, Pixels
from yaop.geometry.rays import Detail, at, detail_at, height_at, ray_through
from yaop.geometry.sight import Sight
from yaop.kernels import kernel

SUN_BEARING, SUN_ALTITUDE = 315.0, 45.0


@kernel(_nrt=False, fastmath={"contract"})
def _light(
    table: Ints, detail: Detail, coefficients: Floats, per_metre: Floats, sun: Floats, near: Floats32, light: Floats32
) -> bool:
    """Fill in how brightly each pixel's ground is lit, level ground being 1. Says whether it lacked no page."""
    finished = True
    for y in range(light.shape[0]):
        for x in range(light.shape[1]):
            if near[y, x] > 0 and light[y, x] < 0:
                ray, depth = ray_through(coefficients, x + 0.5, y + 0.5), 1 / np.float64(near[y, x])
                col, row = at(ray[0], depth), at(ray[1], depth)
                level, scale, _ = detail_at(detail, depth)
                step = 0.5 / scale
                right, left = (
                    height_at(table, level, scale, col + step, row),
                    height_at(table, level, scale, col - step, row),
                )
                below, above = (
                    height_at(table, level, scale, col, row + step),
                    height_at(table, level, scale, col, row - step),
                )
                if right == inf or left == inf or below == inf or above == inf:
                    finished = False
                    continue
                by_east = ((right - left) * per_metre[0, 0] + (below - above) * per_metre[1, 0]) * scale
                by_north = ((right - left) * per_metre[0, 1] + (below - above) * per_metre[1, 1]) * scale
                lit = (sun[2] - by_east * sun[0] - by_north * sun[1]) / sqrt(1 + by_east**2 + by_north**2) / sun[2]
                light[y, x] = 1.0 if isnan(lit) else max(lit, 0.0)
    return finished


def shaded(image: Pixels, sight: Sight, near: Floats32, strength: float) -> Pixels:
    """A picture lit by a sun in the north-west. Level ground keeps its colour; strength runs from 0 to 1."""
    bearing, altitude = radians(SUN_BEARING), radians(SUN_ALTITUDE)
    sun = np.array([sin(bearing) * cos(altitude), cos(bearing) * cos(altitude), sin(altitude)])
    light, rays = np.full(image.shape[:2], -1, np.float32), sight.grid_rays
    sight.surface.pages.serve(
        lambda table: _light(table, sight.detail, rays.coefficients, rays.per_metre, sun, near, light)
    )
    gain = 1 + np.float32(strength) * (light - 1)
    return np.asarray(np.minimum(image * gain[..., None] + np.float32(0.5), 255), np.uint8)
