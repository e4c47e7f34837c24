import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks

import yaop
from yaop.geometry.mending import mend_outline
from yaop.geometry.tracing import filled, traced
from yaop.records.outline_column import Outlines, outline_wkb


@pytest.mark.parametrize("seed", range(30))
def test_a_traced_mask_is_valid_and_fills_the_same_pixels(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 40, 2)) < random.uniform(0.05, 0.95)
    outline = traced(mask)
    assert outline.is_valid
    assert outline.area == mask.sum()
    assert (filled(outline, *mask.shape) == mask).all()


@pytest.mark.parametrize("seed", range(30))
def test_storing_a_polygon_changes_none_of_the_pixels_that_pycocotools_draws(seed):
    ring = shapely.get_coordinates(shapely.multipoints(np.random.default_rng(seed).uniform(0, 50, (9, 2))).convex_hull)
    [runs] = coco_masks.frPyObjects([ring[:0:-1].ravel().tolist()], 50, 50)
    stored = shapely.from_wkb(outline_wkb(shapely.Polygon(ring)))
    assert Outlines.of_masks([filled(stored, 50, 50)]).stored[0] == runs


def test_boxes_keep_masks_and_polygons_when_joined_and_chosen():
    mask, triangle = np.zeros((6, 8), bool), shapely.Polygon([(0, 0), (4, 0), (0, 3)])
    mask[1:3, 2:7] = True
    parts = [Outlines.of_masks([mask]), None, [triangle]]
    boxes = yaop.Boxes.join([yaop.Boxes.of([[0, 0, 8, 6]], outline=part) for part in parts])[::-1]
    assert boxes.has_outline.tolist() == [True, False, True]
    assert shapely.equals(boxes.shapes[::2], [triangle, shapely.box(2, 1, 7, 3)]).all()


@pytest.mark.parametrize(
    ("points", "area", "faults"),
    [
        ([(0, 0), (4, 0), (0, 4)], 8, ()),
        ([(0, 0), (4, 4), (4, 0), (0, 4)], 8, ("crosses itself",)),
        ([(8, 0), (12, 0), (12, 4), (8, 4)], 8, ("reaches outside its image",)),
        ([(10, 0), (12, 0), (12, 4), (10, 4)], None, ("reaches outside its image",)),
        ([(0, 0), (2, 2), (4, 4)], None, ("has no area",)),
    ],
)
def test_an_outline_is_mended_and_its_faults_are_named(points, area, faults):
    mended = mend_outline(shapely.Polygon(points), "a.json, shape 1", (10, 10))
    assert (mended.outline and mended.outline.area, mended.faults) == (area, faults)


def test_an_outline_with_too_many_points_is_refused_with_its_place():
    with pytest.raises(yaop.InputError, match=r"a\.json, shape 1: the outline has 200,001 points"):
        mend_outline(shapely.box(0, 0, 50_000, 50_000).segmentize(1), "a.json, shape 1")
