"""Random changes to training images.

Albumentations changes the colours. Mosaic, flips, turns, scale, rotation and shift are one matrix for each source
image, so that every output pixel is resampled once.
"""

import copy
import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from unittest import mock

import cv2
import numpy as np

from yaop.arrays import Floats, Ints, Pixels
from yaop.detectors.letterbox import GREY
from yaop.detectors.recipe import Augmentation
from yaop.detectors.training.samples import Sample, Samples
from yaop.geometry.box_math import area
from yaop.records.boxes import Boxes

# Without this variable, the import asks PyPI whether there is a newer version.
with mock.patch.dict(os.environ, NO_ALBUMENTATIONS_UPDATE="1"):
    import albumentations

_MIN_VISIBLE = 0.3
"""A box is ignored by the loss if less than this fraction of its area is still in the image."""
_MIN_SIDE_PX = 1.0
"""A box is also ignored if what remains of it is narrower than this."""


def _moved(xyxy: Floats, linear: Floats, shift: Floats) -> Floats:
    points = xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ linear.T + shift
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def _paste(canvas: Pixels, window: tuple[int, ...], sample: Sample, linear: Floats, centre: Floats) -> Sample:
    """Transform the sample by `linear` about its middle, and draw it at `centre` in one window of the canvas."""
    left, top, right, bottom = window
    shift = centre - linear @ (np.array(sample.pixels.shape[1::-1]) / 2)
    # OpenCV's origin is the centre of the first pixel, whereas the boxes' origin is its corner.
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5 - (left, top)])
    size = (right - left, bottom - top)
    canvas[top:bottom, left:right] = cv2.warpAffine(sample.pixels, matrix, size, borderValue=(GREY,) * 3)
    unmapped = np.zeros(canvas.shape[:2], bool)
    if sample.unmapped.any():
        # The mask is interpolated like the image, so a pixel is unmapped if any of its colour is from such ground.
        unmapped[top:bottom, left:right] = cv2.warpAffine(sample.unmapped * np.uint8(255), matrix, size)
    areas = np.zeros(canvas.shape[:2], np.uint8)
    if sample.areas.any():
        areas[top:bottom, left:right] = cv2.warpAffine(sample.areas, matrix, size, flags=cv2.INTER_NEAREST)
    whole = _moved(sample.boxes.xyxy, linear, shift)
    if sample.hulls and np.abs(linear).min() > 1e-9:
        # The box around a rotated box is too large, whereas the box around the rotated outline is tight.
        whole = np.array([[*(moved := hull @ linear.T + shift).min(0), *moved.max(0)] for hull in sample.hulls])
    seen = whole.clip((left, top) * 2, (right, bottom) * 2)
    slight = (area(seen) < _MIN_VISIBLE * area(whole)) | ((seen[:, 2:] - seen[:, :2]).min(axis=1) < _MIN_SIDE_PX)
    boxes = replace(sample.boxes, xyxy=seen, area=area(seen), crowd=sample.boxes.crowd | slight)
    return Sample(canvas, boxes[boxes.area > 0], unmapped, areas)


def _joined(pixels: Pixels, parts: list[Sample]) -> Sample:
    unmapped = np.logical_or.reduce([part.unmapped for part in parts])
    areas = np.maximum.reduce([part.areas for part in parts])
    return Sample(pixels, Boxes.join([part.boxes for part in parts]), unmapped, areas)


def _recoloured(pixels: Pixels, change: Any, rng: np.random.Generator) -> Any:
    seed = int(rng.integers(1 << 31))
    # A transform stores its generators, and several threads make batches at once, so each call uses a copy.
    change = copy.copy(change)
    change.set_random_state(rng, random.Random(seed))
    if not isinstance(change, albumentations.GaussNoise):
        return change(image=pixels)["image"]
    # The noise comes from OpenCV's generator. Each thread has its own, so a new thread leaves the caller's unchanged.
    with ThreadPoolExecutor(1, initializer=cv2.setRNGSeed, initargs=(seed,)) as thread:
        return thread.submit(change, image=pixels).result()["image"]


class Augmenter:
    """A source of randomly changed samples. All randomness comes from the generator that `draw` is given."""

    def __init__(self, samples: Samples, settings: Augmentation) -> None:
        self.samples, self.settings = samples, settings
        self._colours = [
            (settings.hsv, albumentations.HueSaturationValue(5, 30, 20, p=1)),
            (settings.brightness, albumentations.RandomBrightnessContrast(0.15, 0.2, p=1)),
            (settings.noise, albumentations.GaussNoise((0.01, 0.04), per_channel=False, p=1)),
        ]

    def _linear(self, sample: Sample, rng: np.random.Generator) -> Floats:
        """Draw a 2 by 2 matrix that rotates, mirrors and scales."""
        settings = self.settings
        turns = rng.integers(4) if rng.random() < settings.turn and not sample.oblique else 0
        angle = np.radians(90 * turns + settings.rotate_deg * rng.uniform(-1, 1))
        # An image with no boxes spins only as often as the others can, or else a tilted frame would give it away.
        spin = settings.spin * (1 if sample.hulls else self.samples.outlined_share)
        if spin and sample.hulls is not None and not sample.oblique and rng.random() < spin:
            angle = rng.uniform(0, 2 * np.pi)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        mirror = (-1 if rng.random() < settings.flip else 1, 1)
        return np.asarray(rotation * mirror * (1 + settings.scale * rng.uniform(-1, 1)))

    def _scene(self, index: int, rng: np.random.Generator, others: Ints | None) -> Sample:
        """Place one image on a square, or perhaps make a mosaic of it and three of the others."""
        side = self.samples.side_px
        canvas = np.empty((side, side, 3), np.uint8)
        if others is None or rng.random() >= self.settings.mosaic:
            centre = side * (0.5 + self.settings.translate * rng.uniform(-1, 1, 2))
            sample = self.samples[index]
            return _paste(canvas, (0, 0, side, side), sample, self._linear(sample, rng), centre)
        x, y = rng.integers(side // 5, side - side // 5, 2).tolist()
        windows = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        parts, sources = [], rng.permutation([index, *rng.choice(others, 3)])
        for window, source in zip(windows, sources, strict=True):
            sample = self.samples[source]
            linear = self._linear(sample, rng)
            # Any part of the source may show in its window, and not only the corner that touches the others.
            spare = np.abs(np.abs(linear) @ sample.pixels.shape[1::-1] - np.subtract(window[2:], window[:2]))
            centre = np.add(window[:2], window[2:]) / 2 + spare * rng.uniform(-0.5, 0.5, 2)
            parts.append(_paste(canvas, window, sample, linear, centre))
        return _joined(canvas, parts)

    def draw(self, index: int, rng: np.random.Generator, *, others: Ints | None = None) -> Sample:
        """Return a square, augmented sample of this image.

        Mosaic and mixup add images from among `others`, and are turned off without them.
        """
        scene = self._scene(index, rng, others)
        if others is not None and rng.random() < self.settings.mixup:
            other = self._scene(int(rng.choice(others)), rng, others)
            share = rng.beta(32, 32)
            blend = np.asarray(cv2.addWeighted(scene.pixels, share, other.pixels, 1 - share, 0), np.uint8)
            scene = _joined(blend, [scene, other])
        for probability, change in self._colours:
            if rng.random() < probability:
                scene = replace(scene, pixels=_recoloured(scene.pixels, change, rng))
        return scene
