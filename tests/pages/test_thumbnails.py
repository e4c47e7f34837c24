import re

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.geometry.tracing import filled, traced
from yaop.pages.thumbnails import Mark, mark_of, marks_of, thumbnail
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Image, Label
from yaop.records.table import Table
from yaop.records.truth import boxes_of
from yaop.records.unmapped import unmapped_region

IMAGE = Image(id=1, name="a.png", width_px=256, height_px=256)
HOLED_AND_SPLIT = shapely.box(10, 10, 60, 60) - shapely.box(20, 20, 30, 30) | shapely.box(70, 10, 80, 20)
LABEL = Label(id=1, image_id=1, category_id=1, x1=10, y1=10, x2=80, y2=60, outline=outline_wkb(HOLED_AND_SPLIT))


def drawn_mask(svg):
    """Fill the paths of a picture by the even-odd rule, as a browser does."""
    rings = [np.array(re.split("[ ,]", ring), float).reshape(-1, 2) for ring in re.findall(r"M([-\d., ]+)Z", svg)]
    return np.logical_xor.reduce([filled(shapely.Polygon(ring), 256, 256) for ring in rings])


def test_an_outline_is_drawn_with_its_hole_its_parts_and_its_box():
    svg = thumbnail(IMAGE, None, [mark_of(LABEL)])
    assert drawn_mask(svg).sum() == 50 * 50 - 100 + 100
    assert "<rect" in svg
    assert "dasharray" not in svg


def test_only_the_outline_of_an_accepted_box_is_dashed_while_it_is_proposed():
    rect, path = re.findall(
        "<(?:rect|path).*", thumbnail(IMAGE, None, [mark_of(replace(LABEL, outline_state="proposed"))])
    )
    assert ("dasharray" in rect, "dasharray" in path) == (False, True)
    assert "<path" not in thumbnail(IMAGE, None, [mark_of(replace(LABEL, outline_state="dismissed"))])


def test_unmapped_ground_is_shaded_and_has_no_box():
    svg = thumbnail(IMAGE, None, marks_of(boxes_of(Table.of(Label, [unmapped_region(1, 1, HOLED_AND_SPLIT)]))))
    assert "<path" in svg
    assert "<rect" not in svg
    assert 'class="outline"' not in svg


def test_a_speckled_mask_keeps_its_look_in_a_small_picture():
    y, x = np.mgrid[:256, :256]
    disc = np.hypot(x - 140, y - 120) < 90
    outline = traced(disc ^ (np.random.default_rng(0).random(disc.shape) < 0.04))
    assert shapely.get_num_coordinates(outline) > 10_000
    svg = thumbnail(IMAGE, None, [Mark(outline.bounds, outline=outline)])
    assert len(svg) < 50_000
    drawn = drawn_mask(svg)
    assert (drawn & disc).sum() / (drawn | disc).sum() > 0.85
