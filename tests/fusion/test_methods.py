import ensemble_boxes
import numpy as np
import pytest

from yaop.errors import InputError
from yaop.fusion import methods
from yaop.fusion.wbf import weighted_boxes_fusion
from yaop.records.boxes import Boxes, Predictions

A, NEAR_A, B = [0, 0, 100, 100], [0, 0, 100, 80], [300, 300, 400, 400]


def fuse_boxes(members, method, min_score=None, **settings):
    return methods.fuse_boxes([Predictions(boxes, min_score) for boxes in members], method, **settings)


def detectors(seed, count=3):
    rng = np.random.default_rng(seed)
    objects = np.tile(rng.uniform(100, 700, (15, 2)), 2) + np.array([0, 0, 150, 100])
    return [
        Boxes.of(
            objects[rng.integers(0, 15, 50)] + rng.normal(0, 12, (50, 4)),
            score=rng.random(50),
            category_id=rng.integers(1, 3, 50),
            image_id=rng.choice([7, 2**48], 50),
        )
        for _ in range(count)
    ]


def rows(xyxy, score, category):
    return np.column_stack([xyxy, score, category])[np.lexsort((score, xyxy[:, 0].round(2)))]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("method", "peer", "weights"),
    [
        ("wbf", "weighted_boxes_fusion", None),
        ("wbf", "weighted_boxes_fusion", [2, 1, 0.5]),
        ("nms", "nms", None),
        ("nmw", "non_maximum_weighted", [2, 1, 0.5]),
    ],
)
def test_pixel_boxes_fuse_as_ensemble_boxes_fuses_normalised_ones(seed, method, peer, weights):
    members, iou = detectors(seed), 0.3 + seed / 20
    fused = fuse_boxes(members, method, iou=iou, weights=weights)
    for image in (7, 2**48):
        parts, ours = [boxes[boxes.image_id == image] for boxes in members], fused[fused.image_id == image]
        columns = zip(*((part.xyxy / 1000, part.score, part.category_id) for part in parts), strict=True)
        xyxy, score, category = getattr(ensemble_boxes, peer)(*map(list, columns), iou_thr=iou, weights=weights)
        expected = rows(xyxy * 1000, score.clip(max=1), category)
        np.testing.assert_allclose(rows(ours.xyxy, ours.score, ours.category_id), expected, rtol=1e-5)


def test_wbf_worked_by_hand_names_the_members_of_each_box():
    fused = weighted_boxes_fusion([Boxes.of([B, A], score=[0.8, 0.9]), Boxes.of([NEAR_A], score=0.3)])
    np.testing.assert_allclose(fused.boxes.xyxy, [[0, 0, 100, 95], B])
    assert fused.boxes.score == pytest.approx([0.6, 0.4])
    assert [member.tolist() for member in fused.cluster_of] == [[1, 0], [0]]


def test_a_heavy_member_cannot_lift_a_score_above_one():
    members = [Boxes.of([A, NEAR_A], score=0.9), Boxes.of([])]
    assert fuse_boxes(members, "wbf", iou=0.5, weights=[9, 1]).score.tolist() == [1]


@pytest.mark.parametrize(
    ("method", "min_score", "votes"),
    [
        ("wbf", 0.5, [0.9, 0.6, 0.3]),
        ("wbf", None, [0.9, 0.6, 0.01, 0.3, 0.01]),
        ("wbf-plain", 0.5, [0.9, 0.6, 0.01, 0.3, 0.01]),
        ("wbf-best", None, [0.9, 0.3]),
    ],
)
def test_which_boxes_vote_on_the_confidence(method, min_score, votes):
    members = [Boxes.of([A, NEAR_A, NEAR_A], score=[0.9, 0.6, 0.01]), Boxes.of([A, A], score=[0.01, 0.3])]
    assert fuse_boxes(members, method, min_score, iou=0.5, weights=None).score == pytest.approx([np.mean(votes)])


def test_soft_nms_lowers_the_box_that_it_keeps():
    fused = fuse_boxes(
        [Boxes.of([NEAR_A, B], score=[0.5, 0.2]), Boxes.of([A], score=0.9)], "soft-nms", iou=0.5, weights=None
    )
    assert fused.xyxy.tolist() == [A, B, NEAR_A]
    assert fused.score == pytest.approx([0.9, 0.2, 0.5 * (1 - 0.8)])


@pytest.mark.parametrize("method", ["wbf", "wbf-best", "nms", "soft-nms", "nmw"])
def test_ties_fuse_alike_in_any_order_and_nothing_fuses_to_nothing(method):
    boxes = Boxes.join(detectors(0))
    boxes.score[:] = boxes.score.round(1)
    one, other = (fuse_boxes([part], method, iou=0.5, weights=None) for part in (boxes, boxes[::-1]))
    assert (one.xyxy.tolist(), one.score.tolist()) == (other.xyxy.tolist(), pytest.approx(other.score.tolist()))
    assert len(fuse_boxes([Boxes.of([])] * 2, method, iou=0.5, weights=None)) == 0


@pytest.mark.parametrize(
    ("method", "iou", "weights", "message"),
    [
        ("mean", 0.5, None, "Choose from"),
        ("wbf", 50, None, "between 0 and 1"),
        ("nms", 0.5, [1], "each of the 2"),
        ("wbf", 0.5, [1, 0], "above 0"),
    ],
)
def test_bad_settings_are_named(method, iou, weights, message):
    with pytest.raises(InputError, match=message):
        fuse_boxes(detectors(0, 2), method, iou=iou, weights=weights)
