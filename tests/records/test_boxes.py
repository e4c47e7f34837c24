import numpy as np
import pytest
import shapely

from yaop import Boxes
from yaop.records.outline_column import Outlines

MASK = np.zeros((6, 10), bool)
MASK[1, 2:6] = MASK[2:4, 2] = True


@pytest.mark.parametrize(
    ("move", "xyxy", "area", "stays_a_mask"),
    [
        ({"shift": (100, 50), "size_px": (200, 90)}, [102, 51, 106, 54], 6, True),
        ({"swap": True, "scale": (-1, 1), "shift": (6, 0), "size_px": (6, 10)}, [2, 2, 5, 6], 6, True),
        ({"size_px": (4, 3)}, [2, 1, 4, 3], 3, True),
        ({"size_px": (1, 1)}, [1, 1, 1, 1], 0, True),
        ({"scale": (2, 0.5)}, [4, 0.5, 12, 2], 6, False),
        ({"shift": (-2.5, 0), "size_px": (10, 6)}, [0, 1, 3.5, 4], 4.5, False),
    ],
)
def test_masks_and_shapes_move_with_their_boxes(move, xyxy, area, stays_a_mask):
    masks = Outlines.of_masks([MASK])
    outline = Outlines.of_stored([masks.stored[0], masks.shapes[0].wkb, None])
    moved = Boxes.of([[2, 1, 6, 4]] * 3, outline=outline).moved(**move)
    mask, shape, nothing = moved.shapes
    assert (moved.xyxy.tolist(), shape.area, nothing) == ([xyxy] * 3, area, None)
    assert mask.symmetric_difference(shape).is_empty
    assert not area or shapely.bounds(shape).tolist() == xyxy
    assert isinstance(moved.outline.stored[0], dict) == stays_a_mask
