import numpy as np
import pytest
import shapely
from msgspec.structs import replace
from PIL import Image

import yaop
from tests.formats.labels.sources import coco, noted, picture, voc, write
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label

RING = shapely.Polygon([(5.3, 5.1), (40.2, 8.6), (35.5, 40.4), (8.1, 35.7)], [[(15, 15), (25.5, 15), (20, 26.2)]])
PARTS = shapely.MultiPolygon([shapely.Point(60, 12).buffer(6, 2), shapely.Point(85, 15).buffer(7, 2)])
LEFT, RIGHT = shapely.Polygon([(10, 50), (30, 52), (30, 70)]), shapely.Polygon([(30, 52), (50, 50), (30, 70)])
SHAPES = [shapely.set_precision(shape, 1e-3) for shape in (RING, PARTS, LEFT, RIGHT)]


def label(number, shape, outlined=True):
    box = dict(zip(("x1", "y1", "x2", "y2"), shape.bounds, strict=True))
    return Label(id=number, image_id=1, category_id=1, **box, outline=outline_wkb(shape) if outlined else None)


@pytest.fixture
def folder(tmp_path):
    """One image with a ring, a landslide in two parts, two that touch, and a box with no outline."""
    picture(tmp_path / "source/a.png", seed=0)
    yaop.import_dataset(coco(tmp_path / "source/a.json", {1: "a.png"}, []), tmp_path / "dataset")
    with yaop.edit_dataset(tmp_path / "dataset") as dataset:
        labels = [label(number, shape) for number, shape in enumerate(SHAPES, 1)]
        # A person's box need not be the box around the outline.
        labels[0] = replace(labels[0], x1=2.0, y2=44.0)
        dataset.labels = dataset.labels.upsert([*labels, label(5, shapely.box(70.5, 50, 90, 70.2), outlined=False)])
    return tmp_path / "dataset"


def shapes(folder):
    labels = yaop.open_dataset(folder).labels
    return {one.id: shapely.from_wkb(one.outline) for one in labels if one.state == "accepted"}


def polygons(path, rings, *, boxes=()):
    """A LabelMe file of separate polygons, as a tool with no holes and no groups writes it."""
    drawn = [{"label": "landslide", "points": np.asarray(ring).tolist(), "shape_type": "polygon"} for ring in rings]
    drawn += [{"label": "landslide", "points": [box[:2], box[2:]], "shape_type": "rectangle"} for box in boxes]
    picture(path / "a.png", seed=0)
    return write(path / "a.json", {"shapes": drawn, "imagePath": "a.png", "imageWidth": 100, "imageHeight": 80}).parent


def outer_rings(decimals):
    return [np.round(part.exterior.coords[:-1], decimals) for part in shapely.get_parts(SHAPES)]


def mask(path, pixels):
    picture(path / "images/a.png", seed=0)
    (path / "masks").mkdir()
    Image.fromarray(pixels).save(path / "masks/a.png")
    return path


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "yolo-seg", "cvat", "labelme", "masks", "hf"])
def test_a_trip_through_any_format_changes_nothing(folder, tmp_path, format):
    with yaop.edit_dataset(folder) as dataset:
        ignored = replace(label(6, shapely.Polygon([(35.5, 55), (60, 60.5), (45, 75)])), crowd=True)
        dataset.labels = dataset.labels.upsert([ignored])
    before = yaop.open_dataset(folder).hash
    yaop.export_dataset(folder, tmp_path / "out", format=format)
    for overwrite in (False, True):
        done = yaop.import_dataset(tmp_path / "out", folder, replace=overwrite)
        assert yaop.open_dataset(folder).hash == before, done.notes
        assert not noted(done, "differ")


@pytest.mark.parametrize("decimals", [0, 2])
def test_filled_holes_separated_parts_and_rounding_are_not_edits(folder, tmp_path, decimals):
    before = yaop.open_dataset(folder).hash
    source = polygons(tmp_path / "back", outer_rings(decimals), boxes=[(70.5, 50, 90, 70.2)])
    yaop.import_dataset(source, folder, replace=True)
    assert yaop.open_dataset(folder).hash == before


