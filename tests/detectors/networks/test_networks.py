import numpy as np
import pytest
import torch

import yaop
from tests.builders import make_dataset
from tests.detectors.tiny import DETR, SCARP, UNCHANGED, YOLO
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.networks.device import Device
from yaop.detectors.networks.from_recipe import build_network
from yaop.detectors.networks.network import IGNORED, NO_OUTLINE, PADDING, Targets
from yaop.detectors.recipe_files import load_recipe, merged
from yaop.evaluation.judgement import Judgement

TINY = {"yolov5": YOLO, "cdcs-yolo": YOLO, "detr": DETR}


def network_of(name, settings=None, classes=1):
    torch.manual_seed(0)
    network = build_network(load_recipe(name, "paper", settings), classes)
    network.initialise(np.full((1, 2), 20.0))
    return network


def targets_of(xyxy, category, unmapped=None):
    """The same one box in each of two images of 64 px."""
    unmapped = torch.zeros(64, 64, dtype=torch.bool) if unmapped is None else unmapped
    areas = torch.full((2, *unmapped.shape), NO_OUTLINE if category == IGNORED else 0, dtype=torch.uint8)
    return Targets(torch.tensor([[xyxy]] * 2), torch.full((2, 1), category), unmapped.expand(2, -1, -1), areas)


def parameters(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize(
    ("name", "published"), [("yolov5n", 1_872_157), ("yolov5s", 7_235_389), ("yolov5m", 21_190_557)]
)
def test_yolov5_has_the_originals_parameters_on_cocos_classes(name, published):
    assert parameters(network_of(name, classes=80)) == published


def test_cdcs_yolo_is_smaller_than_yolov5s():
    assert parameters(network_of("cdcs-yolo")) < 0.92 * parameters(network_of("yolov5s"))


@pytest.mark.parametrize("name", TINY)
def test_each_network_overfits_a_handful_of_soil_and_rock_images(name, tmp_path, float32):
    dataset = make_dataset(tmp_path / "dataset", images=4, size=64, classes=("soil", "rock"), split=None)
    # With fewer steps, some seeds leave DETR or CDCS-YOLO wrong on one of the four images.
    epochs = {"yolov5": 50, "cdcs-yolo": 75, "detr": 200}[name]
    training = {"rate": 0.0007} if name == "detr" else {"rate": 0.01, "image_px": 128}
    settings = merged(merged(UNCHANGED, TINY[name]), {"training": training})
    trained = yaop.train(name, dataset, tmp_path / "model", preset="quick", epochs=epochs, settings=settings)
    judged = Judgement(truth_of(yaop.open_dataset(dataset)), yaop.predict(trained, dataset).boxes)
    assert judged.ap["0.5"] > 0.8


@pytest.mark.parametrize(("name", "settings"), [*TINY.items(), ("scarp", SCARP), ("scarp-fast", SCARP)])
def test_each_network_has_the_same_loss_in_bfloat16_as_in_float32(name, settings):
    network, images, losses = network_of(name, settings).eval(), torch.rand(2, 3, 64, 64), []
    for dtype in (torch.float32, torch.bfloat16):
        with Device(torch.device("cpu"), dtype).autocast():
            raw = network(images)
        assert {part.dtype for part in raw} == {torch.float32}
        losses.append(sum(network.losses(raw, targets_of([5.0, 5, 40, 30], 0)).values()).item())
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize(("attention", "box_loss"), [("se", "eiou"), ("cbam", "ciou"), ("ca", "siou")])
def test_every_weight_of_every_ablation_gets_a_gradient(attention, box_loss):
    network = network_of("cdcs-yolo", YOLO | {"model.attention": attention, "model.box_loss": box_loss})
    targets = targets_of([5.0, 5, 40, 30], 0)
    sum(network.losses(network(torch.rand(2, 3, 64, 64)), targets).values()).backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("name", ["yolov5", "detr"])
def test_an_ignored_region_is_neither_truth_nor_background(name):
    network = network_of(name, TINY[name])
    raw, whole = network(torch.rand(2, 3, 64, 64)), [-64.0, -64, 128, 128]
    ignored, empty = (network.losses(raw, targets_of(whole, kind)) for kind in (IGNORED, PADDING))
    assert sum(ignored.values()) == 0 < sum(empty.values())


def test_a_detr_with_random_weights_sees_every_pixel():
    images = torch.randn(1, 3, 64, 64, requires_grad=True)
    network_of("detr", DETR).backbone(images)[-1].sum().backward()
    assert images.grad.abs().sum(1).all()


def test_our_detr_gives_the_boxes_of_transformers_own_forward_pass():
    from transformers import DetrConfig, DetrForObjectDetection, TimmBackboneConfig

    backbone = TimmBackboneConfig(backbone="resnet18", out_indices=[4])
    config = DetrConfig(backbone_config=backbone, encoder_layers=1, decoder_layers=1, num_queries=4, init_std=0.1)
    ours, stock, images = (
        network_of("detr", DETR).eval(),
        DetrForObjectDetection(config).eval(),
        torch.rand(2, 3, 64, 64),
    )
    for buffer in stock.model.backbone.buffers():
        buffer.uniform_(0.3, 0.6)
    expected = stock((images - ours.mean) / ours.spread).pred_boxes
    ours.adopt(stock)
    torch.testing.assert_close(ours(images)[1][-1], expected, atol=1e-4, rtol=0)


def test_cdcs_yolo_exports_to_onnx_with_its_deformable_convolutions():
    from onnx.reference import ReferenceEvaluator

    from yaop.detectors.networks.deformable import DeformableConv

    network, images = network_of("cdcs-yolo", YOLO).eval(), torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(torch.export.export(network, (images,)).module()(images), network(images))
    layer, x = DeformableConv(torch.nn.Conv2d(2, 3, 3, padding=1)).eval(), torch.randn(1, 2, 4, 5)
    torch.nn.init.normal_(layer.offsets.weight, std=4)
    model = torch.onnx.export(layer, (x,), verbose=False).model_proto
    np.testing.assert_allclose(ReferenceEvaluator(model).run(None, {"x": x.numpy()})[0], layer(x).detach(), atol=1e-4)
