"""Tiny random models of each family. Their masks are compared with the library's own, or with what they were shown."""

import numpy as np
import pytest
import torch
import transformers as tf

import yaop
from tests.detectors.test_outlines import masks_in
from yaop.detectors.loading import load_detector
from yaop.evaluation.adapters import gather

NOISE = np.kron(np.random.default_rng(0).integers(0, 255, (6, 10, 3)), np.ones((8, 8, 1))).astype(np.uint8)
RESNET = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4, "out_indices": [1, 2, 3, 4]}
PADDED = {"size": {"shortest_edge": 96, "longest_edge": 160}, "pad_size": {"height": 160, "width": 192}}


def segformer(labels):
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    model = tf.SegformerForSemanticSegmentation(tf.SegformerConfig(id2label=dict(enumerate(labels)), **sizes))
    return model, tf.SegformerImageProcessor(size={"height": 64, "width": 64})


def mask2former(**processing):
    widths = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"), 32)
    layers = {"encoder_layers": 1, "decoder_layers": 2, "encoder_feedforward_dim": 32, "num_queries": 4}
    config = tf.Mask2FormerConfig(backbone_config=tf.ResNetConfig(**RESNET), num_labels=1, **widths, **layers)
    return tf.Mask2FormerForUniversalSegmentation(config), tf.Mask2FormerImageProcessor(**processing or PADDED)


def detr():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "d_model": 128}
    config = tf.DetrConfig(backbone_config=tf.ResNetConfig(**RESNET), num_labels=1, num_queries=2, **sizes)
    return tf.DetrForSegmentation(config), tf.DetrImageProcessor(**PADDED)


def eomt():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1, "num_blocks": 1, "num_queries": 2}
    processor = tf.EomtImageProcessor(size={"shortest_edge": 160, "longest_edge": None}, do_split_image=True)
    return tf.EomtForUniversalSegmentation(tf.EomtConfig(image_size=160, num_labels=1, **sizes)), processor


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def saved(folder, model, processor):
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return load_detector(folder)


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (["soil", "Background", "rock"], ("soil", "rock"), [0, 2]),
        (["LABEL_0", "LABEL_1"], ("LABEL_1",), [1]),
        (["landslide"], ("landslide",), [0]),
    ],
)
def test_a_semantic_model_gives_the_patches_of_its_own_map(tmp_path, labels, classes, numbers):
    model, processor = segformer(labels)
    detector = saved(tmp_path, model, processor)
    found, outputs = detector.detect([NOISE]), model(**processor(NOISE, return_tensors="pt"))
    (own,) = processor.post_process_semantic_segmentation(outputs, [(48, 80)], return_segmentation_scores=True)
    assert detector.classes == classes
    assert len(found)
    for position, number in enumerate(numbers):
        expected = own.segmentation == number if len(labels) > 1 else own.segmentation_scores[0] > 0
        np.testing.assert_array_equal(sum(masks_in(found[found.category_id == position], None)), expected)
    assert ((found.score >= 1 / max(len(labels), 2)) & (found.score < 1)).all()


def test_an_instance_model_agrees_with_its_own_post_processing(tmp_path):
    model, processor = mask2former(size={"height": 96, "width": 160})
    # The library resizes every mask to 384 px first, so only at this size are the pixels the same.
    image = NOISE[:, :48].repeat(8, axis=0).repeat(8, axis=1)
    found = saved(tmp_path, model, processor).detect([image])
    outputs = model(**processor(image, return_tensors="pt"))
    own = processor.post_process_instance_segmentation(outputs, 0, target_sizes=[(384, 384)], return_binary_maps=True)
    expected = gather(own, "own", scored=True).raw.boxes
    found, expected = found[np.argsort(found.score)], expected[np.argsort(expected.score)]
    assert len(found) == 4
    assert found.score == pytest.approx(expected.score, abs=1e-5)
    assert found.outline.stored.tolist() == expected.outline.stored.tolist()


@pytest.mark.parametrize("family", [mask2former, detr, eomt])
def test_masks_come_back_from_under_the_padding(tmp_path, family):
    def bright_pixels(module, arguments, keywords, outputs):
        key = "pred_masks" if "pred_masks" in outputs else "masks_queries_logits"
        shown = torch.nn.functional.adaptive_avg_pool2d(keywords["pixel_values"][:, :1], outputs[key].shape[2:])
        outputs[key] = (shown - 0.1).expand_as(outputs[key])

    image, detector = np.zeros((48, 80, 3), np.uint8), saved(tmp_path, *family())
    image[24:40, 40:72] = 255
    detector._model.register_forward_hook(bright_pixels, with_kwargs=True)
    found = detector.detect([image[:8], image])
    assert set(found.image_id) == {1}
    assert all(iou(mask, image[..., 0] > 0) > 0.97 for mask in masks_in(found, None))


def test_a_model_that_needs_a_prompt_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(
        '{"model_type": "oneformer", "architectures": ["OneFormerForUniversalSegmentation"]}'
    )
    with pytest.raises(yaop.InputError, match="OneFormerForUniversalSegmentation, which yaop cannot run"):
        load_detector(tmp_path)


@pytest.mark.parametrize("shape", [(50, 141), (141, 83)])
def test_ultralytics_masks_lose_their_letterbox(tmp_path, shape):
    from yaop.detectors.networks.ultralytics_import import ultralytics

    peer = ultralytics.YOLO("yolov8n-seg.yaml")
    for head in peer.model.model[-1].cv3:
        head[-1].bias.data[0] = -3
    # Every mask is then a blurred copy of the bright part of the network's input, cut to its box.
    for head in peer.model.model[-1].cv4:
        head[-1].bias.data[:] = 1
    peer.ckpt = {"train_args": {"imgsz": 96}}
    peer.save(tmp_path / "best.pt")
    image, shown = np.zeros((*shape, 3), np.uint8), []
    image[10:40, 20:60] = 255

    def bright_pixels(module, arguments, output):
        if isinstance(module, ultralytics.nn.modules.Conv) and arguments[0].shape[1] == 3:
            shown.append(arguments[0][:, :1] > 0.9)
        if isinstance(module, ultralytics.nn.modules.Proto):
            return (torch.nn.functional.avg_pool2d(shown[-1].float(), 4) - 0.5).expand_as(output).contiguous()
        return None

    with torch.nn.modules.module.register_module_forward_hook(bright_pixels):
        found = load_detector(tmp_path / "best.pt").detect([image])
        model = ultralytics.YOLO(tmp_path / "best.pt")
        results = [model.predict(image, conf=0.001, retina_masks=on, verbose=False)[0] for on in (False, True)]
    assert results[0].masks.shape[1:] != shape
    for boxes in (found, *(gather(result, "result", scored=True).raw.boxes for result in results)):
        assert max(iou(mask, image[..., 0] > 0) for mask in masks_in(boxes, None)) > 0.9
