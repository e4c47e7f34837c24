"""Test-time augmentation: running a detector on mirrored and turned copies of each image, and fusing the boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yaop.arrays import Pixels
from yaop.detectors.inference.checked_detection import detect_checked
from yaop.detectors.protocol import Wrapper
from yaop.errors import InputError
from yaop.fusion.methods import fuse_boxes
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import Image
from yaop.records.table import Table

_UPRIGHT_FLIPS = 2
"""The first two flips, the original and its mirror image, keep the sky at the top."""
_ACROSS, _DOWN, _DIAGONAL = 1, 2, 4
"""The bits of a flip's number, which mirror left to right, mirror top to bottom, and swap the axes."""
_FUSION_IOU = 0.6
"""Boxes from different flips are fused if their IoU is above this."""


def require_turnable(images: Table[Image], flips: int, source: object) -> None:
    """Refuse flips that would turn an oblique view over."""
    if flips > _UPRIGHT_FLIPS and (images.column("view.tilt") > 0).any():
        raise InputError(
            f"{source} has oblique views, which must not be turned upside down. Use --flips {_UPRIGHT_FLIPS}."
        )


def _flipped(image: Pixels, flip: int) -> Pixels:
    image = image[:: -1 if flip & _DOWN else 1, :: -1 if flip & _ACROSS else 1]
    return np.ascontiguousarray(image.swapaxes(0, 1) if flip & _DIAGONAL else image)


def _unflipped(boxes: Boxes, images: Sequence[Pixels], flip: int) -> Boxes:
    mirrored = np.array([flip & _ACROSS, flip & _DOWN], bool)
    sizes = np.array([image.shape[1::-1] for image in images])[boxes.image_id]
    # Masks need the size of their image. Boxes alone are not cut to it, since a detector may let them overhang.
    size_px = None if boxes.outline is None else sizes
    return boxes.moved(swap=bool(flip & _DIAGONAL), scale=1 - 2 * mirrored, shift=sizes * mirrored, size_px=size_px)


@dataclass(frozen=True, eq=False)
class Flipped(Wrapper):
    """A detector whose confidence is the mean over 2, 4 or all 8 mirrored and turned copies of an image."""

    flips: int

    def __post_init__(self) -> None:
        if self.flips not in (2, 4, 8):
            raise InputError(f"--flips must be 1, 2, 4 or 8, but it is {self.flips}.")

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        looks = [
            Predictions(
                _unflipped(detect_checked(self.inner, [_flipped(image, flip) for image in images]), images, flip)
            )
            for flip in range(self.flips)
        ]
        return fuse_boxes(looks, "wbf-best", iou=_FUSION_IOU, weights=None)
