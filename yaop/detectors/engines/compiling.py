"""The `compile` command, which finds the fastest precision in which a model still gives the same boxes."""

import io
import os
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from yaop import atomic
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.detectors.engines import openvino_engine
from yaop.detectors.engines.engine_choice import runs_on_cpu
from yaop.detectors.engines.network_detector import Engine, NetworkDetector
from yaop.detectors.engines.openvino_engine import CompiledEngine, CompileResult, Precision, Trial
from yaop.detectors.inference.detect_images import detect_images, pixel_files
from yaop.detectors.letterbox import letterbox
from yaop.detectors.model_folder import ModelInfo, own_networks, read_info, write_record
from yaop.detectors.model_location import locate_model
from yaop.detectors.quiet_libraries import only_errors_from
from yaop.detectors.validation import has_outlines, validation_truth
from yaop.errors import CheckError, InputError, counted, require_extra
from yaop.evaluation.judgement import Judgement
from yaop.formats.pictures import read_pixels
from yaop.geometry.box_math import iou
from yaop.progress import log
from yaop.records.boxes import Boxes, threshold_or_default
from yaop.records.truth import Truth

COMPILE_FROM_MINUTES = 5
"""A shorter training is not compiled, because compiling takes a minute or two and would noticeably lengthen it."""
MAX_AP_LOST = 0.003
"""A compiled model must lose less than this of AP@0.5, COCO AP and area IoU."""
MIN_AGREEMENT = 0.97
"""At least this fraction of the most confident boxes must have a twin in the other model's boxes."""
_MIN_INT8_LABELS = 100
"""int8 is tried only with this many labels. It often moves one box in twenty, which a smaller check could miss."""
_MAX_IMAGES = 300
"""The check uses at most this many validation images, to limit its time."""
_RANGE_IMAGES = 32
"""int8 quantisation measures the range of each layer's values on this many images."""
_AGREEING_IOU = 0.8
"""Two boxes are twins only if their IoU is at least this."""


@dataclass(frozen=True)
class Compiled:
    """The precisions that were tried for each network of a model, by the network's folder."""

    networks: dict[str, CompileResult]


def _has_twin(boxes: Boxes, index: int, others: Boxes) -> bool:
    """Return whether `others` holds nearly the same box, with a confidence within 0.1."""
    alike = others[(others.image_id == boxes.image_id[index]) & (others.category_id == boxes.category_id[index])]
    close = np.abs(alike.score - boxes.score[index]) < 0.1
    return bool((close & (iou(alike.xyxy, boxes.xyxy[index]) >= _AGREEING_IOU)).any())


def _trial(precision: Precision, val: Truth, plain: Boxes, quick: Boxes, min_score: float) -> Trial:
    """Compare the compiled model's boxes with the plain model's.

    On a few images, AP alone could pass by luck, so the most confident boxes must also agree.
    """
    before, after = Judgement(val, plain), Judgement(val, quick)
    count = int((~val.boxes.unmapped).sum())
    pairs = ((plain, quick), (quick, plain))
    same = [_has_twin(one, index, other) for one, other in pairs for index in np.argsort(-one.score)[:count]]
    lost = (before.ap["0.5"] - after.ap["0.5"], before.coco["ap"] - after.coco["ap"])
    area_lost = 0.0
    if has_outlines(plain) and has_outlines(val.boxes):
        old, new = (Judgement(val, boxes, "outlines").area_gains.figures(min_score) for boxes in (plain, quick))
        area_lost = old.iou - new.iou
    agreement = float(np.mean(same or [True]))
    passed = max(*lost, area_lost) < MAX_AP_LOST and agreement >= MIN_AGREEMENT
    return Trial(precision, round(lost[0], 4), round(lost[1], 4), round(agreement, 4), passed, round(area_lost, 4))


def _quantised(graph: Any, val: Truth, image_px: int) -> Any:
    with openvino_engine.without_telemetry(), only_errors_from("nncf"):
        import nncf

    paths = pixel_files(val.images, val.files, val.name)[:_RANGE_IMAGES]
    inputs = nncf.Dataset(paths, lambda path: letterbox([read_pixels(path)], image_px)[0])
    # Only convolutions and matrix products are quantised, because 8 bits are too coarse for decoding the boxes.
    kinds = {op.get_type_name() for op in graph.get_ops()}
    others = sorted(kinds & {"Multiply", "Subtract", "Divide", "Sigmoid", "Softmax", "Power", "ReduceSum"})
    # MVN is OpenVINO's layer normalisation, which only the transformers have.
    is_transformer = "MVN" in kinds
    # NNCF draws its progress on standard output, and has a real reporter if the user imported it before us.
    with redirect_stdout(io.StringIO()), only_errors_from("nncf"), mock.patch("nncf.telemetry.decorator.telemetry"):
        return nncf.quantize(
            graph,
            inputs,
            subset_size=len(paths),
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            ignored_scope=nncf.IgnoredScope(types=others, validate=False),
        )