def test_an_edited_outline_is_an_edit_and_keeps_the_hole_that_the_tool_could_not_show(folder, tmp_path):
    before, rings = shapes(folder), outer_rings(2)
    rings[0] = np.where(rings[0] == 40.2, 48, rings[0])
    source = polygons(tmp_path / "back", rings, boxes=[(70.5, 50, 90, 70.2)])
    assert noted(yaop.import_dataset(source, folder), "Outlines that differ")
    assert shapes(folder) == before
    assert noted(yaop.import_dataset(source, folder, replace=True), "Outlines changed to the source's: 1")
    after = shapes(folder)
    assert (after[1].bounds[2], len(after[1].interiors)) == (48, 1)
    assert after | {1: None} == before | {1: None}
    assert not noted(yaop.import_dataset(source, folder), "differ")


def test_painting_on_a_mask_edits_only_the_landslide_that_was_painted(folder, tmp_path):
    before = shapes(folder)
    yaop.export_dataset(folder, tmp_path / "out", format="masks")
    (file,) = (tmp_path / "out/masks").rglob("*.png")
    with Image.open(file) as image:
        image.load()
    image.paste(1, (42, 51, 56, 56))
    image.save(file)
    yaop.import_dataset(tmp_path / "out", folder, replace=True)
    after = shapes(folder)
    assert after[4].bounds[2] == 56
    assert after | {4: None} == before | {4: None}
    assert not noted(yaop.import_dataset(tmp_path / "out", folder), "differ")


def test_a_moved_box_keeps_its_outline(folder, tmp_path):
    picture(tmp_path / "back/a.png", seed=0)
    voc(tmp_path / "back/a.xml", ("landslide", 4, 4, 42, 42))
    yaop.import_dataset(tmp_path / "back", folder, replace=True)
    moved = yaop.open_dataset(folder).labels.by_id[1]
    assert (moved.x1, moved.outline) == (4, outline_wkb(SHAPES[0]))


def test_masks_give_boxes_their_outlines_only_where_that_is_clear(tmp_path):
    picture(tmp_path / "boxes/a.png", seed=0)
    boxes = [(5, 5, 25, 25), (40, 5, 70, 25), (5, 50, 25, 70), (25, 50, 45, 70)]
    voc(tmp_path / "boxes/a.xml", *(("landslide", *box) for box in boxes))
    yaop.import_dataset(tmp_path / "boxes", folder := tmp_path / "dataset")
    pixels = np.zeros((80, 100), np.uint8)
    # One patch for the first box, two for the second, one across the last two, and one with no box.
    pixels[5:24, 6:25] = pixels[5:25, 40:56] = pixels[5:25, 58:70] = pixels[50:70, 5:45] = pixels[60:70, 80:90] = 255
    done = yaop.import_dataset(mask(tmp_path / "painted", pixels), folder)
    found = yaop.open_dataset(folder)
    areas = {
        (one.x1, one.y1, one.x2, one.y2): one.outline and shapely.from_wkb(one.outline).area for one in found.labels
    }
    assert areas == dict(zip([*boxes, (80, 60, 90, 70)], [361, 560, None, None, 100], strict=True))
    assert noted(done, "gained the source's outline: 2")
    assert noted(done, "not clear which")
    yaop.import_dataset(tmp_path / "painted", folder)
    assert yaop.open_dataset(folder).hash == found.hash


@pytest.mark.parametrize(("box", "images"), [((20, 20, 60, 40), 1), ((100, 100, 120, 120), 2)])
def test_masks_of_a_smaller_copy_in_other_colours_are_scaled_if_the_labels_agree(tmp_path, box, images):
    small = np.random.default_rng(0).integers(0, 200, (8, 10, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    voc(tmp_path / "boxes/a.xml", ("slides", *box), size=(200, 160))
    Image.fromarray(small.repeat(2, 0).repeat(2, 1)).save(tmp_path / "boxes/a.png")
    yaop.import_dataset(tmp_path / "boxes", folder := tmp_path / "dataset")
    pixels = np.zeros((80, 100), np.uint8)
    pixels[10:20, 10:30] = 255
    Image.fromarray(small // 2 + 50).save(mask(tmp_path / "painted", pixels) / "images/a.png")
    yaop.import_dataset(tmp_path / "painted", folder)
    assert len(yaop.open_dataset(folder).images) == images
    assert images == 2 or [shape.bounds for shape in shapes(folder).values()] == [box]


def test_real_masks_give_their_boxes_the_hash_of_a_fresh_import(real_data, tmp_path):
    yaop.import_dataset(real_data / "hokkaido", folder := tmp_path / "dataset")
    fresh = yaop.open_dataset(folder)
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.with_column("outline", [None] * len(dataset.labels))
    assert noted(yaop.import_dataset(real_data / "hokkaido", folder), "gained the source's outline: 770")
    assert yaop.open_dataset(folder).hash == fresh.hash
