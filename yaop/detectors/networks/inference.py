"""The one path from pixels to boxes for every network that we train."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from yaop.arrays import Pixels
from yaop.detectors.letterbox import letterbox
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.network import Network
from yaop.geometry.boxes import area, clip
from yaop.records.boxes import Boxes

SCORE_FLOOR = 0.001
MAX_BOXES = 300
_MAX_CANDIDATES = 1500


def select(xyxy: Tensor, scores: Tensor, suppress_iou: float | None) -> tuple[Tensor, Tensor, Tensor]:
    """The corners, confidences and classes worth keeping of one image's N boxes with N by classes confidences."""

    score, flat = scores.flatten().topk(min(_MAX_CANDIDATES, int((scores >= SCORE_FLOOR).sum())))
    xyxy, category = xyxy[flat // scores.shape[1]], flat % scores.shape[1]
    kept = slice(MAX_BOXES) if suppress_iou is None else batched_nms(xyxy, score, category, suppress_iou)[:MAX_BOXES]
    return xyxy[kept], score[kept], category[kept]


def placed(network: Network, device: Device) -> Network:
    """The network on the device, laid out as its inputs are."""
    network.to(device.place, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


@dataclass(frozen=True, eq=False)
class NetworkDetector:
    """A detector made of a network that is on its device and in evaluation mode."""

    name: str
    classes: tuple[str, ...]
    min_score: float | None
    network: Network
    image_px: int
    device: Device

    @torch.no_grad()
    def candidates(self, batch: Pixels) -> tuple[Tensor, Tensor]:
        """What `Network.decode` gives for letterboxed images, on the CPU."""
        with self.device.autocast():
            raw = self.network(self.device.inputs(torch.from_numpy(batch)))
        xyxy, scores = self.network.decode(raw)
        return xyxy.cpu(), scores.cpu()

    def detect(self, images: Sequence[Pixels]) -> Boxes:
        batch, offsets, scales = letterbox(images, self.image_px)
        parts = []
        for index, found in enumerate(zip(*self.candidates(batch), strict=True)):
            xyxy, score, category = (part.numpy() for part in select(*found, self.network.suppress_iou))
            height, width = images[index].shape[:2]
            corners = np.round(clip((xyxy - offsets[index]) / scales[index], width, height), 2)
            boxes = Boxes.of(corners, image_id=index, category_id=category, score=score.astype(float).round(6))
            parts.append(boxes[area(corners) > 0])
        return Boxes.join(parts)
