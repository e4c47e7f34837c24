"""Turning images into boxes with any network that yaop trains. This file does not import torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

import cv2
import numpy as np

from yaop.arrays import Floats32, Ints, Pixels
from yaop.detectors.engines.area_outlines import AreaMap, outlined
from yaop.detectors.letterbox import letterbox
from yaop.detectors.model_folder import Outlining
from yaop.geometry.box_math import area, clip
from yaop.kernels import in_threads
from yaop.metrics.platt import platt_scaled
from yaop.records.boxes import Boxes

SCORE_FLOOR = 0.001
"""Boxes below this confidence are dropped. It is very low, because AP needs the weak boxes too."""
MAX_BOXES = 300
"""An image keeps this many boxes after non-maximum suppression."""
_MAX_CANDIDATES = 1500
"""This many boxes per image enter non-maximum suppression, which limits its time."""
_NEVER_CUT_SCORE = 0.1
"""The two limits above drop only boxes under this confidence, so an image with many landslides keeps them all."""


class Engine(Protocol):
    """A network that is ready to run."""

    image_px: int
    suppress_iou: float | None
    """The IoU threshold of non-maximum suppression, or None if the network needs none."""
    one_by_one: bool
    """Whether it takes single images from several threads, instead of a batch from one thread."""

    @property
    def device(self) -> object:
        """A description of the hardware, for people to read."""

    def __call__(self, batch: Pixels) -> tuple[Floats32, ...]:
        """Return the arrays of `Network.decode` for letterboxed images."""


def _limited(rows: Ints, score: Floats32, limit: int) -> Ints:
    return rows[: max(limit, int((score[rows] >= _NEVER_CUT_SCORE).sum()))]


def select(xyxy: Floats32, scores: Floats32, suppress_iou: float | None) -> tuple[Floats32, Floats32, Ints]:
    """Apply the limits and non-maximum suppression to one image's boxes.

    Return their corners, confidences and classes.
    """
    row, category = np.nonzero(scores >= SCORE_FLOOR)
    score = scores[row, category]
    best = _limited(np.argsort(-score, kind="stable"), score, _MAX_CANDIDATES)
    xyxy, score, category = xyxy[row[best]], score[best], category[best]
    kept = np.arange(len(score))
    if suppress_iou is not None and len(score):
        # The boxes of each class are shifted apart from the others, so that a box suppresses only its own class.
        apart = category[:, None] * (np.ptp(xyxy) + 1.0)
        rectangles = np.column_stack([xyxy[:, :2] + apart, xyxy[:, 2:] - xyxy[:, :2]])
        kept = np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), score.tolist(), 0, suppress_iou), np.int64)
    kept = _limited(kept, score, MAX_BOXES)
    return xyxy[kept], score[kept], category[kept]


@dataclass(frozen=True, eq=False)
class Sighting:
    """What a network saw in one image, in that image's own pixels."""

    boxes: Boxes
    """They are in falling order of confidence."""
    areas: list[AreaMap]
    """A map for each class, if the network draws outlines."""

    def landslides(self, outlining: Outlining | None, *, alternatives: bool) -> Boxes:
        """Return the boxes, with outlines if there are maps to draw them from."""
        if outlining is None:
            return self.boxes
        parts = []
        for category, area_map in enumerate(self.areas):
            own = self.boxes[self.boxes.category_id == category]
            found = outlined(own, area_map, outlining.level, alternatives=alternatives)
            score = platt_scaled(found.score, outlining.calibration) if outlining.calibration else found.score
            parts.append(replace(found, category_id=np.full(len(found), category), score=score.round(6)))
        return Boxes.join(parts)


@dataclass(frozen=True, eq=False)
class NetworkDetector:
    """A detector that letterboxes images, runs an engine, and maps the results back to the images' own pixels."""

    name: str
    classes: tuple[str, ...]
    min_score: float | None
    engine: Engine
    outlining: Outlining | None = None
    alternatives: bool = True
    """Whether weaker outlines that overlap the landslides are returned too. AP needs them, and a map does not."""

    @property
    def device(self) -> object:
        return self.engine.device

    def sightings(self, images: Sequence[Pixels]) -> Iterator[Sighting]:
        """Run the network on one batch of images."""
        batch, offsets, scales = letterbox(images, self.engine.image_px)
        for image, offset, scale, *outputs in zip(images, offsets, scales, *self.engine(batch), strict=True):
            every_box, scores, *areas = outputs
            xyxy, score, category = select(every_box, scores, self.engine.suppress_iou)
            size = image.shape[1::-1]
            corners = np.round(clip((xyxy - offset) / scale, *size), 2)
            boxes = Boxes.of(corners, category_id=category, score=score.astype(float).round(6))
            maps = []
            for values in chain(*areas):
                centres = (np.arange(len(values)) + 0.5) * self.engine.image_px / len(values)
                maps.append(AreaMap.within(values, (centres[:, None] - offset[:2]) / scale[:2], size))
            yield Sighting(boxes[(area(corners) > 0) & (corners[:, 2] > corners[:, 0])], maps)

    def _landslides(self, images: Sequence[Pixels]) -> list[Boxes]:
        return [each.landslides(self.outlining, alternatives=self.alternatives) for each in self.sightings(images)]

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        if self.engine.one_by_one:
            found = in_threads(lambda image: self._landslides([image])[0], images)
        else:
            found = self._landslides(images)
        return Boxes.join([replace(each, image_id=np.full(len(each), index)) for index, each in enumerate(found)])
