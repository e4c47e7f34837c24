"""Outlines as other tools write them, sound and bad."""

import base64
import io
import json

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import yaop
from tests.formats.labels.sources import boxes, coco, noted, outlines, picture, regions, write
from yaop.geometry.tracing import filled

TRIANGLE = [(10, 10), (50, 10), (10, 40)]
BOW_TIE = [(10, 10), (30, 30), (30, 10), (10, 30)]


def write_polygon(source, form, points, size=(100, 80)):
    """One polygon on the image `a.jpg`, whose labels declare this size."""
    width, height = size
    if form == "coco":
        (x1, y1), (x2, y2) = np.min(points, axis=0).tolist(), np.max(points, axis=0).tolist()
        row = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "iscrowd": 0, "segmentation": [np.ravel(points).tolist()]}
        content = json.loads(coco(source / "a.json", {1: "a.jpg"}, [row]).read_text())
        content["images"][0] |= {"width": width, "height": height}
        write(source / "a.json", content)
    elif form == "labelme":
        shape = {"label": "landslide", "shape_type": "polygon", "points": np.array(points).tolist()}
        write(source / "a.json", {"shapes": [shape], "imagePath": "a.jpg", "imageWidth": width, "imageHeight": height})
    elif form == "cvat":
        cvat(source, f'<polygon label="landslide" points="{";".join(f"{x},{y}" for x, y in points)}"/>', size)
    else:
        write(source / "a.txt", "0 " + " ".join(f"{x / width:.6f} {y / height:.6f}" for x, y in points))


def cvat(source, shapes, size=(100, 80)):
    image = '<image name="a.jpg" width="{}" height="{}">'.format(*size)
    write(source / "annotations.xml", f"<annotations>{image}{shapes}</image></annotations>")


