"""Unmapped ground leaves and enters a dataset by its shape, and never as the box around it."""

import json
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools.coco import COCO

import yaop
from tests.formats.labels.sources import boxes, coco, noted, picture, raster, regions, write
from yaop.formats.labels.pixel_outlines import outline_of, polygons_of
from yaop.formats.pictures import read_pixels
from yaop.geometry.tracing import filled, traced
from yaop.records.unmapped import unmapped_region

FORMATS = ["coco", "voc", "yolo", "cvat", "labelme"]
COLLAR = shapely.box(0, 0, 100, 80) - shapely.box(10, 10, 90, 70)


@pytest.fixture
def collared(source, out, load):
    """Image 1 has an unmapped collar of 10 px, a true box that reaches into it, and a crowd. Image 2 is empty."""
    picture(source / "a.png")
    picture(source / "b.png")
    rows = [{"bbox": [5, 20, 20, 20]}, {"bbox": [60, 40, 10, 10], "iscrowd": 1}]
    coco(source / "labels.json", {1: "a.png", 2: "b.png"}, rows)
    load()
    with yaop.edit_dataset(out) as dataset:
        dataset.labels = dataset.labels.upsert([unmapped_region(1, 1, COLLAR)])
    return out


@pytest.mark.parametrize("form", FORMATS)
def test_an_export_greys_the_shape_and_spares_true_boxes(collared, source, tmp_path, form):
    result = yaop.export_dataset(collared, tmp_path / "e", format=form)
    original = read_pixels(source / "a.png")
    expected = np.full_like(original, 114)
    expected[10:70, 10:90], expected[20:40, 5:25] = original[10:70, 10:90], original[20:40, 5:25]
    if form not in ("coco", "voc"):
        expected[40:50, 60:70] = 114
    assert (read_pixels(next(tmp_path.glob("e/**/a.png"))) == expected).all()
    assert (result.labels, result.unmapped) == (1, 1)
    assert noted(result, "unmapped ground was greyed out: 1")


def test_other_tools_see_no_box_around_the_region(collared, tmp_path):
    yaop.export_dataset(collared, tmp_path / "coco", format="coco")
    annotations = COCO(tmp_path / "coco/annotations/instances_default.json").anns.values()
    assert sorted(row["bbox"] for row in annotations) == [[5, 20, 20, 20], [60, 40, 10, 10]]
    yaop.export_dataset(collared, tmp_path / "voc", format="voc")
    assert (tmp_path / "voc/Annotations/a.xml").read_text().count("<object>") == 2


@pytest.mark.parametrize("form", FORMATS)
def test_the_shape_comes_back_from_an_export(collared, tmp_path, form):
    yaop.export_dataset(collared, tmp_path / "e", format=form)
    yaop.import_dataset(tmp_path / "e", tmp_path / "back")
    for truth in (tmp_path / "e", tmp_path / "back"):
        (region,) = regions(truth)
        assert region.equals(COLLAR)
    before = yaop.open_dataset(collared).hash
    for replace in (False, True):
        yaop.import_dataset(tmp_path / "e", collared, replace=replace)
        assert yaop.open_dataset(collared).hash == before


def test_a_large_box_is_not_taken_for_the_region(collared, source, load):
    coco(source / "labels.json", {1: "a.png"}, [{"bbox": [2, 2, 96, 76]}])
    load()
    assert ("landslide", 2, 2, 98, 78) in boxes(collared)["a.png"]
    assert regions(collared)[0].equals(COLLAR)


@pytest.mark.parametrize("form", FORMATS)
def test_an_image_with_no_pixels_to_grey_is_left_out(collared, tmp_path, form):
    shutil.rmtree(collared / "blobs")
    result = yaop.export_dataset(collared, tmp_path / "e", format=form)
    assert (result.images, result.labels, result.ignored) == (1, 0, 0)
    assert noted(result, "no pixels to grey: 1 (first: a.png)")


@pytest.mark.parametrize("shape", [[[]], [[[[0, 0], [1, 1]]]], [[[[0, 0], [9, 9], [9, 0], [0, 9], [0, 0]]]], "left"])
def test_a_damaged_shape_is_refused(source, load, shape):
    document = json.loads(coco(source / "labels.json", {1: "a.png"}, []).read_text())
    document["images"][0]["unmapped"] = shape
    write(source / "labels.json", document)
    with pytest.raises(yaop.InputError, match=r"labels\.json.*unmapped"):
        load()


