import numpy as np
import pytest

import yaop
from tests.builders import make_dataset
from tests.detectors.test_tiling import bright_blobs
from yaop.detectors.loading import load_detector
from yaop.errors import InputError
from yaop.records.rows import View


@pytest.mark.parametrize("flips", [2, 4, 8])
def test_boxes_come_back_to_their_place_from_every_flip(flips):
    rng, images, boxes = np.random.default_rng(flips), [], []
    for _ in range(6):
        height, width = rng.integers(40, 100, 2)
        x, y = rng.integers(0, 20, 2)
        boxes.append([x, y, x + rng.integers(3, 20), y + rng.integers(3, 20)])
        images.append(np.zeros((height, width, 3), np.uint8))
        images[-1][y : boxes[-1][3], x : boxes[-1][2]] = 255
    found = load_detector(bright_blobs, flips=flips).detect(images)
    np.testing.assert_allclose(found.xyxy[np.argsort(found.image_id)], boxes)
    np.testing.assert_allclose(found.score, 0.9)


def test_a_box_that_only_one_look_finds_loses_confidence():
    def corner(images):
        return [[[0, 0, 10, 5, 0.8, 0]] for _ in images]

    found = load_detector(corner, flips=4).detect([np.zeros((50, 60, 3), np.uint8)])
    assert found.score.tolist() == [0.2] * 4


def test_other_numbers_of_flips_are_refused(tmp_path):
    with pytest.raises(InputError, match="1, 2, 4 or 8"):
        yaop.predict(bright_blobs, make_dataset(tmp_path / "dataset", images=2, size=64), flips=3)


def test_oblique_views_are_never_turned_over(tmp_path):
    camera = {"lon": 0, "lat": 0, "heading": 0, "tilt": 45, "range_m": 300, "fov_deg": 60}
    view = View(view_id="a", kind="optimal", target="a", width_px=64, height_px=64, **camera)
    dataset, suite = make_dataset(tmp_path / "dataset", images=6, size=64, view=view), tmp_path / "suite.toml"
    suite.write_text('models = [{name = "a", recipe = "fixed-box", flips = 4}]', encoding="utf-8")
    assert yaop.predict(bright_blobs, dataset, flips=2).images == 6
    with pytest.raises(InputError, match="oblique"):
        yaop.predict(bright_blobs, dataset, flips=4)
    with pytest.raises(InputError, match="oblique"):
        yaop.run_benchmark(suite, dataset, tmp_path / "out")
