"""The grid of Scarp's head, and how a cell says where a box's edges are."""

import torch
from torch import Tensor, nn

STRIDE_PX = 8
BINS = 24
_REACH = 0.8
"""The farthest edge that a cell can name, as a share of the image's side."""


class Cells(nn.Module):
    """Distances fall in bins that widen with their square, so one grid serves small boxes and large.

    The first bin is half a cell behind the centre, for a box so small that it holds no cell's centre.
    """

    centres: Tensor
    bins: Tensor
    outwards: Tensor

    def __init__(self, image_px: int) -> None:
        super().__init__()
        self.reach_px = _REACH * image_px
        axis = (torch.arange(image_px // STRIDE_PX) + 0.5) * STRIDE_PX
        self.register_buffer("centres", torch.cartesian_prod(axis, axis).flip(1), persistent=False)
        self.register_buffer("bins", torch.arange(BINS).float(), persistent=False)
        self.register_buffer("outwards", torch.tensor([-1.0, -1.0, 1.0, 1.0]), persistent=False)

    def boxes(self, edges: Tensor) -> Tensor:
        """Each cell's expected corners, from batch by cells by 4 by bins logits."""
        distances = (self.bins / (BINS - 1)).square() * self.reach_px - STRIDE_PX / 2
        return self.centres.repeat(1, 2) + self.outwards * (edges.softmax(-1) * distances).sum(-1)

    def wanted_bins(self, xyxy: Tensor) -> Tensor:
        """For a box per cell, each edge's weight on the two bins that it lies between."""
        distances = (xyxy - self.centres.repeat(1, 2)) * self.outwards + STRIDE_PX / 2
        position = (distances / self.reach_px).clamp(0, 1).sqrt() * (BINS - 1)
        return (1 - (position[..., None] - self.bins).abs()).clamp(min=0)
