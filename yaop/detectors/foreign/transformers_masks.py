"""Turning the output of a transformers segmentation model into boxes with masks.

The library's own post-processing is not used. It differs between families, stretches the padding over the image,
paints overlapping objects into one map, and drops the weak ones that AP needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch

from yaop.detectors.engines.network_detector import SCORE_FLOOR
from yaop.geometry.mask_patches import MaskPatch
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines

_SIGMOID_FAMILIES = ("conditional_detr", "rf_detr")
"""These score each class on its own. The others use a softmax whose last class means that there is no object."""

_Found = tuple[MaskPatch, int, float]
"""A mask, its class and its confidence."""


@dataclass(frozen=True)
class MaskSizes:
    """The height and width of an image, and those of the model's padded input in the image's own pixels."""

    image_px: tuple[int, int]
    input_px: tuple[float, float]

    def on_image(self, logits: torch.Tensor) -> torch.Tensor:
        """Return one map of the model at the size of the image, without the padding."""
        size = [round(side) for side in self.input_px]
        resized = torch.nn.functional.interpolate(logits[None, None].float(), size, mode="bilinear")
        return resized[0, 0, : self.image_px[0], : self.image_px[1]].cpu()


def _objects(outputs: Any, family: str, sizes: MaskSizes) -> Iterator[_Found]:
    """Yield the masks of an instance or panoptic model: as many as it has queries, each with its class."""
    is_mask_former = "masks_queries_logits" in outputs
    logits = outputs["class_queries_logits" if is_mask_former else "logits"][0]
    masks = outputs["masks_queries_logits" if is_mask_former else "pred_masks"][0]
    scores = logits.sigmoid() if family in _SIGMOID_FAMILIES else logits.softmax(-1)[:, :-1]
    best = scores.flatten().topk(len(scores))
    for score, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        query, category = divmod(index, scores.shape[1])
        if score >= SCORE_FLOOR and (inside := (mask := sizes.on_image(masks[query])) > 0).any():
            # MaskFormer and its successors multiply the class's probability by the mean probability of the pixels.
            certainty = float(mask[inside].sigmoid().mean()) if is_mask_former else 1
            yield MaskPatch(0, 0, inside.numpy()).trimmed(), category, score * certainty


def _patches(logits: torch.Tensor, background: list[int], sizes: MaskSizes) -> Iterator[_Found]:
    """Yield each connected patch of a semantic model's map of classes, with the mean probability of its pixels."""
    # A model with one output learns it through a sigmoid, which is a softmax against a background of 0.
    best = total = torch.full(sizes.image_px, 0.0 if len(logits) == 1 else -torch.inf)
    winner = torch.full(sizes.image_px, -1)
    # Classes are taken one at a time, since a model may have hundreds.
    for category, own in enumerate(map(sizes.on_image, logits)):
        winner[own > best] = category
        best, total = torch.maximum(best, own), torch.logaddexp(total, own)
    probability = (best - total).exp().numpy()
    for category in np.setdiff1d(winner.unique(), [-1, *background]).tolist():
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((winner == category).byte().numpy(), connectivity=8)
        for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
            window = slice(top, top + height), slice(left, left + width)
            inside = numbers[window] == number
            yield MaskPatch(left, top, inside), category, float(probability[window][inside].mean())


def segmented_boxes(outputs: Any, family: str, background: list[int], sizes: MaskSizes) -> Boxes:
    """Return the masks that a model found in one image, and the boxes around them. Some classes are `background`."""
    has_queries = "masks_queries_logits" in outputs or "pred_masks" in outputs
    found = _objects(outputs, family, sizes) if has_queries else _patches(outputs["logits"][0], background, sizes)
    rows = [
        (patch.bounds, patch.stored(*sizes.image_px), category, score)
        for patch, category, score in found
        if category not in background
    ]
    xyxy, masks, categories, scores = zip(*rows, strict=True) if rows else [()] * 4
    return Boxes.of(xyxy, category_id=categories, score=scores, outline=Outlines.of_stored(masks))
