import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks

from yaop.geometry.mask_patches import MaskPatch, voted
from yaop.geometry.run_coding import decode_runs, encode_runs, measure_runs
from yaop.geometry.tracing import filled


def random_masks(count=150):
    """Masks of every density, some with margins, so that runs start, end and wrap at every edge."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        mask = rng.random(rng.integers(1, 12, 2)) < rng.choice([0, 0.2, 0.8, 1])
        yield np.pad(mask, rng.integers(0, 2, (2, 2)) * rng.integers(1, 40, (2, 2)))


def test_patches_agree_with_pycocotools_both_ways():
    for mask in random_masks():
        runs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
        x, y, width, height = map(int, coco_masks.toBbox(runs))
        sound, xyxy, area = measure_runs([runs["counts"]], runs["size"])
        assert (sound[0], xyxy[0].tolist(), area[0]) == (True, [x, y, x + width, y + height], mask.sum())
        patch = MaskPatch.of_runs(runs)
        np.testing.assert_array_equal(patch.pixels, mask[y : y + height, x : x + width])
        assert patch.run_lengths(*mask.shape) == runs == MaskPatch(0, 0, mask).run_lengths(*mask.shape)
        np.testing.assert_array_equal(filled(patch.shape(), *mask.shape), mask)
        assert MaskPatch.of_shape(patch.shape()).run_lengths(*mask.shape) == runs


@pytest.mark.parametrize(
    ("counts", "size"),
    [
        (b"", (2, 3)),
        (encode_runs([2, 3]), (2, 3)),
        (encode_runs([2, 5]), (2, 3)),
        (encode_runs([8, -2]), (2, 3)),
        (encode_runs([0] * 20 + [6]), (2, 3)),
        (b"6P", (2, 3)),
        (b"6\0", (2, 3)),
        (b"VPPPPPP0", (2, 3)),
        (b"6", (-2, -3)),
        (b"0", (0, 0)),
        (b"0", (2**32, 2**32)),
    ],
)
def test_malformed_runs_are_found_without_affecting_their_neighbours(counts, size):
    assert measure_runs([b"24", counts, b"6"], [(2, 3), size, (2, 3)]).sound.tolist() == [True, False, True]


def test_long_runs_survive_compression():
    runs = [500_000_000, 1, 15, 16, 30_000_000, 0, 17]
    assert decode_runs(encode_runs(runs)).tolist() == runs


def test_a_patch_is_cut_to_its_image_and_traced_in_a_huge_one():
    patch = MaskPatch(-2, 8, np.ones((4, 5), bool))
    assert MaskPatch.of_stored(patch.stored(10, 10)).bounds == (0, 8, 3, 10)
    assert shapely.from_wkb(patch.stored(50_000, 50_000)).equals(shapely.box(0, 8, 3, 12))


def test_a_vote_keeps_the_pixels_that_have_enough_weight():
    patches = [MaskPatch(left, 5, np.ones((2, 4), bool)) for left in (0, 2, 3)]
    assert voted(patches, [0.4, 0.3, 0.3], 0.5).bounds == (2, 5, 6, 7)
