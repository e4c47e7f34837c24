"""The peer of a survey from above: a ResNet-18 U-Net under a plain rasterio tiling script, from file to polygons.

`python -m benchmarks.speed.unet_tiling RASTER OUTPUT.geojson SIDE_PX TILE_M [MASK.npy]`

The network is not trained, which does not change its time, but its map is noise. With MASK, that map of landslides is
traced in its place, so that the script writes as many polygons as a trained network would.
"""

import json
import sys
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
import segmentation_models_pytorch as smp
import torch
from rasterio.windows import Window

BATCH, OVERLAP = 16, 0.1


@torch.inference_mode()
def predict(raster, side_px: int, tile_px: int) -> np.ndarray:
    """Return the mask of the whole raster. Where tiles overlap, their logits are added."""
    network = smp.Unet("resnet18", encoder_weights=None).eval().to(memory_format=torch.channels_last)
    step, logits = round(tile_px * (1 - OVERLAP)), np.zeros(raster.shape, np.float32)
    rows, cols = ([*range(0, size - tile_px, step), size - tile_px] for size in raster.shape)
    windows = [Window(col, row, tile_px, tile_px) for row in rows for col in cols]
    for first in range(0, len(windows), BATCH):
        batch = windows[first : first + BATCH]
        pixels = np.stack([raster.read((1, 2, 3), window=each, out_shape=(3, side_px, side_px)) for each in batch])
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            found = network(torch.from_numpy(pixels).contiguous(memory_format=torch.channels_last) / 255)
        for window, tile in zip(batch, torch.nn.functional.interpolate(found.float(), tile_px).numpy(), strict=True):
            logits[window.toslices()] += tile[0]
    return logits > 0


def main(path: str, output: str, side_px: str, tile_m: str, mask_path: str | None = None) -> None:
    with rasterio.open(path) as raster:
        mask = predict(raster, int(side_px), round(float(tile_m) / raster.res[0]))
        mask = np.load(mask_path) if mask_path else mask
        shapes = rasterio.features.shapes(mask.view(np.uint8), mask, transform=raster.transform)
        features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape, _ in shapes]
    Path(output).write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