def _compile(folder: Path, info: ModelInfo, val: Truth) -> CompileResult:
    from yaop.detectors.engines.onnx_graph import as_onnx
    from yaop.detectors.engines.torch_engine import reference_engine

    def boxes(engine: Engine) -> Boxes:
        return detect_images(NetworkDetector(info.name, info.classes, None, engine, info.outlining), val).boxes

    reference, trials = reference_engine(folder, info), []
    floats, plain = openvino_engine.core().read_model(as_onnx(reference).SerializeToString()), boxes(reference)
    place = openvino_engine.cached_at(folder) / openvino_engine.processor_name()
    for precision in openvino_engine.precisions():
        if precision == "int8" and (~val.boxes.crowd).sum() < _MIN_INT8_LABELS:
            continue
        graph = _quantised(floats.clone(), val, reference.image_px) if precision == "int8" else floats
        quick = boxes(CompiledEngine(graph, precision, reference.suppress_iou))
        trials.append(_trial(precision, val, plain, quick, threshold_or_default(info.min_score)))
        if trials[-1].passed:
            break
    # An earlier compiled model is removed even if nothing passed, because it has then just failed the check too.
    shutil.rmtree(place, ignore_errors=True)
    if not trials[-1].passed:
        last = trials[-1]
        tried = (
            f"it loses {max(last.ap50_lost, last.coco_ap_lost, last.area_iou_lost):g} of AP or area IoU, "
            f" and {last.agreement:.0%} of the boxes agree"
        )
        raise CheckError(
            f"compiling changes the boxes of {folder} too much on {val.name} ({tried}). "
            "You can still use the model: it will run in PyTorch, which is slower."
        )
    verdict = CompileResult(reference.suppress_iou, len(val.images), trials)
    with atomic.new_folder(place) as partial:
        from openvino import save_model

        save_model(graph, partial / openvino_engine.GRAPH_NAME, compress_to_fp16=False)
        write_record(partial / openvino_engine.VERDICT_NAME, verdict)
    return verdict


def _sample(val: Truth) -> Truth:
    """Return at most `_MAX_IMAGES` images, alternating between those with labels and those without."""
    labelled = val.images.has("id", val.boxes.image_id[~val.boxes.crowd])
    turn = np.where(labelled, np.cumsum(labelled), np.cumsum(~labelled))
    return val.where(np.argsort(np.argsort(turn, kind="stable")) < _MAX_IMAGES)


def compile_on(folder: Path, val: Truth) -> Compiled:
    """Compile every network in a model folder. One that does not match is reported after the others are done."""
    val, networks, failures = _sample(val), {}, []
    for network in own_networks(folder):
        log.info(f"Compiling {network}, and checking it on {counted(len(val.images), 'validation image')}.")
        try:
            networks[str(network)] = _compile(network, read_info(network), val)
        except CheckError as error:
            failures.append(str(error))
    if failures:
        raise CheckError("\n".join(failures))
    if not networks:
        raise InputError(f"{folder} contains no network that yaop trained, so it needs no compiling. Use it as it is.")
    return Compiled(networks)


def compile_if_worthwhile(info: ModelInfo, folder: Path, val: Truth, device: str) -> None:
    """Compile a model after a long training on a CPU. If it fails the check, warn and leave it uncompiled."""
    if info.effort.minutes >= COMPILE_FROM_MINUTES and runs_on_cpu(device):
        try:
            compile_on(folder, val)
        except CheckError as error:
            log.warning(str(error))


def compile_model(model: str | os.PathLike[str], dataset: DatasetRef) -> Compiled:
    """Compile a model for this processor, in the quickest precision that matches it on the dataset's val split.

    The split is taken as in the model's training, with the same kinds of view and the same rule for unverified sites.
    The result is cached, and from then on `predict` and `survey` use it wherever they would run on this CPU.
    """
    require_extra("models")
    folder = locate_model(model).path
    info, opened = read_info(folder), open_dataset(dataset)
    if (val := validation_truth(opened, info.job.views, info.unverified)) is None:
        views = f" in {' or '.join(info.job.views)} views" if info.job.views else ""
        raise InputError(
            f"{opened} has no validation labels{views} to check a compiled model on. "
            f"Name a dataset that has some, such as the one that {folder} was trained on."
        )
    return compile_on(folder, val)
