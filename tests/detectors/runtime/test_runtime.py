import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

import yaop
from tests.builders import make_dataset
from yaop.detectors.loading import load_detector
from yaop.detectors.runtime import compiled, compiling
from yaop.detectors.runtime.detector import select
from yaop.detectors.runtime.graph import reference_engine
from yaop.detectors.runtime.plain import PlainEngine
from yaop.errors import CheckError

SETTINGS = {"model.pretrained": "", "model.blocks": 3, "training.image_px": 64, "training.optimizer": "adamw"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    dataset = make_dataset(folder / "dataset", images=24, size=64)
    settings = SETTINGS | {"model.frozen_blocks": 3, "training.rate": 0.004}
    return yaop.train("scarp", dataset, folder / "model", epochs=20, settings=settings), dataset


@given(st.integers(0, 10_000))
def test_suppression_agrees_with_torchvision(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-5, 20, (30, 2))
    xyxy = np.column_stack([corners, corners + rng.uniform(5, 20, (30, 2))]).astype(np.float32)
    scores = rng.uniform(0.01, 1, (30, 2)).astype(np.float32)
    flat = torch.from_numpy(scores).flatten()
    kept = batched_nms(torch.from_numpy(xyxy).repeat_interleave(2, 0), flat, torch.arange(60) % 2, 0.5)
    assert select(xyxy, scores, 0.5)[1].tolist() == flat[kept].tolist()


def test_a_compiled_model_is_the_default_only_once_it_has_matched(trained, tmp_path, monkeypatch, cli):
    model, dataset = trained
    monkeypatch.setenv("YAOP_CACHE", str(tmp_path))
    plain = yaop.score(dataset, yaop.predict(model, dataset, device="cpu"), resamples=0)
    assert model.model.calibration
    assert plain.ap["0.5"] > 0.5

    with monkeypatch.context() as strict:
        strict.setattr(compiling, "MIN_AGREEMENT", 1.01)
        strict.setattr(compiled, "precisions", lambda: ["int8", "f32"])
        with pytest.raises(CheckError, match="keeps running in PyTorch") as refusal:
            yaop.compile_model(model, dataset)
    assert "int8" not in str(refusal.value), "a few labels cannot vouch for int8"
    assert isinstance(load_detector(model, device="cpu").inner.engine, PlainEngine)

    monkeypatch.setattr(compiling, "_MIN_INT8_LABELS", 0)
    (verdict,) = cli("compile", model.folder, dataset, "--json").json["networks"].values()
    assert [trial["passed"] for trial in verdict["trials"]][-1]
    assert sys.modules["openvino_telemetry"] is None
    code = "import sys, yaop; yaop.predict(*sys.argv[1:], device='cpu'); print('torch' in sys.modules)"
    arguments = [model.folder, dataset, tmp_path / "quick.json"]
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, timeout=120).strip() == "False"
    assert yaop.score(dataset, tmp_path / "quick.json", resamples=0).ap["0.5"] == pytest.approx(
        plain.ap["0.5"], abs=0.05
    )

    changed = shutil.copytree(model.folder, tmp_path / "changed")
    weights = bytearray((changed / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (changed / "model.safetensors").write_bytes(weights)
    assert isinstance(load_detector(changed, device="cpu").inner.engine, PlainEngine)


def test_the_onnx_file_gives_the_models_boxes(trained, tmp_path, cli):
    model, _ = trained
    assert cli("export-model", model.folder, "-o", tmp_path / "model.onnx").status == 0
    facts = {fact.key: json.loads(fact.value) for fact in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert facts == {"classes": ["landslide"], "min_score": model.model.min_score, "suppress_iou": 0.6}
    image = np.random.default_rng(0).integers(0, 255, (1, 64, 64, 3), np.uint8)
    exported = compiled.CompiledEngine(compiled.core().read_model(tmp_path / "model.onnx"), "f32", 0.6)
    for ours, theirs in zip(reference_engine(model.folder)(image), exported(image), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)
