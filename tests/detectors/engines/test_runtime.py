import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

import yaop
from tests.builders import make_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.engines import compiling, onnx_export, openvino_engine
from yaop.detectors.engines.network_detector import select
from yaop.detectors.engines.torch_engine import PlainEngine, reference_engine
from yaop.detectors.loading import load_detector
from yaop.errors import CheckError, InputError
from yaop.records.rows import View, Visit

SETTINGS = {"model.pretrained": "", "model.blocks": 3, "training.image_px": 64, "training.optimizer": "adamw"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    dataset = make_dataset(folder / "dataset", images=24, size=64)
    settings = SETTINGS | {"model.frozen_blocks": 3, "training.rate": 0.004}
    # So short a training learns the boxes well only if their colour stays the same.
    settings |= {"augmentation.hsv": 0, "augmentation.brightness": 0}
    return yaop.train("scarp", dataset, folder / "model", epochs=20, settings=settings), dataset


def engine_of(model):
    return load_detector(model, device="cpu").inner.engine


@given(st.integers(0, 10_000))
def test_suppression_agrees_with_torchvision(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-5, 20, (30, 2))
    xyxy = np.column_stack([corners, corners + rng.uniform(5, 20, (30, 2))]).astype(np.float32)
    scores = rng.uniform(0.01, 1, (30, 2)).astype(np.float32)
    flat = torch.from_numpy(scores).flatten()
    kept = batched_nms(torch.from_numpy(xyxy).repeat_interleave(2, 0), flat, torch.arange(60) % 2, 0.5)
    assert select(xyxy, scores, 0.5)[1].tolist() == flat[kept].tolist()


def test_the_limits_on_boxes_drop_faint_ones_only():
    corners = 10.0 * np.stack(np.divmod(np.arange(2400), 50), 1)
    xyxy = np.column_stack([corners, corners + 8]).astype(np.float32)
    confident, faint = np.full((2000, 1), 0.9, np.float32), np.full((400, 1), 0.05, np.float32)
    assert len(select(xyxy, np.concatenate([faint, confident]), 0.5)[0]) == 2000
    assert len(select(xyxy[:410], np.concatenate([faint, confident[:10]]), 0.5)[0]) == 300


def test_a_compiled_model_is_the_default_only_once_it_has_matched(trained, tmp_path, monkeypatch, cli):
    model, dataset = trained
    monkeypatch.setenv("YAOP_CACHE", str(tmp_path))
    plain = yaop.score(dataset, yaop.predict(model, dataset, device="cpu"), resamples=0)
    assert model.model.calibration
    assert plain.ap["0.5"] > 0.5

    assert isinstance(engine_of(model), PlainEngine)

    with monkeypatch.context() as lenient:
        lenient.setattr(compiling, "_MIN_INT8_LABELS", 0)
        (verdict,) = cli("compile", model.folder, dataset, "--json").json["networks"].values()
    assert [trial["passed"] for trial in verdict["trials"]][-1]
    assert "openvino_telemetry" not in sys.modules, "it must be neither imported nor left blocked"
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
    assert isinstance(engine_of(changed), PlainEngine)

    (stored_weights,) = tmp_path.rglob("model.bin")
    stored_weights.unlink()
    with pytest.raises(InputError, match="Run `yaop compile` again"):
        engine_of(model)

    monkeypatch.setattr(compiling, "MIN_AGREEMENT", 1.01)
    with pytest.raises(CheckError, match="will run in PyTorch") as refusal:
        yaop.compile_model(model, dataset)
    assert "int8" not in str(refusal.value), "a few labels cannot vouch for int8"
    assert isinstance(engine_of(model), PlainEngine), "the form that passed earlier must not stay in use"


@pytest.mark.parametrize(("rule", "unverified", "labels"), [("verified-only", "truth", 2), (None, "ignore", 1)])
def test_compile_counts_unverified_sites_as_the_training_did(tmp_path, monkeypatch, rule, unverified, labels):
    dataset = make_dataset(tmp_path / "dataset", size=64, sites=True)
    confirmed = [Visit(id="", site_id=f"site-00{n}", status="confirmed", date="2026-05-01") for n in (0, 2)]
    yaop.record_visits(dataset, confirmed)
    if rule:
        yaop.truth_rule(dataset, rule)
    model = yaop.train("fixed-box", dataset, tmp_path / "model", unverified=unverified)
    monkeypatch.setattr(compiling, "compile_on", lambda folder, val: val)
    assert (~yaop.compile_model(model, dataset).boxes.crowd).sum() == labels


def test_compile_takes_the_trainings_views_and_says_so_if_a_dataset_lacks_them(dataset, tmp_path):
    camera = {
        "lon": 0,
        "lat": 0,
        "heading": 0,
        "tilt": 0,
        "range_m": 300,
        "fov_deg": 60,
        "width_px": 96,
        "height_px": 96,
    }
    posed = make_dataset(tmp_path / "posed", view=View(view_id="v", kind="optimal", target="t", **camera))
    model = yaop.train("fixed-box", posed, tmp_path / "model", views="optimal")
    with pytest.raises(InputError, match="no validation labels in optimal views"):
        yaop.compile_model(model, dataset)


def test_the_images_that_a_compiled_model_is_checked_on_include_labelled_ones(tmp_path, monkeypatch):
    with yaop.edit_dataset(make_dataset(tmp_path / "dataset")) as dataset:
        last = dataset.images.column("id")[-2:].tolist()
        dataset.labels = dataset.labels.where(dataset.labels.has("image_id", last))
    monkeypatch.setattr(compiling, "_MAX_IMAGES", 6)
    sample = compiling._sample(truth_of(yaop.open_dataset(tmp_path / "dataset")))
    assert (len(sample.images), len(sample.labels)) == (6, 2)


def test_an_export_does_not_replace_another_tools_model(model, tmp_path, cli):
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "theirs", [], [])), tmp_path / "best.onnx")
    before = (tmp_path / "best.onnx").read_bytes()
    outcome = cli("export-model", model, "-o", tmp_path / "best.onnx")
    assert (outcome.status, "will not replace it" in outcome.err) == (2, True)
    assert (tmp_path / "best.onnx").read_bytes() == before


def test_the_onnx_file_gives_the_models_boxes(trained, tmp_path, cli):
    model, _ = trained
    assert cli("export-model", model.folder, "-o", tmp_path / "model.onnx").status == 0
    facts = {fact.key: json.loads(fact.value) for fact in onnx.load(tmp_path / "model.onnx").metadata_props}
    expected = {"classes": ["landslide"], "min_score": model.model.min_score, "suppress_iou": 0.6, "colourings": [None]}
    assert facts == expected | {"outlining": None}
    for package in (yaop, torch):
        assert str(Path(package.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()
    assert onnx_export._is_exported(tmp_path / "model.onnx")
    image = np.random.default_rng(0).integers(0, 255, (1, 64, 64, 3), np.uint8)
    exported = openvino_engine.CompiledEngine(openvino_engine.core().read_model(tmp_path / "model.onnx"), "f32", 0.6)
    for ours, theirs in zip(reference_engine(model.folder, model.model)(image), exported(image), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)
