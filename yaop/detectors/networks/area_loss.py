"""The loss on a map of landslide area. It learns from outlines, and more weakly from boxes that have none."""

import torch
from torch import Tensor
from torch.nn import functional

from yaop.detectors.networks.network import NO_OUTLINE, Targets

_PIXEL_GAIN, _OVERLAP_GAIN, _REACH_GAIN = 12.0, 6.0, 1.5
"""The weights of the three loss terms."""


def _reach_loss(logits: Tensor, unknown: Tensor, targets: Targets, stride_px: int) -> Tensor:
    """Return a loss that is low if the map finds area in every row and column of each box that has no outline.

    A landslide touches all four sides of its box, and that is all that the box says about its shape. Without this
    term, such boxes would teach only the background around them.
    """
    image, label = (targets.classes >= 0).nonzero(as_tuple=True)
    xyxy = targets.xyxy[image, label] / stride_px
    x, y = ((xyxy[:, :2] + xyxy[:, 2:]) / 2).long().clamp(max=logits.shape[-1] - 1).unbind(1)
    bare = unknown[image, y, x]
    maps, xyxy = logits[image[bare], targets.classes[image, label][bare]], xyxy[bare]
    centres = torch.arange(logits.shape[-1], device=logits.device) + 0.5
    columns, rows = ((centres > xyxy[:, axis, None]) & (centres < xyxy[:, axis + 2, None]) for axis in (0, 1))
    inside = rows[:, :, None] & columns[:, None]
    maps = maps.masked_fill(~inside, -30.0)
    peaks, counted = torch.cat([maps.amax(1), maps.amax(2)], 1), torch.cat([inside.any(1), inside.any(2)], 1)
    each = (functional.softplus(-peaks) * counted).sum(1) / counted.sum(1).clamp(min=1)
    return each.sum() / max(len(image), 1)


def area_losses(logits: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Return the losses on logits with the shape (batch, classes, rows, columns).

    A cell's target is the fraction of it that a class covers. Cross-entropy makes the map a probability, and Dice loss
    over the whole batch aims at the pooled IoU by which maps are judged.
    """
    stride_px = targets.areas.shape[-1] // logits.shape[-1]
    with torch.no_grad():
        numbers = torch.arange(1, logits.shape[1] + 1, device=logits.device)[:, None, None]
        wanted = functional.avg_pool2d((targets.areas[:, None] == numbers).float(), stride_px)
        unknown = functional.avg_pool2d((targets.areas == NO_OUTLINE).float(), stride_px) > 0
        unmapped = functional.avg_pool2d((targets.unmapped & (targets.areas == 0)).float(), stride_px) >= 0.5
        counted = ~(unknown | unmapped)[:, None]
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none") * counted
    found, wanted = logits.sigmoid() * counted, wanted * counted
    # The constant keeps the loss steady in a batch that has hardly any landslide.
    steady = 0.002 * logits.numel()
    dice = (2 * (found * wanted).sum() + steady) / (found.square().sum() + wanted.square().sum() + steady)
    return {
        "area": _PIXEL_GAIN * errors.mean() + _OVERLAP_GAIN * (1 - dice),
        "reach": _REACH_GAIN * _reach_loss(logits, unknown, targets, stride_px),
    }
