"""Running a network that OpenVINO compiled, and finding it in the cache of checked models."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from yaop.arrays import Floats32, Pixels
from yaop.cache import cache_folder
from yaop.detectors.model_folder import INFO_NAME, WEIGHTS_NAME
from yaop.errors import InputError
from yaop.formats.text import read_json
from yaop.kernels import THREADS

Precision = Literal["int8", "bf16", "f32"]

GRAPH_NAME = "model.xml"
VERDICT_NAME = "verdict.json"
_TELEMETRY_PACKAGE = "openvino_telemetry"


class Trial(Struct, frozen=True):
    """How one precision did on validation images, against the plain model in float32."""

    precision: Precision
    ap50_lost: float
    coco_ap_lost: float
    agreement: float
    """The fraction of the two models' most confident boxes that the other model also finds."""
    passed: bool
    area_iou_lost: float = 0.0


class CompileResult(Struct, frozen=True):
    """The result of compiling one network. `trials` runs from the fastest precision to the one that passed."""

    suppress_iou: float | None
    images: int
    trials: list[Trial]


@contextmanager
def without_telemetry() -> Iterator[None]:
    """Hide the package through which OpenVINO and NNCF report to Intel. If imported in the block, they use a stub."""
    loaded = sys.modules.get(_TELEMETRY_PACKAGE)
    sys.modules[_TELEMETRY_PACKAGE] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        sys.modules.pop(_TELEMETRY_PACKAGE, None)
        sys.modules.update({_TELEMETRY_PACKAGE: loaded} if loaded else {})


@cache
def core() -> Any:
    """Return the shared OpenVINO `Core`, which reads and compiles models. Call this before importing OpenVINO."""
    with without_telemetry():
        import openvino
    return openvino.Core()


def precisions() -> list[Precision]:
    """Return the precisions that this processor runs natively, fastest first."""
    native = core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    every: tuple[Precision, ...] = ("int8", "bf16", "f32")
    return [precision for precision in every if precision == "f32" or precision.upper() in native]


def cached_at(folder: Path) -> Path:
    """Return the cache folder for this model and this version of OpenVINO. It has a subfolder for each processor."""
    digest = hashlib.sha256((folder / INFO_NAME).read_bytes() + (folder / WEIGHTS_NAME).read_bytes())
    return cache_folder("compiled") / f"{digest.hexdigest()[:32]}-{version('openvino')}"


class CompiledEngine:
    """An engine that gives each core a whole image, which is faster than dividing each image between the cores."""

    one_by_one = True

    def __init__(self, graph: Any, precision: Precision, suppress_iou: float | None) -> None:
        self.image_px: int = graph.input().shape[1]
        self.suppress_iou = suppress_iou
        self.device = f"{THREADS} threads of {core().get_property('CPU', 'FULL_DEVICE_NAME')}, OpenVINO {precision}"
        # In an int8 graph, the hint is for the layers that were not quantised.
        floats = "bf16" if precision != "f32" and "bf16" in precisions() else "f32"
        settings = {"INFERENCE_PRECISION_HINT": floats, "NUM_STREAMS": THREADS, "INFERENCE_NUM_THREADS": THREADS}
        self._model = core().compile_model(graph, "CPU", settings | {"ENABLE_CPU_PINNING": False})
        # OpenVINO loads its NumPy support in the first call, and deadlocks if two threads make that call at once.
        self(np.zeros((1, self.image_px, self.image_px, 3), np.uint8))

    def __call__(self, batch: Pixels) -> tuple[Floats32, ...]:
        # A request serves one thread at a time, so each call makes its own.
        outputs = self._model.create_infer_request().infer([batch], share_inputs=True)
        return tuple(outputs.values())


def processor_name() -> str:
    """Return the name of this processor's subfolder in a model's cache folder."""
    name = f"{core().get_property('CPU', 'FULL_DEVICE_NAME')} {precisions()}"
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def verified_engine(folder: Path) -> CompiledEngine | None:
    """Load the compiled model if one has passed its check on this processor. Otherwise return None."""
    if not (kept := cached_at(folder)).exists() or not ((kept := kept / processor_name()) / VERDICT_NAME).exists():
        return None
    verdict = read_json(kept / VERDICT_NAME, CompileResult)
    try:
        graph = core().read_model(kept / GRAPH_NAME)
    except RuntimeError:
        raise InputError(
            f"the compiled form of {folder} is damaged. Run `yaop compile` again, or delete {kept} to run without it."
        ) from None
    return CompiledEngine(graph, verdict.trials[-1].precision, verdict.suppress_iou)
