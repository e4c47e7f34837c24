"""The peer for outlines: the U-Net of segmentation-models-pytorch on a pretrained ResNet-18.

It is trained as a careful user would: AdamW with a warm-up and a cosine that fits the time, cross-entropy plus Dice,
flips, turns, zoom and colour changes, bfloat16 where the processor has it, and the best weights and threshold on val.
"""

import copy
import math
import time
from dataclasses import dataclass, field

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
from torch.nn import functional

from yaop.detectors.networks.device import Device
from yaop.formats.pictures import read_pixels
from yaop.geometry.tracing import filled
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Outlines
from yaop.records.truth import Truth

SIDE_PX, BATCH, RATE = 224, 16, 1e-3
THRESHOLDS = np.linspace(0.2, 0.8, 7)
VALIDATIONS = 12
_MEAN, _SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@dataclass
class Unet:
    """A trained U-Net. It is a yaop detector, which gives an outline for each patch of its map."""

    network: torch.nn.Module
    device: Device
    threshold: float = 0.5
    history: list[tuple[float, float]] = field(default_factory=list)
    """The minutes and the area IoU of each validation."""
    name, classes, min_score = "U-Net", None, 0.0

    def logits(self, images: np.ndarray) -> torch.Tensor:
        with self.device.autocast():
            return self.network((self.device.inputs(torch.from_numpy(images)) - _MEAN) / _SPREAD)[:, 0].float()

    @torch.no_grad()
    def maps(self, images) -> np.ndarray:
        self.network.eval()
        return self.logits(np.stack([cv2.resize(image, (SIDE_PX,) * 2) for image in images])).sigmoid().numpy()

    def detect(self, images) -> Boxes:
        parts = []
        for index, (image, small) in enumerate(zip(images, self.maps(images), strict=True)):
            found = cv2.resize(small, image.shape[1::-1])
            count, patches, stats, _ = cv2.connectedComponentsWithStats((found > self.threshold).astype(np.uint8))
            masks, (corner, size) = [patches == patch for patch in range(1, count)], np.hsplit(stats[1:, :4], 2)
            scores = [found[mask].mean() for mask in masks]
            xyxy = np.hstack([corner, corner + size])
            parts.append(Boxes.of(xyxy, image_id=index, category_id=0, score=scores, outline=Outlines.of_masks(masks)))
        return Boxes.join(parts)


def arrays_of(truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Return the images and their masks at the network's size."""
    images, masks = [], []
    for image in truth.images:
        mask = np.zeros((image.height_px, image.width_px), np.float32)
        for outline in truth.boxes[(truth.boxes.image_id == image.id) & ~truth.boxes.crowd].shapes:
            mask[filled(outline, *mask.shape)] = 1
        images.append(cv2.resize(read_pixels(truth.files.pixels_path(image)), (SIDE_PX,) * 2))
        masks.append(cv2.resize(mask, (SIDE_PX,) * 2))
    return np.stack(images), np.stack(masks)


def _augmented(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    matrix = cv2.getRotationMatrix2D(((SIDE_PX - 1) / 2,) * 2, 90 * rng.integers(4), rng.uniform(0.8, 1.25))
    matrix[:, 2] += rng.uniform(-0.08, 0.08, 2) * SIDE_PX
    step = rng.choice([1, -1])
    image, mask = (
        cv2.warpAffine(each[:, ::step], matrix, (SIDE_PX,) * 2, borderMode=cv2.BORDER_REFLECT) for each in (image, mask)
    )
    gain = rng.uniform(0.85, 1.15) * rng.uniform(0.96, 1.04, 3)
    return (image * gain + rng.uniform(-12, 12)).clip(0, 255).astype(np.uint8), mask


def _best_threshold(model: Unet, images: np.ndarray, masks: np.ndarray) -> tuple[float, float]:
    """Return the best area IoU, and the threshold that gives it."""
    maps, truth = (
        np.concatenate([model.maps(images[at : at + BATCH]) for at in range(0, len(images), BATCH)]),
        masks > 0.5,
    )
    return max((float(((maps > each) & truth).sum() / ((maps > each) | truth).sum()), each) for each in THRESHOLDS)


def train_unet(train: Truth, val: Truth | None, minutes: float, device: Device, seed: int = 0) -> Unet:
    """Train for this many minutes, reading and validation included. With no `val`, keep the last weights."""
    began, rng = time.monotonic(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = smp.Unet("resnet18", encoder_weights=None)
    network.encoder.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    model, best = Unet(network.to(memory_format=torch.channels_last), device), (-1.0, 0.5, None)
    (images, masks), held = arrays_of(train), val and arrays_of(val)
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.01, fused=True)
    while len(model.history) < VALIDATIONS:
        progress = min((time.monotonic() - began) / (60 * minutes), 1)
        optimizer.param_groups[0]["lr"] = RATE * min(progress / 0.04, (1 + math.cos(math.pi * progress)) / 2)
        drawn = [_augmented(images[row], masks[row], rng) for row in rng.choice(len(images), BATCH, replace=False)]
        pixels, wanted = (np.stack(part) for part in zip(*drawn, strict=True))
        network.train()
        logits, wanted = model.logits(pixels), torch.from_numpy(wanted)
        dice = (2 * (logits.sigmoid() * wanted).sum() + 1) / (logits.sigmoid().sum() + wanted.sum() + 1)
        (functional.binary_cross_entropy_with_logits(logits, wanted) + 1 - dice).backward()
        optimizer.step()
        optimizer.zero_grad()
        if progress * VALIDATIONS >= len(model.history) + 1:
            area_iou, threshold = _best_threshold(model, *held) if held else (0.0, 0.5)
            model.history.append(((time.monotonic() - began) / 60, area_iou))
            if area_iou >= best[0]:
                best = area_iou, threshold, copy.deepcopy(network.state_dict())
    network.load_state_dict(best[2])
    model.threshold = float(best[1])
    return model
