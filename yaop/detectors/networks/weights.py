"""Writing a network's weights to a model folder, and loading them for prediction or for fine-tuning."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from yaop import atomic
from yaop.arrays import Floats
from yaop.detectors.model_folder import WEIGHTS_NAME, ModelInfo, read_info
from yaop.detectors.networks.from_recipe import build_network
from yaop.detectors.networks.network import Network
from yaop.detectors.recipe import Recipe
from yaop.errors import InputError
from yaop.progress import log


def write_weights(folder: Path, state: Mapping[str, Tensor]) -> None:
    """Write a state dict into a model folder."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    atomic.write_bytes(folder / WEIGHTS_NAME, safetensors.torch.save(tensors))


def read_weights(folder: Path) -> dict[str, Tensor]:
    """Read a model folder's state dict."""
    try:
        return safetensors.torch.load((folder / WEIGHTS_NAME).read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{folder / WEIGHTS_NAME} is damaged: {error}. Restore it from a copy, or train again."
        ) from None


def load_network(folder: Path, info: ModelInfo) -> Network:
    """Load the trained network on the CPU, in evaluation mode. Nothing is downloaded."""
    # Building a network draws random weights, which would advance the caller's random stream.
    with torch.random.fork_rng([]):
        network = build_network(info.recipe, len(info.classes))
    try:
        network.load_state_dict(read_weights(folder))
    except RuntimeError:
        raise InputError(
            f"the weights in {folder} do not fit its model.json. Copy the whole model folder again."
        ) from None
    return network.eval()


def first_network(recipe: Recipe, classes: tuple[str, ...], box_sizes_px: Floats, start: Path | None) -> Network:
    """Build and initialise a new network, or load the weights of the model folder `start` to fine-tune them."""
    network = build_network(recipe, len(classes))
    if start is None:
        network.initialise(box_sizes_px)
        return network
    source, weights, own = read_info(start), read_weights(start), network.state_dict()
    if source.classes != classes:
        log.info(f"{start} has other classes ({', '.join(source.classes)}), so its last layer is trained anew.")
        weights |= {name: value for name, value in own.items() if name.startswith(("classifier", "areas.last"))}
    # A model that gave only boxes gains new layers for outlines, and loses them if the new labels have no outlines.
    weights = {name: value for name, value in weights.items() if name in own or not name.startswith("areas.")}
    weights = {name: value for name, value in own.items() if name.startswith("areas.")} | weights
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"{start} is not the network that this recipe builds. Train with its own recipe, "
            f"{source.job.recipe.name} under --preset {source.job.recipe.preset}: {source.job.recipe.model}."
        ) from None
    return network
