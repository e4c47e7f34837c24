from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import shapely

from yaop import Boxes, Predictions
from yaop.fusion.methods import Method, fuse_boxes


def member(*found, min_score=None):
    """Boxes in one place, each with a score and with an outline from this left edge to this right one."""
    shapes = [sides and shapely.box(sides[0], 0, sides[1], 10) for _, sides in found]
    return Predictions(
        Boxes.of([[0, 0, 20, 10]] * len(found), score=[one for one, _ in found], outline=shapes), min_score
    )


@pytest.mark.parametrize(
    ("members", "weights", "sides"),
    [
        ([member((0.6, (0, 10))), member((0.5, (4, 14))), member((0.4, (8, 18)))], None, (4, 14)),
        ([member((0.6, (0, 10))), member((0.5, (4, 14))), member((0.4, (8, 18)))], [2, 1, 1], (0, 10)),
        ([member((0.5, (0, 10))), member((0.5, (4, 14)))], None, (0, 14)),
        ([member((0.9, None)), member((0.1, (4.5, 14)))], None, (4.5, 14)),
        ([member((0.4, (0, 2))), member((0.5, (4, 6))), member((0.4, (8, 10)))], None, (4, 6)),
        ([member((0.6, (0, 10)), *[(0.1, (4, 14))] * 9, min_score=0.5)], None, (0, 10)),
    ],
)
def test_outlines_vote_with_their_scores(members, weights, sides):
    (shape,) = fuse_boxes(members, "wbf", iou=0.5, weights=weights).shapes
    assert shape.equals(shapely.box(sides[0], 0, sides[1], 10))


@pytest.mark.parametrize("method", get_args(Method))
def test_outlines_stay_with_their_boxes_and_do_not_change_them(method):
    rng, members = np.random.default_rng(0), []
    for _ in range(3):
        corner = np.arange(8)[:, None] * 100 + rng.integers(0, 3, (8, 2))
        xyxy, score = np.hstack([corner, corner + 30]), rng.choice([0.5, 0.9], 8)
        members.append(Boxes.of(xyxy, image_id=np.arange(8) % 2, score=score, outline=shapely.box(*xyxy.T)))
    fused, plain = (
        fuse_boxes(list(map(Predictions, each)), method, iou=0.5, weights=[1, 2, 3])
        for each in (members, [replace(one, outline=None) for one in members])
    )
    assert (fused.xyxy.tolist(), fused.score.tolist()) == (plain.xyxy.tolist(), plain.score.tolist())
    np.testing.assert_allclose(shapely.bounds(fused.shapes), fused.xyxy, atol=1e-9 if "nms" in method else 2)
