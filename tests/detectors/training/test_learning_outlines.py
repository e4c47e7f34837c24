import json

import cv2
import numpy as np
import pytest
import shapely
import torch

import yaop
from tests.builders import make_dataset
from tests.detectors.tiny import SCARP, make_outlined
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.engines.network_detector import NetworkDetector
from yaop.detectors.engines.openvino_engine import CompiledEngine, core
from yaop.detectors.loading import load_detector
from yaop.detectors.networks.area_loss import area_losses
from yaop.detectors.networks.network import NO_OUTLINE, Targets
from yaop.detectors.recipe import Augmentation
from yaop.detectors.training.augmentation import Augmenter
from yaop.detectors.training.samples import Samples
from yaop.formats.pictures import read_pixels

QUICK = SCARP | {"training.optimizer": "adamw", "training.rate": 0.004}


@pytest.fixture(scope="module")
def triangles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triangles") / "dataset"
    return make_outlined(
        folder, images=30, empty=6, boxes_only=6, split=lambda n: ("train", "val", "train", "test")[n % 4]
    )


@pytest.fixture(scope="module")
def outliner(triangles):
    return yaop.train("scarp", triangles, triangles.with_name("model"), epochs=25, settings=QUICK)


@pytest.mark.parametrize("flips", [1, 8])
def test_it_outlines_new_images_better_than_any_box_could(outliner, triangles, flips):
    found = yaop.predict(outliner, triangles, split="test", flips=flips)
    assert found.boxes.has_outline.all()
    # A perfect box around a triangle has an IoU of 0.5.
    assert yaop.score(triangles, found, split="test", shapes="outlines", resamples=0).area.iou > 0.75


def test_the_stored_figures_are_those_of_the_saved_model(outliner, triangles):
    found = yaop.predict(outliner, triangles, split="val")
    scored = yaop.score(triangles, found, split="val", shapes="outlines", resamples=0)
    assert scored.area.iou == pytest.approx(outliner.model.validation["area_iou"], abs=0.01)


def test_the_onnx_file_gives_the_same_outlines(outliner, triangles, tmp_path):
    import onnx

    exported = onnx.load(yaop.export_model(outliner, tmp_path / "model.onnx"))
    assert [each.name for each in exported.graph.output] == ["boxes", "scores", "areas"]
    facts = {each.key: json.loads(each.value) for each in exported.metadata_props}
    assert facts["outlining"]["level"] == outliner.model.outlining.level
    engine = CompiledEngine(core().read_model(tmp_path / "model.onnx"), "f32", facts["suppress_iou"])
    dataset = yaop.open_dataset(triangles)
    images = [read_pixels(dataset.pixels_path(dataset.images.rows[3]))]
    compiled = NetworkDetector("", ("landslide",), None, engine, outliner.model.outlining).detect(images)
    plain = load_detector(outliner, device="cpu-plain").detect(images)
    one, other = (boxes.shapes[boxes.score.argmax()] for boxes in (compiled, plain))
    assert shapely.intersection(one, other).area > 0.97 * shapely.union(one, other).area


def test_fine_tuning_drops_and_adds_the_outlines_as_the_labels_have_them(outliner, triangles, tmp_path):
    boxes = make_dataset(tmp_path / "boxes", size=64)
    plain = yaop.train("scarp", boxes, tmp_path / "plain", epochs=1, settings=QUICK, start=outliner)
    assert not yaop.predict(plain, boxes).boxes.has_outline.any()
    again = yaop.train("scarp", triangles, tmp_path / "again", epochs=1, settings=QUICK, start=plain)
    assert yaop.predict(again, triangles).boxes.has_outline.all()


@pytest.mark.parametrize("seed", range(10))
def test_outlines_stay_on_their_landslides_through_any_augmentation(triangles, seed):
    samples = Samples(truth_of(yaop.open_dataset(triangles)), 96, outlines=True)
    settings = Augmentation(mosaic=0.7, scale=0.4, translate=0.2, rotate_deg=30, flip=0.5, turn=1)
    sample = Augmenter(samples, settings).draw(seed + 3, np.random.default_rng(seed), others=np.arange(len(samples)))
    bright, known = sample.pixels[..., 0] > 150, sample.areas != NO_OUTLINE
    assert bright.any()
    # They may differ along an edge, by the width of a pixel.
    differing = ((bright != (sample.areas == 1)) & known).astype(np.uint8)
    assert not cv2.erode(differing, np.ones((3, 3), np.uint8)).any()


def test_a_box_with_no_outline_is_not_learnt_as_a_filled_rectangle():
    areas = torch.zeros(1, 64, 64, dtype=torch.uint8)
    areas[:, 16:48, 16:48] = NO_OUTLINE
    targets = Targets(
        torch.tensor([[[16.0, 16, 48, 48]]]), torch.zeros(1, 1).long(), torch.zeros(1, 64, 64).bool(), areas
    )

    def loss(inside):
        logits = torch.full((1, 1, 16, 16), -12.0)
        logits[..., 4:12, 4:12] = 24 * inside - 12
        return float(sum(area_losses(logits, targets).values()))

    assert loss(torch.eye(8)) == pytest.approx(loss(torch.ones(8, 8)), abs=1e-4)
    assert loss(torch.eye(8)) < 0.01 < 1 < loss(torch.zeros(8, 8))


@pytest.mark.parametrize("seed", range(5))
def test_a_box_stays_tight_around_its_landslide_at_any_angle(triangles, seed):
    samples = Samples(truth_of(yaop.open_dataset(triangles)), 96, outlines=True)
    augmenter, rng = Augmenter(samples, Augmentation(spin=1)), np.random.default_rng(seed)
    sample = augmenter.draw(10 + seed, rng)
    rows, columns = np.nonzero(sample.areas)
    assert not np.array_equal(sample.pixels, samples[10 + seed].pixels)
    assert np.abs(sample.boxes.xyxy[0] - [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).max() < 4
    # The first labels have no outline, so they could not be made tight again.
    assert np.array_equal(augmenter.draw(seed, rng).pixels, samples[seed].pixels)
