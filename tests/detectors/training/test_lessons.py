from collections import Counter

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.detectors.tiny import SCARP, make_outlined
from yaop.dataset.blobs import put_blob
from yaop.dataset.editing import edit_dataset
from yaop.detectors.model_folder import Job
from yaop.detectors.recipe import Augmentation
from yaop.detectors.recipe_files import load_recipe
from yaop.detectors.training import loop
from yaop.detectors.training.augmentation import Augmenter
from yaop.detectors.training.batches import Batches
from yaop.detectors.training.lessons import lessons_of
from yaop.detectors.training.samples import Samples
from yaop.formats.pictures import encode, read_pixels


def lessons(*folders):
    return lessons_of(
        [yaop.open_dataset(each) for each in folders], Job(recipe=load_recipe("scarp", "cpu"), dataset="")
    )


def by_thirds(index):
    return ("train", "val", "test")[index % 3]


def change_images(folder, changed):
    with edit_dataset(folder) as dataset:
        dataset.images = dataset.images.upsert([changed(dataset, image) for image in dataset.images])


def test_a_copy_of_another_datasets_val_or_test_image_does_not_train(tmp_path):
    first = make_outlined(tmp_path / "first", images=6, split=by_thirds)
    second = make_outlined(tmp_path / "second", images=9)

    def enlarged(dataset, image):
        pixels = read_pixels(dataset.pixels_path(image)).repeat(2, 0).repeat(2, 1)
        return replace(image, pixels=put_blob(second, encode(pixels), ".jpg"), width_px=128, height_px=128)

    change_images(second, enlarged)
    found = lessons(first, second)
    assert sorted(found.train.images.column("name")) == [
        *("1/0.jpg", "1/3.jpg"),
        *("2/0.jpg", "2/3.jpg", "2/6.jpg", "2/7.jpg", "2/8.jpg"),
    ]
    assert sorted(found.val.images.column("name")) == ["1/1.jpg", "1/4.jpg"]


def test_a_footprint_on_another_datasets_test_ground_neither_trains_nor_validates(tmp_path):
    first = make_outlined(tmp_path / "first", images=6, split=by_thirds)
    second = make_outlined(tmp_path / "second", images=3, seed=1, split=by_thirds)
    # The second dataset's test image covers the first two images of the first.
    for folder, start in ((first, 0), (second, -1.5)):
        change_images(
            folder,
            lambda _, image, x=start: replace(image, footprint=shapely.box(x + image.id, 0, x + image.id + 0.9, 1).wkb),
        )
    found = lessons(first, second)
    assert sorted(found.train.images.column("name")) == ["1/3.jpg", "2/0.jpg"]
    assert list(found.val.images.column("name")) == ["1/4.jpg"]


def test_a_small_dataset_gets_a_share_by_the_square_root_of_its_size_and_may_have_no_landslide(tmp_path):
    large = make_outlined(tmp_path / "large", images=37, split=lambda index: "train" if index else "val")
    found = lessons(large, make_outlined(tmp_path / "small", images=0, empty=4, seed=1))
    batches = Batches(Augmenter(Samples(found.train, 64), Augmentation()), 40, 0, found.weights, found.waiting)
    drawn = Counter(len(sample.boxes) for number in range(5) for sample in batches.samples(number, plain=True))
    assert drawn[0] / drawn.total() == pytest.approx(2 / (6 + 2), abs=0.03)


def test_held_back_images_choose_the_threshold_and_only_then_train(tmp_path, monkeypatch):
    dataset, events = make_outlined(tmp_path / "dataset", images=20), []
    held = set(np.flatnonzero(lessons(dataset).waiting))
    assert len(held) == 4
    read, tune = Samples.__getitem__, loop.tuned
    monkeypatch.setattr(Samples, "__getitem__", lambda self, index: events.append(index) or read(self, index))
    monkeypatch.setattr(loop, "tuned", lambda *given: events.append("tuned") or tune(*given))
    model = yaop.train("scarp", dataset, tmp_path / "model", epochs=8, settings=SCARP).model
    assert events.count("tuned") == 1
    before, after = events[: events.index("tuned")], events[events.index("tuned") :]
    assert not held.intersection(before)
    assert held.issubset(after)
    assert (model.tuned_on, model.training_images) == ("held-back", 20)
    assert (yaop.predict(tmp_path / "model", dataset).boxes.score >= model.min_score).any()


def test_a_model_that_learnt_nothing_says_so_and_still_proposes_something(tmp_path, caplog):
    dataset = make_outlined(tmp_path / "dataset", images=4, boxes_only=4)
    settings = SCARP | {"training.rate": 1e-9}
    model = yaop.train("scarp", dataset, tmp_path / "model", epochs=1, settings=settings).model
    assert "has learnt nothing of use" in caplog.text
    assert (model.tuned_on, model.validation) == ("train", {})
    assert (yaop.predict(tmp_path / "model", dataset).boxes.score >= model.min_score).any()


def test_images_with_no_landslide_get_at_most_their_share(tmp_path):
    found = lessons(make_outlined(tmp_path / "dataset", images=3, empty=9))
    assert found.weights_with(0.25).tolist() == pytest.approx([1] * 3 + [1 / 9] * 9)
    assert found.weights_with(0.8).tolist() == [1] * 12