def labelme(source, *shapes):
    rows = [{"label": "landslide"} | shape for shape in shapes]
    write(source / "a.json", {"shapes": rows, "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 80})


@pytest.mark.parametrize("form", ["coco", "labelme", "cvat", "yolo"])
@pytest.mark.parametrize(
    ("points", "area", "note"),
    [
        (TRIANGLE, 600, None),
        (BOW_TIE, 200, "cross themselves"),
        ([(90, 10), (110, 10), (110, 20), (90, 20)], 100, "cut at its edge"),
        ([(105, 10), (110, 10), (110, 20)], None, "lie outside their image"),
        ([(10, 10), (20, 10), (30, 10)], None, "Outlines with no area"),
    ],
)
def test_a_polygon_is_kept_or_mended_and_reported(source, out, load, form, points, area, note):
    picture(source / "a.jpg")
    write_polygon(source, form, points)
    imported = load()
    [outline] = outlines(out)
    assert (outline and outline.area) == area
    assert noted(imported, note) if note else not noted(imported, "Outlines")


@pytest.mark.parametrize("form", ["coco", "labelme", "cvat", "yolo"])
def test_too_many_points_are_refused_with_their_place(source, out, load, form, monkeypatch):
    monkeypatch.setattr("yaop.geometry.mending.MOST_POINTS", 3)
    picture(source / "a.jpg")
    write_polygon(source, form, BOW_TIE)
    with pytest.raises(yaop.InputError, match=r"(entry|shape|line) 1: the outline has 4 points"):
        load()
    assert not out.exists()


def test_a_scribble_is_refused_before_it_is_mended(source, load):
    write_polygon(source, "labelme", np.random.default_rng(0).uniform(0, 80, (5000, 2)))
    with pytest.raises(yaop.InputError, match="shape 1: the outline is too tangled"):
        load()


@pytest.mark.parametrize("form", ["coco", "labelme", "cvat"])
def test_outlines_are_turned_and_scaled_as_their_boxes_are(tmp_path, form):
    picture(tmp_path / "turned/a.jpg", orientation=6)
    write_polygon(tmp_path / "turned", form, TRIANGLE)
    picture(tmp_path / "scaled/a.jpg", (50, 40))
    write_polygon(tmp_path / "scaled", form, TRIANGLE)
    for name, points in {"turned": [(70, 10), (70, 50), (40, 10)], "scaled": [(5, 5), (25, 5), (5, 20)]}.items():
        yaop.import_dataset(tmp_path / name, tmp_path / f"{name}-set", coordinates="declared")
        [outline] = outlines(tmp_path / f"{name}-set")
        assert outline.equals(shapely.Polygon(points))
        assert boxes(tmp_path / f"{name}-set")["a.jpg"] == [("landslide", *outline.bounds)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_truth_from_a_coco_file_has_the_pixels_that_pycocotools_draws(source):
    random, rows = np.random.default_rng(0), []
    for _ in range(150):
        rings = [random.uniform(-15, 115, 2 * random.integers(3, 7)) for _ in range(random.integers(1, 4))]
        rows.append([ring.round(random.integers(0, 3)).tolist() for ring in rings])
    runs = coco_masks.encode(np.asfortranarray(random.random((80, 100)) < 0.5, np.uint8))
    rows += [runs | {"counts": runs["counts"].decode()}, [[1, 1, 9, 9, 5, 5]]]
    rows += [{"size": [80, 100], "counts": counts} for counts in ([83, 4, 76, 4, 7833], [8000])]
    annotations = [{"bbox": [0, 0, 9, 9], "area": 1, "iscrowd": 0, "segmentation": row} for row in rows]
    file = coco(source / "truth.json", {1: "a.jpg"}, annotations)
    peer, found = COCO(file), yaop.load_truth(file).boxes
    assert found.has_outline.all()
    for annotation, shape in zip(peer.dataset["annotations"], found.shapes, strict=True):
        assert shape.is_valid
        assert (filled(shape, 80, 100) == peer.annToMask(annotation)).all()


@pytest.mark.parametrize(
    "segmentation",
    [{"size": [80, 100], "counts": [5, 5]}, {"size": [2, 2], "counts": [0, 4]}, {"counts": "1"}, [[1, 2, 3]], "yes", 7],
)
def test_a_segmentation_that_cannot_be_read_leaves_its_box_and_is_named(source, out, load, segmentation):
    coco(source / "a.json", {1: "a.jpg"}, [{"bbox": [1, 1, 2, 2], "segmentation": segmentation}])
    assert any("only their boxes" in note and "entry 1" in note for note in load().notes)
    assert outlines(out) == [None]


def test_cvat_masks_groups_ellipses_and_rotated_boxes(source, out, load):
    cvat(
        source,
        """<mask label="a" rle="1, 3, 1, 1" left="3" top="4" width="3" height="2"/>
        <polygon label="a" points="10,10;14,10;10,14" group_id="1"/>
        <polygon label="A " points="20,10;24,10;20,14" group_id="1"/>
        <box label="a" xtl="30" ytl="35" xbr="70" ybr="45" rotation="30"/>
        <ellipse label="a" cx="80" cy="60" rx="15" ry="5" rotation="90"/>
        <box label="a" xtl="90" ytl="0" xbr="91" ybr="1" group_id="2"/>
        <box label="a" xtl="95" ytl="0" xbr="96" ybr="1" group_id="2"/>""",
    )
    load()
    mask, group, turned, ellipse, *plain = outlines(out)
    assert filled(mask, 80, 100)[4:6, 3:6].tolist() == [[0, 1, 1], [1, 0, 1]]
    assert (group.area, group.bounds, plain) == (16, (10, 10, 24, 14), [None, None])
    # CVAT turns a shape clockwise, so the box's right end goes down.
    assert turned.area == pytest.approx(400)
    assert turned.contains(shapely.Point(65, 49))
    assert (ellipse.bounds, ellipse.area) == ((75, 45, 85, 75), pytest.approx(75 * np.pi, rel=1e-3))


def test_a_cvat_mask_with_wrong_runs_is_refused(source, load):
    cvat(source, '<mask label="a" rle="1, 3" left="3" top="4" width="3" height="2"/>')
    with pytest.raises(yaop.InputError, match="line 1: the mask's rle does not add up"):
        load()


def test_labelme_masks_circles_and_holes(source, out, load):
    Image.fromarray(np.array([[0, 1, 1], [1, 1, 0]], np.uint8)).save(png := io.BytesIO(), "PNG")
    mask = {"shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()}
    labelme(
        source,
        mask | {"points": [[3, 4], [5, 5]]},
        {"points": TRIANGLE},
        {"label": "_background_", "shape_type": "rectangle", "points": [[12, 12], [14, 17]]},
        {"shape_type": "circle", "points": [[70, 40], [73, 44]]},
        mask | {"label": "__ignore__", "points": [[90, 70], [92, 71]]},
    )
    assert load().classes == ["landslide"]
    mask, holed, circle = outlines(out)
    assert filled(mask, 80, 100)[4:6, 3:6].tolist() == [[0, 1, 1], [1, 1, 0]]
    assert (holed.area, circle.area, regions(out)[0].area) == (590, pytest.approx(25 * np.pi, rel=1e-3), 4)
    assert boxes(out)["a.jpg"][0] == ("landslide", 3, 4, 6, 6)


def test_a_rectangle_among_the_parts_of_a_group_is_never_filled(source, out, load):
    rectangle = {"shape_type": "rectangle", "points": [[60, 60], [70, 70]], "group_id": 1}
    labelme(source, {"points": TRIANGLE, "group_id": 1}, rectangle)
    assert noted(load(), "rectangle among their parts")
    assert (outlines(out), boxes(out)["a.jpg"]) == ([None], [("landslide", 10, 10, 70, 70)])
