"""Loading a detector from whatever a user gives as MODEL."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from yaop.detectors.engines.network_detector import NetworkDetector
from yaop.detectors.fixed_box import FixedBox
from yaop.detectors.foreign.function import DetectFunction, FunctionDetector, load_function
from yaop.detectors.fused import FusedDetector
from yaop.detectors.inference.flips import Flipped
from yaop.detectors.inference.tiling import MIN_TILE_PX, Tiled
from yaop.detectors.model_folder import ModelInfo, is_own_member
from yaop.detectors.model_location import KINDS_OF_MODEL, ModelLocation, locate_model
from yaop.detectors.protocol import Detector, Wrapper
from yaop.detectors.recipe import FixedBoxSettings, FusionSettings
from yaop.detectors.training_record import TrainingRecord, read_seen, training_record_of
from yaop.errors import InputError, require_extra
from yaop.evaluation.fuse_predictions import DEFAULT_IOU

ModelRef = str | os.PathLike[str] | Detector | DetectFunction
"""A model folder, a name on the Hub, Ultralytics weights, `file.py:function`, or the detector or function itself."""


def load_members(folder: Path, names: Iterable[str], device: str) -> list[Detector]:
    """Load the members of the fusion in this folder."""
    return [_load(locate_model(folder / name if is_own_member(name) else name), device) for name in names]


def _load_trained(folder: Path, info: ModelInfo, device: str) -> Detector:
    settings = info.job.recipe.model
    if isinstance(settings, FixedBoxSettings):
        return FixedBox(info)
    if isinstance(settings, FusionSettings):
        members = load_members(folder, info.members, device)
        return FusedDetector(info.name, info.classes, info.min_score, members, settings, info.fusion_iou or DEFAULT_IOU)
    require_extra("models")
    from yaop.detectors.engines.engine_choice import choose_engine

    return NetworkDetector(info.name, info.classes, info.min_score, choose_engine(folder, info, device), info.outlining)


def _load(model: ModelLocation, device: str) -> Detector:
    path = model.path
    if model.function:
        return load_function(path, model.function)
    if model.info:
        return _load_trained(path, model.info, device)
    is_weights = path.is_file() and path.suffix.lower() in (".pt", ".onnx", ".torchscript")
    if not (is_weights or (path / "config.json").is_file()):
        raise InputError(f"{model} is not a model. {KINDS_OF_MODEL}")
    require_extra("models")
    from yaop.detectors.networks.device import pick_device

    if is_weights:
        from yaop.detectors.foreign.ultralytics_weights import UltralyticsDetector

        return UltralyticsDetector(path, pick_device(device))
    from yaop.detectors.foreign.transformers_model import TransformersDetector

    return TransformersDetector(path, Path(model).name, pick_device(device))


def load_detector(
    model: ModelRef, *, device: str = "auto", tile_px: int | None = None, flips: int = 1, alternatives: bool = True
) -> Detector:
    """Load a detector from a model folder, a name on the Hub, Ultralytics weights or a function.

    Images larger than `tile_px` are cut into tiles, and 0 turns tiling off. By default, a network that yaop trained
    tiles the images that are over twice as large as any training image, into tiles of the training images' median size.
    With 2, 4 or 8 `flips`, the detector also runs on mirrored and turned copies, and the boxes are fused. Without
    `alternatives`, a network that draws outlines leaves out the weaker ones that overlap others.
    """
    info, record = None, training_record_of(model)
    if isinstance(model, Detector):
        detector = model
    elif callable(model):
        detector = FunctionDetector(getattr(model, "__name__", "function"), model)
    else:
        location = locate_model(model)
        detector = _load(location, device)
        if isinstance(detector, NetworkDetector):
            detector = replace(detector, alternatives=alternatives)
        if info := location.info:
            record = TrainingRecord(read_seen(location.path), info.colourings)
    if flips != 1:
        detector = Flipped(detector, flips)
    if tile_px is None and info and info.sides_px:
        detector = Tiled(detector, max(info.sides_px[0], MIN_TILE_PX), 2 * info.sides_px[1])
    elif tile_px:
        detector = Tiled(detector, tile_px, tile_px)
    if isinstance(detector, Wrapper):
        return replace(detector, training_record=record)
    return Wrapper(detector, training_record=record) if info else detector
