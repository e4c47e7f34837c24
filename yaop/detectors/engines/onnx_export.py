"""The `export-model` command, which writes a trained network as an ONNX file for other programs."""

import json
import os
from pathlib import Path

import msgspec

from yaop import atomic
from yaop.detectors.model_folder import read_info
from yaop.detectors.model_location import locate_model
from yaop.detectors.recipe import NetworkSettings
from yaop.errors import InputError, require_extra


def _is_exported(path: Path) -> bool:
    """Return whether yaop wrote the file. ONNX stores metadata keys as plain text, and only yaop uses this key."""
    return b"suppress_iou" in path.read_bytes()


def export_model(model: str | os.PathLike[str], output: str | os.PathLike[str]) -> Path:
    """Write a trained network as an ONNX file, whose metadata has its classes, thresholds and colourings."""
    require_extra("models")
    import onnx

    from yaop.detectors.engines.onnx_graph import as_onnx
    from yaop.detectors.engines.torch_engine import reference_engine

    if Path(output).suffix.lower() != ".onnx":
        raise InputError(f"{output} does not end in .onnx. Give the output a name such as model.onnx.")
    atomic.require_replaceable(Path(output), "a model that yaop exported", _is_exported)
    folder = locate_model(model).path
    if not isinstance((info := read_info(folder)).job.recipe.model, NetworkSettings):
        members = f" Export one of its members, which are in {folder / 'members'}." if info.members else ""
        raise InputError(f"{folder} is {info.name}, and only a single network can be exported.{members}")
    engine = reference_engine(folder, info)
    graph = as_onnx(engine)
    facts = {key: getattr(info, key) for key in ("classes", "min_score", "colourings", "outlining")}
    facts["suppress_iou"] = engine.suppress_iou
    onnx.helper.set_model_props(graph, {key: json.dumps(msgspec.to_builtins(value)) for key, value in facts.items()})
    atomic.write_bytes(Path(output), graph.SerializeToString())
    return Path(output)
