"""The first blocks of DINOv2-small as a backbone, adapted to patches of 16 px."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 384
"""The number of channels of a token in DINOv2-small."""
PATCH_PX = 16
TAPS = 3
"""The backbone returns the tokens from this many depths."""
_HEADS = 6
_TRAINED_PATCH_PX = 14
_TRAINED_GRID = 37
"""The published weights are for 37 by 37 patches of 14 px."""
_PUBLISHED_NAMES = {
    "norm1": "norm1",
    "norm2": "norm2",
    "mix": "attention.output.dense",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}
"""The name that each layer of a block has in transformers' weights."""


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.gain1, self.gain2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        if self.training and not tokens.is_cuda:
            # On a CPU, two plain products train a third faster than PyTorch's fused attention.
            attended = ((query * (WIDTH // _HEADS) ** -0.5) @ key.mT).softmax(-1) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.gain1 * self.mix(attended.transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.gain2 * self.narrow(functional.gelu(self.widen(self.norm2(tokens))))
        return result


class Dinov2(nn.Module):
    """A backbone that stacks, as channels, the normalised tokens after a third, two thirds and all of its blocks."""

    def __init__(self, image_px: int, blocks: int, frozen_blocks: int, *, only_attention: bool) -> None:
        super().__init__()
        self.grid = image_px // PATCH_PX
        self.patches = nn.Conv2d(3, WIDTH, PATCH_PX, PATCH_PX)
        self.summary = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, WIDTH, self.grid, self.grid))
        self.blocks = nn.ModuleList(_Block() for _ in range(blocks))
        self.taps = [blocks * part // TAPS for part in range(1, TAPS + 1)]
        self.requires_grad_(False)
        self.blocks[frozen_blocks:].requires_grad_(True)
        for name, weight in self.blocks.named_parameters():
            if only_attention and name.endswith(("widen.weight", "narrow.weight")):
                weight.requires_grad_(False)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Resample position embeddings that were learnt at another input size."""
        if (positions := state_dict.get(key := f"{prefix}positions")) is not None and positions.shape[-1] != self.grid:
            state_dict[key] = functional.interpolate(positions, self.grid, mode="bicubic")
        super()._load_from_state_dict(state_dict, prefix, *others)

    def load_published(self, published: Mapping[str, Tensor]) -> None:
        """Load weights that are in transformers' layout."""
        # A kernel for 16 px that gives what the published one would on the patch resized to 14 px.
        impulses = torch.eye(PATCH_PX**2).reshape(-1, 1, PATCH_PX, PATCH_PX)
        resize = functional.interpolate(impulses, _TRAINED_PATCH_PX, mode="bicubic").flatten(1)
        kernel = published["embeddings.patch_embeddings.projection.weight"].flatten(2) @ resize.T
        positions = published["embeddings.position_embeddings"]
        own = {
            "patches.weight": kernel.unflatten(2, (PATCH_PX, PATCH_PX)),
            "patches.bias": published["embeddings.patch_embeddings.projection.bias"],
            "summary": published["embeddings.cls_token"] + positions[:, :1],
            "positions": positions[:, 1:].mT.unflatten(2, (_TRAINED_GRID, _TRAINED_GRID)),
        }
        for index in range(len(self.blocks)):
            ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
            own |= {f"{ours}.gain{n}": published[f"{theirs}.layer_scale{n}.lambda1"] for n in (1, 2)}
            for part in ("weight", "bias"):
                own |= {f"{ours}.{a}.{part}": published[f"{theirs}.{b}.{part}"] for a, b in _PUBLISHED_NAMES.items()}
                thirds = [published[f"{theirs}.attention.attention.{one}.{part}"] for one in ("query", "key", "value")]
                own[f"{ours}.qkv.{part}"] = torch.cat(thirds)
        self.load_state_dict(own)

    def forward(self, images: Tensor) -> Tensor:
        tokens = (self.patches(images) + self.positions).flatten(2).mT
        tokens = torch.cat([self.summary.expand(tokens.shape[0], -1, -1), tokens], 1)
        tapped = []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in self.taps:
                tapped.append(functional.layer_norm(tokens[:, 1:], (WIDTH,)))
        return torch.cat(tapped, 2).reshape(images.shape[0], self.grid, self.grid, -1).permute(0, 3, 1, 2)
