"""Scarp: a pretrained backbone under a light dense head. docs/scarp.md gives the reasons for its parts."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from yaop.arrays import Floats
from yaop.detectors.model_location import PRETRAINED_ADVICE, locate_pretrained
from yaop.detectors.networks import dinov2
from yaop.detectors.networks.area_loss import area_losses
from yaop.detectors.networks.network import Network, Raw, Targets
from yaop.detectors.networks.scarp_cells import BINS, Cells
from yaop.detectors.networks.scarp_loss import scarp_losses
from yaop.detectors.recipe import ScarpSettings
from yaop.errors import InputError
from yaop.hub.client import hub_session

_COARSE, _FINE, _FINEST = 128, 64, 24
"""The head's numbers of channels at strides of 16, 8 and 4 px."""
_IMAGENET_MEAN_AND_SPREAD = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
"""The mean and standard deviation of R, G and B with which both backbones were pretrained."""


def _conv_block(inputs: int, outputs: int, kernel: int = 3, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = (kernel - 1) * dilation // 2 if kernel > stride else 0
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _published_weights(name: str) -> dict[str, Tensor]:
    if isinstance(place := locate_pretrained(name), Path):
        if not (path := place / "model.safetensors").is_file():
            raise InputError(f"{place} has no {path.name}. Copy that file into it, or correct model.pretrained.")
        return safetensors.torch.load_file(path)
    with hub_session(name, advice=PRETRAINED_ADVICE) as api:
        path = Path(api.hf_hub_download(place.repo, "model.safetensors", revision=place.revision))
    return safetensors.torch.load_file(path)


class _AreaHead(nn.Module):
    """The layers that map landslide area on a grid of 4 px, from the head's features and the finest of the image's."""

    def __init__(self, finest_channels: int, class_count: int) -> None:
        super().__init__()
        self.split, self.near = nn.Conv2d(_FINE, 4 * _FINEST, 1), _conv_block(finest_channels, _FINEST, 1)
        self.detail, self.last = _conv_block(_FINEST, _FINEST), nn.Conv2d(_FINEST, class_count, 1)
        self.last.bias = nn.Parameter(torch.full((class_count,), -2.5))

    def forward(self, fine: Tensor, finest: Tensor) -> Tensor:
        joined = functional.pixel_shuffle(self.split(fine), 2) + self.near(finest)
        logits: Tensor = self.last(joined + self.detail(joined))
        return logits.float()


class Scarp(Network):
    """A network in which each cell of 8 px predicts a score per class, and a distribution for each edge of a box.

    With `settings.outlines`, it also maps the area of each class.
    """

    suppress_iou = 0.6
    colours: Tensor

    def __init__(self, settings: ScarpSettings, class_count: int, image_px: int) -> None:
        super().__init__()
        self.settings = settings
        self.backbone: nn.Module
        if settings.backbone == "dinov2":
            only_attention = settings.tuned == "attention"
            self.backbone = dinov2.Dinov2(
                image_px, settings.blocks, settings.frozen_blocks, only_attention=only_attention
            )
            self.coarse = _conv_block(dinov2.TAPS * dinov2.WIDTH, _COARSE, 1)
            self.fine = nn.Sequential(_conv_block(3, _FINEST, 4, stride=4), _conv_block(_FINEST, _FINE, stride=2))
        else:
            import timm

            self.backbone = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3, 4))
            self.fine, self.coarse, self.coarsest = (
                _conv_block(128, _FINE, 1),
                _conv_block(256, _COARSE, 1),
                _conv_block(512, _COARSE, 1),
            )
        self.context = nn.ModuleList(_conv_block(_COARSE, _COARSE, dilation=dilation) for dilation in (1, 2, 4, 1))
        self.split = nn.Conv2d(_COARSE, 4 * _FINE, 1)
        self.detail = nn.ModuleList(_conv_block(_FINE, _FINE, dilation=dilation) for dilation in (1, 2))
        self.classifier, self.edges = nn.Conv2d(_FINE, class_count, 1), nn.Conv2d(_FINE, 4 * BINS, 1)
        # These biases make the untrained head predict low confidences and small boxes.
        self.classifier.bias = nn.Parameter(torch.full((class_count,), -4.0))
        self.edges.bias = nn.Parameter((-0.15 * torch.arange(BINS)).repeat(4))
        nn.init.normal_(self.edges.weight, std=0.01)
        finest_channels = _FINEST if settings.backbone == "dinov2" else 64
        self.areas = _AreaHead(finest_channels, class_count) if settings.outlines else None
        self.cells = Cells(image_px)
        self.register_buffer("colours", torch.tensor(_IMAGENET_MEAN_AND_SPREAD).reshape(2, 3), persistent=False)

    def initialise(self, box_sizes_px: Floats) -> None:
        if not (name := self.settings.pretrained):
            return
        try:
            weights = _published_weights(name)
            if isinstance(self.backbone, dinov2.Dinov2):
                self.backbone.load_published(weights)
            else:
                self.backbone.load_state_dict({key: weights[key] for key in self.backbone.state_dict()})
        except (KeyError, RuntimeError, safetensors.SafetensorError):
            raise InputError(
                f"{name} does not contain the weights of a {self.settings.backbone} backbone. Check model.pretrained."
            ) from None

    def forward(self, images: Tensor) -> Raw:
        images = (images - self.colours[0, :, None, None]) / self.colours[1, :, None, None]
        if self.settings.backbone == "dinov2":
            finest, coarse = self.fine[0](images), self.coarse(self.backbone(images))
            near = self.fine[1](finest)
        else:
            finest, near, middle, far = self.backbone(images)
            near = self.fine(near)
            coarse = self.coarse(middle) + functional.interpolate(self.coarsest(far), scale_factor=2)
        for unit in self.context:
            coarse = coarse + unit(coarse)
        fine = functional.pixel_shuffle(self.split(coarse), 2) + near
        for unit in self.detail:
            fine = fine + unit(fine)
        quality, edges = (head(fine).flatten(2).mT.float() for head in (self.classifier, self.edges))
        return quality, edges.unflatten(2, (4, BINS)), *([self.areas(fine, finest)] if self.areas else [])

    def decode(self, raw: Raw) -> tuple[Tensor, ...]:
        return self.cells.boxes(raw[1]), raw[0].sigmoid(), *(logits.sigmoid() for logits in raw[2:])

    def losses(self, raw: Raw, targets: Targets) -> dict[str, Tensor]:
        return scarp_losses(raw[0], raw[1], targets, self.cells) | (area_losses(raw[2], targets) if self.areas else {})
