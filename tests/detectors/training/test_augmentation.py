import threading

import numpy as np
import pytest

import yaop
from tests.builders import COLOURS, make_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.networks.device import pick_device
from yaop.detectors.recipe import Augmentation
from yaop.detectors.training import batches as batches_module
from yaop.detectors.training import samples
from yaop.detectors.training.augmentation import Augmenter
from yaop.detectors.training.batches import Batches
from yaop.detectors.training.samples import Samples
from yaop.records.rows import View

GEOMETRY = Augmentation(mosaic=0.5, scale=0.5, translate=0.3, flip=0.5, turn=1.0)


def samples_of(folder, side_px=96):
    return Samples(truth_of(yaop.open_dataset(folder)), side_px)


def test_boxes_stay_on_their_objects_through_every_change_of_geometry(dataset):
    augmenter, rng = Augmenter(samples_of(dataset), GEOMETRY), np.random.default_rng(0)
    for index in range(120):
        sample = augmenter.draw(index % 12, rng, others=np.arange(12))
        painted = [np.abs(sample.pixels - np.array(colour)).max(axis=2) < 60 for colour in COLOURS[:2]]
        unboxed = painted[0] | painted[1]
        boxes = sample.boxes
        for box, category, ignored in zip(boxes.xyxy.round().astype(int), boxes.category_id, boxes.crowd, strict=True):
            x1, y1, x2, y2 = box
            unboxed[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
            assert ignored or painted[category][y1 + 2 : y2 - 2, x1 + 2 : x2 - 2].all()
        assert not unboxed[sample.pixels[..., 0] != sample.pixels[..., 2]].any()


def test_an_oblique_view_is_never_turned(tmp_path):
    camera = {"lon": 0, "lat": 0, "heading": 0, "range_m": 300, "fov_deg": 60, "width_px": 96, "height_px": 96}
    view = View(view_id="v", kind="optimal", target="t", tilt=45, **camera)
    source = samples_of(make_dataset(tmp_path / "dataset", images=1, view=view))
    augmenter, rng = Augmenter(source, Augmentation(turn=1.0)), np.random.default_rng(0)
    assert all((augmenter.draw(0, rng).pixels == source[0].pixels).all() for _ in range(10))


def test_a_batch_depends_on_seed_and_number_alone_whether_or_not_images_are_cached(dataset, monkeypatch):
    settings = Augmentation(mosaic=0.5, mixup=0.5, scale=0.3, hsv=1.0, brightness=1.0, noise=1.0)
    cached = Batches(Augmenter(samples_of(dataset), settings), 4, seed=1)
    monkeypatch.setattr(samples, "_CACHE_BYTES", 50_000)
    uncached = Batches(Augmenter(samples_of(dataset), settings), 4, seed=1)
    other = cached[6, False][0]
    assert cached[7, False][0].equal(uncached[7, False][0])
    assert not other.equal(cached[7, False][0])


def test_threads_make_the_same_batches_in_the_same_order_and_then_end(dataset, monkeypatch):
    settings = Augmentation(mosaic=0.5, mixup=0.5, scale=0.3, hsv=1.0, brightness=1.0, noise=1.0)
    source = Batches(Augmenter(samples_of(dataset), settings), 4, seed=1)
    keys, before = [(number, number > 20) for number in range(30)], threading.active_count()
    monkeypatch.setattr(batches_module, "THREADS", 48)
    for key, (pixels, targets) in zip(keys, source.stream(keys, pick_device("cpu")), strict=True):
        expected, labels = source[key]
        assert pixels.equal(expected) and targets.xyxy.equal(labels.xyxy)
    assert threading.active_count() == before


def test_an_epoch_shows_every_image_once(dataset):
    source = samples_of(dataset)
    batches = Batches(Augmenter(source, Augmentation()), 4, seed=0)
    shown = [sample.boxes.xyxy[0] for number in (3, 4, 5) for sample in batches.samples(number, plain=True)]
    assert np.sort(shown, axis=0) == pytest.approx(
        np.sort([source[index].boxes.xyxy[0] for index in range(12)], axis=0)
    )
