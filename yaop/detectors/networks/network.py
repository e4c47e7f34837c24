"""The interface that the trainer and the engines expect of a network."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from yaop.arrays import Floats

PADDING = -1
"""The class of a dummy box, which only fills a batch's rows to the same length."""
IGNORED = -2
"""The class of a box whose area is learnt neither as an object nor as background."""

NO_OUTLINE = 255
"""The value in `Targets.areas` inside an ignored region, and inside a box whose outline is not known."""

Raw = tuple[Tensor, ...]
"""A network's outputs before decoding. Their shapes differ between networks."""


class Targets(NamedTuple):
    """The `Boxes` of a batch as tensors, padded to M boxes per image."""

    xyxy: Tensor
    """The corners in input pixels, with the shape (batch, M, 4)."""
    classes: Tensor
    """A position in the class names, `IGNORED` or `PADDING`, with the shape (batch, M)."""
    unmapped: Tensor
    """True for the pixels that nobody mapped, which the loss ignores. The shape is (batch, side, side)."""
    areas: Tensor
    """For each pixel: 0 for background, 1 plus the position of the class that covers it, or `NO_OUTLINE`."""


class Network(nn.Module, ABC):
    """A detection network for square inputs of one size.

    `forward` and `decode` must use only tensors of fixed shapes and never branch on a value, so that they export to
    ONNX and run as a CUDA graph. A recipe can freeze the parameters under `backbone`, or lower their learning rate.
    Those under `classifier` depend on the classes, and are reset when a model is fine-tuned to other classes.
    """

    suppress_iou: float | None = None
    """The IoU threshold of non-maximum suppression, or None if the network needs none."""

    @abstractmethod
    def initialise(self, box_sizes_px: Floats) -> None:
        """Load pretrained weights or fit anchors, given the labels' widths and heights (N, 2) in input pixels."""

    @abstractmethod
    def forward(self, images: Tensor) -> Raw:
        """Return float32 outputs for RGB values from 0 to 1, with the shape (batch, 3, side, side)."""

    @abstractmethod
    def decode(self, raw: Raw) -> tuple[Tensor, ...]:
        """Return corners in input pixels (batch, N, 4) and confidences (batch, N, classes).

        A network that draws outlines also returns the probability of each class on a grid over its input, with the
        shape (batch, classes, rows, columns).
        """

    @abstractmethod
    def losses(self, raw: Raw, targets: Targets) -> dict[str, Tensor]:
        """Return the weighted loss terms by name. The trainer minimises their sum."""
