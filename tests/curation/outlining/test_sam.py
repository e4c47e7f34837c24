import json

import cv2
import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from yaop.curation.outlining.assistant import outline_assistant
from yaop.curation.outlining.crops import Crop, crop_around
from yaop.curation.outlining.mask_cleaning import outline_from
from yaop.errors import InputError

SCAR = shapely.Polygon([(0, 0), (100, 10), (90, 40), (35, 45), (30, 100), (5, 90)])


def overlap(found, true):
    return (found & true).area / (found | true).area


def slope_with(scar, width_px, height_px):
    pixels = np.random.default_rng(0).integers(0, 30, (height_px, width_px, 3), np.uint8) + np.uint8([40, 90, 40])
    return cv2.fillPoly(pixels, [np.int32(scar.exterior.coords)], (200, 170, 140))


@pytest.fixture(scope="module")
def sam():
    from huggingface_hub import try_to_load_from_cache

    from yaop.curation.outlining.sam import REPOSITORY, REVISION

    if not isinstance(try_to_load_from_cache(REPOSITORY, "model.safetensors", revision=REVISION), str):
        pytest.skip("SAM 2.1 tiny has not been downloaded")
    before = torch.get_rng_state()
    assistant = outline_assistant()
    assert torch.equal(before, torch.get_rng_state())
    return assistant


def test_further_boxes_and_clicks_use_the_first_embedding(sam, monkeypatch):
    scar = shapely.transform(SCAR, lambda points: points * 1.5 + (120, 30))
    pixels = slope_with(scar, 320, 240)
    found = sam.outline(pixels, scar.bounds)
    assert overlap(found, scar) > 0.9
    assert shapely.box(*scar.bounds).covers(found)
    assert shapely.get_num_coordinates(found) < 100
    monkeypatch.setattr(sam._network, "get_image_embeddings", lambda _: pytest.fail("embedded again"))
    assert overlap(sam.outline(pixels.copy(), (115, 28, 275, 184)), scar) > 0.9
    assert overlap(sam.outline(pixels, inside=[(150, 60)]), scar) > 0.9
    assert sam.outline(pixels, (400, 10, 450, 50)) is sam.outline(pixels, (10, 10, 10, 50)) is None


def test_a_small_landslide_in_a_large_image_is_outlined_as_finely(sam):
    scar = shapely.transform(SCAR, lambda points: points * 0.6 + (2900, 1700))
    assert overlap(sam.outline(slope_with(scar, 3000, 2000), scar.bounds), scar) > 0.85


@pytest.mark.parametrize(
    ("weights", "message"),
    [(None, "has no config.json"), (b"cut short", "cannot be loaded"), ({"x": torch.ones(1)}, "not a SAM 2 model")],
)
def test_a_folder_that_does_not_hold_sam_is_refused(tmp_path, weights, message):
    if weights:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": "sam2"}), encoding="utf-8")
        path = tmp_path / "model.safetensors"
        path.write_bytes(weights) if isinstance(weights, bytes) else save_file(weights, path)
    with pytest.raises(InputError, match=message):
        outline_assistant(tmp_path)


@given(st.integers(1, 5000), st.integers(1, 5000), st.lists(st.floats(0, 1), min_size=4, max_size=4), st.floats(0, 8))
def test_a_crop_holds_its_box_and_is_at_most_four_times_as_large(width_px, height_px, fractions, halvings):
    low, high = np.sort(np.reshape(fractions, (2, 2)), axis=0) * (width_px, height_px)
    high = low + (high - low) / 2**halvings
    crop = crop_around((*low, *high), width_px, height_px)
    assert 0 <= crop.left <= low[0] <= high[0] <= crop.right <= width_px
    assert 0 <= crop.top <= low[1] <= high[1] <= crop.bottom <= height_px
    assert max(crop.right - crop.left, crop.bottom - crop.top) <= max(4 * (high - low).max(), 128) + 1


def test_a_large_island_stays_a_hole():
    logits = np.full((100, 100), -5, np.float32)
    logits[10:90, 10:90], logits[30:70, 30:70] = 5, -5
    crop = Crop(0, 0, 100, 100)
    assert (
        overlap(outline_from(logits, crop, crop, (), ()), shapely.box(10, 10, 90, 90) - shapely.box(30, 30, 70, 70))
        > 0.95
    )


def test_specks_and_small_holes_go_unless_they_were_clicked():
    logits = np.full((100, 100), -5, np.float32)
    logits[10:70, 20:60] = logits[80:90, 80:90] = 5
    logits[30:40, 30:40] = -5
    crop = Crop(1000, 500, 1200, 600)
    assert overlap(outline_from(logits, crop, crop, (), ()), shapely.box(1040, 510, 1120, 570)) > 0.96
    clicked = outline_from(logits, crop, crop, [(1100, 560), (1170, 585)], [(1070, 535)])
    assert sorted(len(part.interiors) for part in clicked.geoms) == [0, 1]
    assert outline_from(logits, crop, (1150, 500, 1200, 550), (), ()) is None
