"""Batches that depend only on the seed and the step, so that a resumed training gets the same ones."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from yaop.arrays import Bools, Floats, Ints
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.network import IGNORED, PADDING, Targets
from yaop.detectors.training.augmentation import Augmenter
from yaop.detectors.training.samples import Sample
from yaop.kernels import THREADS

Batch = tuple[Tensor, Targets]
"""The uint8 pixels, with the shape (batch, side, side, 3), and their labels."""
BatchKey = tuple[int, bool, bool]
"""A batch's number, whether mosaic and mixup are turned off for it, and whether held-back images may be in it."""
_MAX_THREADS = 6
"""More threads than this would mostly wait for the GIL."""


def collate(samples: list[Sample]) -> Batch:
    """Stack samples of one size into tensors. Rows are padded with a 1 px box, for which every loss is finite."""
    longest = max(1, *(len(sample.boxes) for sample in samples))
    xyxy = np.tile(np.array([0, 0, 1, 1], np.float32), (len(samples), longest, 1))
    classes = np.full((len(samples), longest), PADDING)
    for row, boxes in enumerate(sample.boxes for sample in samples):
        xyxy[row, : len(boxes)] = boxes.xyxy
        classes[row, : len(boxes)] = np.where(boxes.crowd, IGNORED, boxes.category_id)
    pixels = np.stack([sample.pixels for sample in samples])
    unmapped = np.stack([sample.unmapped for sample in samples])
    areas = np.stack([sample.areas for sample in samples])
    return torch.from_numpy(pixels), Targets(*map(torch.from_numpy, (xyxy, classes, unmapped, areas)))


class Batches:
    """An endless sequence of full batches. Each epoch is shuffled, and a batch may span two epochs."""

    def __init__(
        self, augmenter: Augmenter, size: int, seed: int, weights: Floats | None = None, waiting: Bools | None = None
    ) -> None:
        """`weights` and `waiting` are those of `Lessons`. By default every image is drawn once in each epoch."""
        self.augmenter, self.size, self.seed = augmenter, size, seed
        self.weights = np.ones(len(augmenter.samples)) if weights is None else weights
        self.waiting = np.zeros(len(self.weights), bool) if waiting is None else waiting
        self._epoch = lru_cache(maxsize=4)(self._drawn)

    def _drawn(self, epoch: int, everything: bool) -> Ints:
        """Return one epoch's images in order. Each is drawn as often as its weight says, rounded up or down."""
        rng = np.random.default_rng([self.seed, 0, epoch])
        order = rng.permutation(len(self.weights))
        ends = np.cumsum((self.weights * (everything | ~self.waiting))[order])
        places = (np.arange(len(order)) + rng.uniform(0.01, 0.99)) * ends[-1] / len(order)
        return rng.permutation(order[np.searchsorted(ends, places)])

    def samples(self, number: int, plain: bool, everything: bool = False) -> list[Sample]:
        """Return the augmented samples of one batch."""
        count, rng = len(self.augmenter.samples), np.random.default_rng([self.seed, 1, number])
        places = (divmod(place, count) for place in range(number * self.size, (number + 1) * self.size))
        epochs = [(self._epoch(epoch, everything), at) for epoch, at in places]
        return [self.augmenter.draw(drawn[at], rng, others=None if plain else drawn) for drawn, at in epochs]

    def __getitem__(self, key: BatchKey) -> Batch:
        return collate(self.samples(*key))

    def _staged(self, key: BatchKey, device: Device) -> Batch:
        pixels, targets = self[key]
        return device.pinned(pixels), Targets(*map(device.pinned, targets))

    def stream(self, keys: Iterable[BatchKey], device: Device) -> Generator[Batch]:
        """Yield the batches with these keys, in order. Threads make them ahead of time if there are cores to spare.

        Worker processes are not used. On Windows and macOS, each would get its own copy of the images and would run the
        user's script again.
        """
        threads = min(THREADS - 1 if device.is_gpu else THREADS // 8, _MAX_THREADS)
        if not threads:
            yield from (self._staged(key, device) for key in keys)
            return
        ahead: deque[Future[Batch]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for key in keys:
                ahead.append(pool.submit(self._staged, key, device))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)
