"""The pictures that a training writes: its learning curves, and a sheet of augmented samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from yaop import atomic
from yaop.detectors.networks.network import NO_OUTLINE
from yaop.detectors.training.samples import Sample
from yaop.formats.pictures import encode
from yaop.pages import thumbnails
from yaop.pages.charts import chart

CURVES = {"coco_ap50": "AP50", "coco_ap": "AP", "area_iou": "area IoU"}
"""The validation figures that a training reports as it goes, with their titles."""
_TILE_PX = 320
_COLUMNS = 4
_SHADE_OPACITY = 160
"""The opacity, out of 255, of the grey over unmapped ground."""


def write_sheet(path: Path, samples: Sequence[Sample]) -> None:
    """Draw samples in a grid, with ground truth in yellow, ignored boxes in grey, and unmapped ground shaded grey."""
    sheet = Image.new("RGB", (_COLUMNS * _TILE_PX, -(-len(samples) // _COLUMNS) * _TILE_PX))
    for index, sample in enumerate(samples):
        tile = Image.fromarray(sample.pixels)
        tile.paste(thumbnails.IGNORED, mask=Image.fromarray(sample.unmapped * np.uint8(_SHADE_OPACITY)))
        outlined = (sample.areas > 0) & (sample.areas != NO_OUTLINE)
        tile.paste(thumbnails.TRUTH, mask=Image.fromarray(outlined * np.uint8(_SHADE_OPACITY // 2)))
        tile = tile.resize((_TILE_PX - 4,) * 2)
        for box, ignored in zip(sample.boxes.xyxy * tile.width / len(sample.pixels), sample.boxes.crowd, strict=True):
            colour = thumbnails.IGNORED if ignored else thumbnails.TRUTH
            ImageDraw.Draw(tile).rectangle(box.tolist(), outline=colour, width=2)
        sheet.paste(tile, (index % _COLUMNS * _TILE_PX + 2, index // _COLUMNS * _TILE_PX + 2))
    atomic.write_bytes(path, encode(np.asarray(sheet), quality=85))


def write_curves(path: Path, history: Sequence[dict[str, float]], title: str) -> None:
    """Plot the losses against the epoch, and below them the validation figures."""
    with chart(6.5, 5.5) as (figure, whole), atomic.replacing(path) as partial:
        whole.remove()
        losses, scores = figure.subplots(2, sharex=True)
        loss_keys = [key for key in history[0] if key.startswith("loss")]
        for axes, keys in (
            (losses, loss_keys),
            (scores, [key for key in CURVES if any(key in row for row in history)]),
        ):
            for key in keys:
                rows = [row for row in history if key in row]
                axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], ".-", label=key)
            if keys:
                axes.legend(frameon=False)
        losses.set(title=title, ylabel="Training loss", ylim=0)
        scores.set(xlabel="Epoch", ylabel="Validation", ylim=(0, 1))
        figure.savefig(partial, dpi=110)