def with_collar(value, inside=0):
    values = np.full((80, 100), value, float)
    values[10:70, 10:90] = inside
    return values


@pytest.mark.parametrize(
    ("name", "bands", "dtype", "options"),
    [
        ("a.tif", [with_collar(255)], "uint8", {"nodata": 255}),
        ("a.png", [with_collar(255)], "uint8", {"nodata": 255}),
        ("a.tif", [with_collar(255)] * 3, "uint8", {"nodata": 255}),
        ("a.tif", [with_collar(65535)], "uint16", {"nodata": 65535}),
        ("a.tif", [with_collar(np.nan)], "float32", {}),
        ("a.tif", [with_collar(-9999)], "int16", {}),
        ("a.tif", [with_collar(1)], "uint8", {"valid": with_collar(0, 1) > 0}),
        ("a.tif", [with_collar(0), with_collar(0, 255)], "uint8", {"alpha": "yes"}),
    ],
)
@pytest.mark.parametrize("scar", [False, True])
def test_no_data_in_a_mask_is_unmapped_ground(source, out, load, name, bands, dtype, options, scar):
    bands = np.array(bands)
    bands[: 3 if len(bands) == 3 else 1, 20:30, 40:60] = scar
    picture(source / "images/a.jpg")
    raster(source / "masks" / name, bands, dtype, **options)
    assert load().labels == scar
    for truth in map(yaop.load_truth, (source, out)):
        assert truth.boxes.xyxy[~truth.boxes.crowd].tolist() == [[40, 20, 60, 30]] * scar
    assert regions(out)[0].equals(COLLAR)
    assert regions(source)[0].equals(COLLAR)


@pytest.mark.parametrize(("background", "dtype"), [(0, "uint8"), (255, "uint8"), (-9999, "float32")])
def test_no_data_is_the_background_where_a_gis_made_it_so(source, out, load, background, dtype):
    for name, inside in (("a", 1), ("empty", background)):
        picture(source / f"images/{name}.jpg")
        raster(source / f"masks/{name}.tif", [with_collar(background, inside)], dtype, nodata=background)
    load()
    assert boxes(out) == {"a.jpg": [("landslide", 10, 10, 90, 70)], "empty.jpg": []}


def test_a_void_value_keeps_its_shape_at_the_size_of_the_image(source, out, load):
    picture(source / "images/a.jpg", (200, 160))
    picture(source / "images/b.jpg")
    (source / "masks").mkdir()
    Image.fromarray(with_collar(255).astype(np.uint8)).save(source / "masks/a.png")
    Image.fromarray(with_collar(0, 1).astype(np.uint8)).save(source / "masks/b.png")
    with pytest.raises(yaop.InputError, match="values 1, 255"):
        load()
    assert load(classes="landslide,-").labels == 1
    assert regions(out)[0].equals(shapely.box(0, 0, 200, 160) - shapely.box(20, 20, 180, 140))


def test_a_traced_outline_is_valid_and_fills_the_same_pixels():
    mask = np.random.default_rng(0).random((40, 50)) < 0.55
    outline = outline_of(polygons_of(traced(mask)), "noise")
    assert outline.area == mask.sum()
    assert (filled(outline, 40, 50) == mask).all()


def test_labelmes_ignore_label_is_unmapped_ground(source, out, load):
    picture(source / "a.jpg")
    triangle = {"label": "__ignore__", "points": [[0, 0], [100, 0], [0, 80]], "shape_type": "polygon"}
    write(source / "a.json", {"shapes": [triangle], "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 80})
    assert load().labels == 0
    assert regions(out)[0].equals(shapely.Polygon(triangle["points"]))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_greyed_export_is_recognised_after_its_labels_change(source, tmp_path, out, load, suffix):
    picture(source / f"a{suffix}")
    coco(source / "labels.json", {1: f"a{suffix}"}, [{"bbox": [5, 20, 10, 10]}])
    load()
    with yaop.edit_dataset(out) as dataset:
        dataset.labels = dataset.labels.upsert([unmapped_region(1, 1, COLLAR)])
    yaop.export_dataset(out, tmp_path / "e", format="yolo")
    write(tmp_path / "e/labels/default/a.txt", "0 0.5 0.5 0.1 0.1")
    for _ in range(2):
        assert yaop.import_dataset(tmp_path / "e", out, replace=True).new_images == 0
    picture(tmp_path / f"e/images/default/a{suffix}", seed=1)
    assert yaop.import_dataset(tmp_path / "e", out).new_images == 1
