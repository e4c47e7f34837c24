"""`compile`: find the quickest form of a model that still matches it on validation images."""

import io
import logging
import os
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yaop import atomic
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.dataset.truth import truth_of
from yaop.detectors.folder import ModelInfo, read_info, write_record
from yaop.detectors.letterbox import letterbox
from yaop.detectors.loading import model_folder, own_networks
from yaop.detectors.running import detect_truth, pixel_files
from yaop.detectors.runtime import compiled
from yaop.detectors.runtime.compiled import CompiledEngine, Precision, Trial, Verdict
from yaop.detectors.runtime.detector import Engine, NetworkDetector
from yaop.errors import CheckError, InputError, require_extra
from yaop.evaluation.inputs import only_images
from yaop.evaluation.judging import Judgement
from yaop.formats.pictures import read_pixels
from yaop.geometry.boxes import iou
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.truth import Truth

MAX_AP_LOST = 0.003
MIN_AGREEMENT = 0.97
_MIN_INT8_LABELS = 100
"""int8 often moves one box in twenty, which fewer labels could miss."""
_MAX_IMAGES = 300
_RANGE_IMAGES = 32
_AGREEING_IOU = 0.8


@dataclass(frozen=True)
class Compiled:
    """What was tried for each network of a model."""

    networks: dict[str, Verdict]


def _refound(boxes: Boxes, others: Boxes) -> list[bool]:
    def found(index: int) -> bool:
        alike = others[(others.image_id == boxes.image_id[index]) & (others.category_id == boxes.category_id[index])]
        close = np.abs(alike.score - boxes.score[index]) < 0.1
        return bool((close & (iou(alike.xyxy, boxes.xyxy[index]) >= _AGREEING_IOU)).any())

    return [found(index) for index in range(len(boxes))]


def _trial(precision: Precision, val: Truth, plain: Boxes, quick: Boxes) -> Trial:
    """On a few images AP alone could pass by luck, so the two must also give the same boxes."""
    before, after = Judgement(val, plain), Judgement(val, quick)
    count = len(val.labels)
    same = [
        found
        for one, other in ((plain, quick), (quick, plain))
        for found in _refound(one[np.argsort(-one.score)[:count]], other)
    ]
    lost = (before.ap["0.5"] - after.ap["0.5"], before.coco["ap"] - after.coco["ap"])
    agreement = float(np.mean(same or [True]))
    passed = max(lost) < MAX_AP_LOST and agreement >= MIN_AGREEMENT
    return Trial(precision, round(lost[0], 4), round(lost[1], 4), round(agreement, 4), passed)


def _quantised(graph: Any, val: Truth, image_px: int) -> Any:
    import nncf

    nncf.set_log_level(logging.ERROR)
    paths = pixel_files(val.images, val.files, val.name)[:_RANGE_IMAGES]
    inputs = nncf.Dataset(paths, lambda path: letterbox([read_pixels(path)], image_px)[0])
    # Only products with weights are quantised: boxes are decoded by sums that 8 bits would ruin.
    kinds = {op.get_type_name() for op in graph.get_ops()}
    others = sorted(kinds & {"Multiply", "Subtract", "Divide", "Sigmoid", "Softmax", "Power", "ReduceSum"})
    attends = "MVN" in kinds
    # It draws its progress on standard output, which is for results.
    with redirect_stdout(io.StringIO()):
        return nncf.quantize(
            graph,
            inputs,
            subset_size=len(paths),
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if attends else None,
            ignored_scope=nncf.IgnoredScope(types=others, validate=False),
        )


def _compile(folder: Path, info: ModelInfo, val: Truth) -> Verdict:
    from yaop.detectors.runtime.graph import as_onnx, reference_engine

    def boxes(engine: Engine) -> Boxes:
        return detect_truth(NetworkDetector(info.name, info.classes, None, engine), val).boxes

    reference, ov = reference_engine(folder), compiled.openvino()
    floats, plain, trials = compiled.core().read_model(as_onnx(reference).SerializeToString()), boxes(reference), []
    for precision in compiled.precisions():
        if precision == "int8" and len(val.labels) < _MIN_INT8_LABELS:
            continue
        graph = _quantised(floats.clone(), val, reference.image_px) if precision == "int8" else floats
        trials.append(_trial(precision, val, plain, boxes(CompiledEngine(graph, precision, reference.suppress_iou))))
        if trials[-1].passed:
            verdict, place = Verdict(reference.suppress_iou, len(val.images), trials), compiled.cached_at(folder)
            shutil.rmtree(place := place / compiled.processor_name(), ignore_errors=True)
            with atomic.new_folder(place) as partial:
                ov.save_model(graph, partial / compiled.GRAPH_NAME, compress_to_fp16=False)
                write_record(partial / compiled.VERDICT_NAME, verdict)
            return verdict
    raise CheckError(f"no compiled form of {folder} matches it on {val.name}: {trials}. It keeps running in PyTorch.")


def compile_on(folder: Path, val: Truth) -> Compiled:
    """Compile every network in a model folder."""
    val = only_images(val, np.arange(len(val.images)) < _MAX_IMAGES)
    networks = {}
    for network in own_networks(folder):
        log.info(f"Compiling {network}, and checking it on {len(val.images)} validation images.")
        networks[str(network)] = _compile(network, read_info(network), val)
    if not networks:
        raise InputError(f"{folder} has no network of its own to compile.")
    return Compiled(networks)


def compile_model(model: str | os.PathLike[str], dataset: DatasetRef) -> Compiled:
    """Compile a model for this processor, in the quickest precision that matches it on the dataset's val split.

    The result is cached, and from then on `predict` and `survey` use it wherever they would run on this CPU.
    """
    require_extra("models")
    folder = model_folder(model) or Path(model)
    val = truth_of(open_dataset(dataset), split="val", views=read_info(folder).job.views)
    if val.boxes.crowd.all():
        raise InputError(f"{val.name} has no validation labels to check a compiled model on.")
    return compile_on(folder, val)
