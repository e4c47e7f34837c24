"""Converting a trained network to ONNX."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from yaop.detectors.engines.torch_engine import PlainEngine


class _Exported(nn.Module):
    """The engine as a PyTorch module, so that the graph includes the scaling of pixels and the decoding of boxes."""

    def __init__(self, engine: PlainEngine) -> None:
        super().__init__()
        self.network, self.engine = engine.network, engine

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.engine.tensors(images)


def as_onnx(engine: PlainEngine) -> Any:
    """Return an ONNX model that takes one letterboxed image."""
    example = torch.zeros(1, engine.image_px, engine.image_px, 3, dtype=torch.uint8)
    # The exporter warns about its own use of deprecated functions, which a user can do nothing about.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        names = ["boxes", "scores", "areas"][: len(engine.tensors(example))]
        program = torch.onnx.export(
            _Exported(engine).eval(), (example,), input_names=["image"], output_names=names, verbose=False
        )
    assert program is not None
    # The exporter notes on each node the source lines that made it, and their paths can hold the user's name.
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")
    return model
