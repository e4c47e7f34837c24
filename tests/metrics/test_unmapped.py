"""Unmapped ground counts neither way, by its shape and not by its bounding box."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import yaop
from tests.builders import make_dataset
from yaop.geometry.regions import fraction_inside
from yaop.records.unmapped import unmapped_region

COLLAR = shapely.box(0, 0, 96, 96) - shapely.box(20, 20, 76, 76)


@pytest.mark.parametrize("category_id", [1, 2])
@pytest.mark.parametrize(
    ("box", "false_alarms"),
    [((0, 0, 15, 15), 0), ((14, 40, 24, 50), 0), ((16, 40, 26, 50), 1), ((40, 40, 50, 50), 1)],
    ids=["on the collar", "60% on it", "40% on it", "inside its bounding box only"],
)
def test_a_box_is_ignored_if_half_of_it_lies_on_unmapped_ground(tmp_path, box, false_alarms, category_id):
    make_dataset(tmp_path, images=1, classes=("soil", "rock"))
    with yaop.edit_dataset(tmp_path) as dataset:
        image_id = dataset.images.rows[0].id
        dataset.labels = dataset.labels.upsert([unmapped_region(image_id, 1, COLLAR)])
    scores = yaop.score(tmp_path, yaop.Boxes.of([box], image_id=image_id, category_id=category_id), resamples=0)
    assert (scores.tp, scores.fp, scores.fn) == (0, false_alarms, 1)


@given(st.integers(0, 90), st.integers(0, 90), st.integers(1, 60), st.integers(1, 60))
def test_the_fraction_inside_a_region_equals_a_count_of_pixels(x, y, width, height):
    pixels = np.zeros((150, 150), bool)
    pixels[:96, :96], pixels[20:76, 20:76] = True, False
    found = fraction_inside(np.array([[x, y, x + width, y + height]], float), np.array([COLLAR]))
    assert found[0] == pytest.approx(pixels[y : y + height, x : x + width].mean())


def test_outlines_follow_their_boxes_when_boxes_are_joined_and_chosen():
    shaped = yaop.Boxes.of([COLLAR.bounds], crowd=True, unmapped=True, outline=[COLLAR])
    joined = yaop.Boxes.join([yaop.Boxes.of([[0, 0, 5, 5]], crowd=True), shaped])
    assert joined.unmapped.tolist() == [False, True]
    assert joined[1:].shapes.tolist() == [COLLAR]
