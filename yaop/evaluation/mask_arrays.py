"""Turning the masks that models return, as arrays, tensors or pictures, into outlines. One is converted at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yaop.arrays import Bools
from yaop.errors import InputError
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines


def _values(given: Any) -> NDArray[Any]:
    if hasattr(given, "detach"):
        # numpy has no bfloat16.
        given = given.detach().cpu().float() if given.is_floating_point() else given.cpu()
    return np.asarray(given)


def _binary(given: Any, number: int) -> Bools:
    """Return one mask as true and false. A probability counts from 0.5, and 255 is true."""
    try:
        mask = _values(given)
    except ValueError:
        raise InputError(f"the rows of mask {number} differ in length. Give N masks of height by width.") from None
    # torchvision gives each mask a channel.
    mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    if mask.ndim != 2 or not mask.size or mask.dtype.kind not in "biuf":
        raise InputError(f"mask {number} has the shape {mask.shape}. Give N masks of height by width, as numbers.")
    if mask.dtype.kind == "b":
        return mask
    low, high = mask.min(), mask.max()
    if not (low >= 0 and high <= 1 + 1e-3) and not ((mask == 0) | (mask == 255)).all():
        raise InputError(
            f"mask {number} has values from {low:g} to {high:g}. Give true and false, 0 and 255, or probabilities. "
            "For logits, give `masks > 0`."
        )
    return np.asarray(mask >= 0.5)


def outlines_of_masks(masks: Any, count: int) -> Outlines:
    """Return the outlines of this many masks."""
    if not isinstance(masks, Iterable) or getattr(masks, "ndim", 1) == 0:
        raise InputError(f"the masks are a {type(masks).__name__}. Give N masks of height by width.")
    outlines = Outlines.of_masks(_binary(mask, number) for number, mask in enumerate(masks, 1))
    if len(outlines) != count:
        raise InputError(
            f"the number of masks is {len(outlines)}, and that of boxes is {count}. Give one for each box."
        )
    return outlines


def boxes_of_masks(masks: Iterable[Any], score: Sequence[float]) -> Boxes:
    """Return the boxes around masks that came with none. Each has its mask's area, as in pycocotools."""
    from yaop.formats.predictions.predicted_outlines import measured_masks

    outlines = outlines_of_masks(masks, len(score))
    xyxy, area = measured_masks(outlines, lambda row: f"mask {row + 1}")
    return Boxes.of(xyxy, score=score, area=area, outline=outlines)


def masks_of_segments(segmentation: Any, segments: Sequence[Mapping[str, Any]]) -> Iterator[Any]:
    """Yield the mask of each segment that transformers found, from a map of their ids or a stack of masks."""
    if segments:
        values = _values(segmentation)
        yield from values if values.ndim == 3 else (values == segment["id"] for segment in segments)


def unpadded_masks(masks: Iterable[Any], image_shape: Sequence[int]) -> Iterator[Bools]:
    """Yield Ultralytics' masks at the height and width of their image.

    Unless `retina_masks` was set, they have the size of the model's input, in which the image is centred and padded.
    """
    from PIL import Image

    height, width = image_shape
    for mask in masks:
        mask = _values(mask) > 0.5
        gain = min(mask.shape[0] / height, mask.shape[1] / width)
        rows, columns = max(round(height * gain), 1), max(round(width * gain), 1)
        top, left = (mask.shape[0] - rows) // 2, (mask.shape[1] - columns) // 2
        picture = Image.fromarray(mask[top : top + rows, left : left + columns] * np.uint8(255))
        yield np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)) > 127
