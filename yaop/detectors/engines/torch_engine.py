"""A network run by PyTorch, on a CPU or a GPU."""

from pathlib import Path

import torch
from torch import Tensor

from yaop.arrays import Floats32, Pixels
from yaop.detectors.model_folder import Calibration, ModelInfo
from yaop.detectors.networks.device import Device, pick_device
from yaop.detectors.networks.network import Network
from yaop.detectors.networks.weights import load_network


class PlainEngine:
    """An engine that runs a network in PyTorch, without compiling it."""

    one_by_one = False

    def __init__(self, network: Network, image_px: int, device: Device, calibration: Calibration | None = None) -> None:
        """The network must be on the device and in evaluation mode."""
        self.network, self.image_px, self.device, self.calibration = network, image_px, device, calibration
        self.suppress_iou = network.suppress_iou

    def tensors(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return the engine's outputs as tensors. The ONNX export traces this method."""
        with self.device.autocast():
            raw = self.network(self.device.inputs(images))
        xyxy, scores, *areas = self.network.decode(raw)
        if self.calibration:
            slope, intercept = self.calibration
            scores = (slope * torch.logit(scores, 1e-6) + intercept).sigmoid()
        return xyxy, scores, *areas

    @torch.no_grad()
    def __call__(self, batch: Pixels) -> tuple[Floats32, ...]:
        return tuple(output.cpu().numpy() for output in self.tensors(torch.from_numpy(batch)))


def reference_engine(folder: Path, info: ModelInfo) -> PlainEngine:
    """Load the model in float32 on the CPU. Exports are made from this, and compiled models are checked against it."""
    device = Device(torch.device("cpu"), torch.float32)
    return PlainEngine(load_network(folder, info), info.recipe.training.image_px, device, info.calibration)


def plain_engine(folder: Path, info: ModelInfo, device: str) -> PlainEngine:
    """Load the model into PyTorch on the named device."""
    chosen = pick_device(device)
    network = chosen.placed(load_network(folder, info))
    return PlainEngine(network, info.recipe.training.image_px, chosen, info.calibration)
