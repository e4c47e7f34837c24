"""Masks that are cut to their bounds, so that work on one costs the same in an image of any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools
from yaop.geometry.run_coding import MOST_PIXELS, decode_runs, encode_runs, measure_runs
from yaop.geometry.tracing import RunLengths, filled, traced

Bounds = tuple[int, int, int, int]
"""A rectangle of whole pixels: left, top, right and bottom. The last two are just outside it."""


@dataclass(frozen=True, eq=False)
class MaskPatch:
    """A rectangle of a mask, and its place in the image. The rest of the image is background."""

    left: int
    top: int
    pixels: Bools

    @staticmethod
    def of_runs(runs: RunLengths) -> "MaskPatch":
        """Return the pixels of checked run lengths."""
        height = runs["size"][0]
        left, top, right, bottom = map(int, measure_runs([runs["counts"]], runs["size"]).xyxy[0])
        column, row = np.divmod(np.cumsum(decode_runs(runs["counts"])), height)
        # These are the ends of the runs in the patch's own columns, from which the margins are left out.
        rows, total = bottom - top, (bottom - top) * (right - left)
        ends = ((column - left) * rows + (row - top).clip(0, rows)).clip(0, total)
        pixels = np.repeat(np.arange(len(ends)) % 2 == 1, np.diff(ends, prepend=0))
        return MaskPatch(left, top, pixels.reshape(right - left, rows).T)

    @staticmethod
    def of_shape(outline_px: BaseGeometry) -> "MaskPatch":
        """Return the pixels inside an outline."""
        if outline_px.is_empty:
            return MaskPatch(0, 0, np.zeros((0, 0), bool))
        low, high = np.floor(outline_px.bounds[:2]), np.ceil(outline_px.bounds[2:])
        width, height = map(int, high - low)
        moved = shapely.transform(outline_px, lambda points: points - low)
        return MaskPatch(int(low[0]), int(low[1]), filled(moved, height, width))

    @staticmethod
    def of_stored(outline: bytes | RunLengths) -> "MaskPatch":
        """Return the pixels of an entry of `Outlines.stored`."""
        if isinstance(outline, dict):
            return MaskPatch.of_runs(outline)
        return MaskPatch.of_shape(shapely.from_wkb(outline))

    @property
    def bounds(self) -> Bounds:
        return self.left, self.top, self.left + self.pixels.shape[1], self.top + self.pixels.shape[0]

    def within(self, bounds: Bounds) -> "MaskPatch":
        """Return the part of the patch that lies inside a rectangle."""
        left, top = max(self.left, bounds[0]), max(self.top, bounds[1])
        rows = slice(top - self.top, max(bounds[3] - self.top, 0))
        return MaskPatch(left, top, self.pixels[rows, left - self.left : max(bounds[2] - self.left, 0)])

    def trimmed(self) -> "MaskPatch":
        """Return the smallest patch that has the same true pixels."""
        columns, rows = (np.flatnonzero(self.pixels.any(axis)).tolist() for axis in (0, 1))
        if not rows:
            return MaskPatch(0, 0, self.pixels[:0, :0])
        pixels = self.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return MaskPatch(self.left + columns[0], self.top + rows[0], pixels)

    def shape(self) -> BaseGeometry:
        """Return the outline, in the image's pixels."""
        if not self.pixels.any():
            return shapely.MultiPolygon()
        outline = traced(np.ascontiguousarray(self.pixels))
        return shapely.transform(outline, lambda points: np.add(points, (self.left, self.top)))

    def run_lengths(self, height_px: int, width_px: int) -> RunLengths:
        """Return the run lengths of the pixels that lie inside an image of this size."""
        patch = self.within((0, 0, width_px, height_px))
        column, row = np.nonzero(np.diff(patch.pixels.T, prepend=False, append=False))
        ends = (column + patch.left) * height_px + row + patch.top
        # A run that reaches the bottom of a column goes on at the top of the next.
        ends = ends[(np.diff(ends, prepend=-1) > 0) & (np.diff(ends, append=height_px * width_px) > 0)]
        counts = encode_runs(np.diff(ends, prepend=0, append=height_px * width_px))
        return {"size": [height_px, width_px], "counts": counts}

    def stored(self, height_px: int, width_px: int) -> bytes | RunLengths:
        """Return an entry for `Outlines.stored`. It is traced only if the image is too large for run lengths."""
        if height_px * width_px <= MOST_PIXELS:
            return self.run_lengths(height_px, width_px)
        return self.within((0, 0, width_px, height_px)).shape().wkb


def voted(patches: Sequence[MaskPatch], weights: Sequence[float], least: float) -> MaskPatch:
    """Return the pixels at which the weights of the patches that cover them add up to `least` or more."""
    filled_in = [(patch, weight) for patch, weight in zip(patches, weights, strict=True) if patch.pixels.size]
    if not filled_in:
        return patches[0]
    bounds = np.array([patch.bounds for patch, _ in filled_in])
    (left, top), (right, bottom) = bounds[:, :2].min(axis=0).tolist(), bounds[:, 2:].max(axis=0).tolist()
    total = np.zeros((bottom - top, right - left), np.float32)
    for (patch, weight), (x1, y1, x2, y2) in zip(filled_in, bounds - [left, top] * 2, strict=True):
        total[y1:y2, x1:x2] += patch.pixels * np.float32(weight)
    # The margin makes an exact tie count whatever the rounding, and so whatever the order of the patches.
    return MaskPatch(left, top, total >= least * (1 - 1e-5)).trimmed()
