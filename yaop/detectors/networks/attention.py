"""The three attention blocks that the CDCS-YOLO paper compares."""

import torch
from torch import Tensor, nn


def _channel_gate(channels: int) -> nn.Sequential:
    hidden = max(channels // 16, 8)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))


class SqueezeExcitation(nn.Module):
    """Weighs each channel by the means of all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = _channel_gate(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.gate(x.mean((2, 3), keepdim=True)))


class BlockAttention(nn.Module):
    """CBAM: weighs the channels and then the places, each by means and maxima."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = _channel_gate(channels)
        self.places = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.gate(x.mean((2, 3), keepdim=True)) + self.gate(x.amax((2, 3), keepdim=True)))
        return x * torch.sigmoid(self.places(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)))


class CoordinateAttention(nn.Module):
    """Weighs each channel once by row and once by column, so that it keeps where a thing is."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 32, 8)
        self.shared = nn.Sequential(nn.Conv2d(channels, hidden, 1, bias=False), nn.BatchNorm2d(hidden), nn.Hardswish())
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        strips = torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3)
        rows, columns = self.shared(strips).split(list(x.shape[2:]), 2)
        return x * torch.sigmoid(self.rows(rows)) * torch.sigmoid(self.columns(columns)).transpose(2, 3)


ATTENTIONS: dict[str, type[nn.Module]] = {
    "none": nn.Identity,
    "se": SqueezeExcitation,
    "cbam": BlockAttention,
    "ca": CoordinateAttention,
}
