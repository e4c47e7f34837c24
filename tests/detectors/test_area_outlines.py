from itertools import combinations

import cv2
import numpy as np
import pytest
import shapely

from yaop.detectors.engines.area_outlines import AreaMap, outlined
from yaop.records.boxes import Boxes


def map_of(values, size_px=None):
    """A map with cells of 4 px, whose image starts at its top-left corner."""
    centres = np.tile((np.arange(len(values))[:, None] + 0.5) * 4, 2)
    return AreaMap.within(np.asarray(values, np.float32), centres, size_px or (4 * len(values),) * 2)


def painted(*boxes):
    values = np.full((32, 32), 0.05)
    for x1, y1, x2, y2 in boxes:
        values[y1 // 4 : y2 // 4, x1 // 4 : x2 // 4] = 0.95
    return map_of(values)


def sure(found):
    return found[found.score > 0.5]


def test_a_landslide_with_no_box_is_outlined_to_the_edges_of_the_image_with_its_hole():
    values = np.full((32, 32), 0.95)
    values[8:16, 8:16] = 0.05
    [outline] = outlined(Boxes.of([]), map_of(values, (128, 101)), 0.5).shapes
    assert outline.bounds == (0, 0, 128, 101)
    assert shapely.Polygon(*outline.interiors).area == pytest.approx(32 * 32, rel=0.01)


def test_two_boxes_divide_a_patch_with_no_gap_and_no_overlap():
    area = painted([16, 16, 112, 64])
    found = sure(outlined(Boxes.of([[16, 16, 64, 64], [64, 16, 112, 64]], score=[0.9, 0.8]), area, 0.5))
    assert found.xyxy.tolist() == [[16, 16, 64, 64], [64, 16, 112, 64]]
    assert shapely.area(found.shapes).sum() == pytest.approx(shapely.union_all(found.shapes).area)
    assert shapely.area(found.shapes).sum() == pytest.approx(96 * 48, rel=0.01)


def test_a_weak_box_does_not_divide_a_patch():
    boxes = Boxes.of([[16, 16, 80, 64], [80, 16, 112, 64]], score=[0.9, 0.2])
    assert [shape.bounds for shape in sure(outlined(boxes, painted([16, 16, 112, 64]), 0.5)).shapes] == [
        (16, 16, 112, 64)
    ]


def test_one_box_joins_the_pieces_of_its_landslide():
    found = outlined(Boxes.of([[16, 16, 112, 64]], score=0.9), painted([16, 16, 56, 64], [72, 16, 112, 64]), 0.5)
    assert shapely.get_num_geometries(found.shapes).tolist() == [2]


@pytest.mark.parametrize("seed", range(20))
def test_outlines_are_valid_and_those_that_own_area_cover_the_map_once(seed):
    rng = np.random.default_rng(seed)
    area = map_of(cv2.resize(rng.random((8, 8)), (32, 32)), tuple(rng.integers(1, 129, 2)))
    corner = rng.uniform(0, 100, (6, 2))
    boxes = Boxes.of(np.hstack([corner, corner + rng.uniform(1, 60, (6, 2))]), score=np.linspace(1, 0.9, 6))
    found = outlined(boxes, area, 0.5)
    assert shapely.is_valid(found.shapes).all()
    assert shapely.covers(shapely.box(0, 0, area.x_px[-1], area.y_px[-1]), found.shapes).all()
    whole = sum(outline.area for outline in outlined(Boxes.of([]), area, 0.5).shapes)
    owning = outlined(boxes, area, 0.5, alternatives=False).shapes
    assert sum(one.intersection(other).area for one, other in combinations(owning, 2)) <= 0.002 * whole
    assert shapely.area(owning).sum() == pytest.approx(whole, rel=0.03)
