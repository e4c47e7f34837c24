"""Outlines that are exported and imported again."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools.coco import COCO

import yaop
from tests.formats.labels.sources import boxes, coco, noted, outlines, picture, write
from yaop.formats.labels.greying import GREY
from yaop.geometry.mending import mend_outline
from yaop.geometry.ring_joining import joined_ring
from yaop.geometry.tracing import filled, traced

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

FORMATS = ["coco", "yolo-seg", "cvat", "labelme", "masks"]
HOLED = shapely.Polygon([(5.5, 5.25), (40, 8), (30.1, 40)], [[(22, 12), (30, 12), (28, 20.7)]])
PARTS = shapely.MultiPolygon([shapely.Polygon([(x, 5), (x + 9.3, 6), (x, 20)]) for x in (50, 70)])


def save_mask(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values.astype(np.uint8)).save(path)


def dataset_of(source, out, *labels):
    """A dataset of `a.png`. Each label is an outline or None, and further keys of a COCO annotation."""
    picture(source / "a.png")
    rows = [
        {"segmentation": [joined_ring(part).ravel().tolist() for part in shapely.get_parts(outline)]} | keys
        for outline, keys in labels
    ]
    coco(source / "labels.json", {1: "a.png"}, rows, {1: "soil", 2: "rock"})
    yaop.import_dataset(source, out)
    return out


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Random masks of ten classes and ignored pixels, and the dataset that they make."""
    folder, masks = tmp_path_factory.mktemp("noisy"), {}
    for seed in range(12):
        random = np.random.default_rng(seed)
        size = random.integers(1, 24, 2)
        values = random.integers(1, 11 if seed % 3 == 0 else 2, size) * (random.random(size) < (seed + 1) / 12)
        masks[f"{seed}.png"] = np.where(random.random(size) < 0.05 * (seed % 2), 255, values)
        picture(folder / f"source/images/{seed}.png", size[::-1])
        save_mask(folder / f"source/masks/{seed}.png", masks[f"{seed}.png"])
    write(folder / "source/yaop-masks.json", {"classes": {n: f"class {n}" for n in range(1, 11)}, "ignored": 255})
    yaop.import_dataset(folder / "source", folder / "dataset")
    return folder / "dataset", masks


@pytest.mark.parametrize("form", FORMATS)
def test_masks_come_back_with_the_same_pixels_through_every_format(noisy, tmp_path, form):
    dataset, masks = noisy
    yaop.export_dataset(dataset, tmp_path / "export", format=form)
    assert not noted(yaop.import_dataset(tmp_path / "export", tmp_path / "back"), "Outlines")
    assert not noted(yaop.export_dataset(tmp_path / "back", tmp_path / "masks", format="masks"), "Outlines")
    for name, mask in masks.items():
        assert np.array_equal(Image.open(tmp_path / "masks/masks/default" / name), mask)
    assert boxes(tmp_path / "back") == boxes(dataset)


@pytest.mark.parametrize("seed", range(20))
def test_a_joined_ring_gives_back_its_holes_and_parts(seed):
    random = np.random.default_rng(seed)
    outline = traced(random.random((20, 20)) < random.uniform(0.1, 0.9))
    mended = mend_outline(shapely.Polygon(joined_ring(outline)), "ring")
    assert (mended.faults, mended.outline.symmetric_difference(outline).area) == ((), pytest.approx(0))


@pytest.mark.parametrize("form", ["coco", "cvat", "labelme"])
def test_polygons_keep_their_pixels_and_boxes_that_differ_from_them(source, out, tmp_path, form):
    own_box = shapely.Polygon([(10, 50), (30, 55.5), (15, 70)]), {"bbox": [8, 48, 30, 30]}
    dataset_of(source, out, (HOLED, {}), own_box, (PARTS, {}), (None, {"bbox": [60, 50, 20, 20]}))
    exported = yaop.export_dataset(out, tmp_path / "export", format=form)
    assert noted(exported, "with holes")
    assert noted(exported, "Boxes with no outline")
    yaop.import_dataset(tmp_path / "export", tmp_path / "back")
    holed, triangle, parts, bare = outlines(tmp_path / "back")
    assert (filled(holed, 80, 100) == filled(HOLED, 80, 100)).all()
    assert triangle.equals(own_box[0])
    assert parts.equals(PARTS)
    assert bare is None
    assert boxes(tmp_path / "back") == boxes(out)


def test_pycocotools_draws_the_coco_export_and_a_crowd_keeps_its_shape(source, out, tmp_path):
    dataset_of(source, out, (HOLED, {}), (PARTS, {"iscrowd": 1}))
    yaop.export_dataset(out, tmp_path / "export", format="coco")
    peer = COCO(tmp_path / "export/annotations/instances_default.json")
    for annotation in peer.dataset["annotations"]:
        assert isinstance(annotation["segmentation"], dict)
        assert (peer.annToMask(annotation) == filled(PARTS if annotation["iscrowd"] else HOLED, 80, 100)).all()
    assert sorted(annotation["iscrowd"] for annotation in peer.dataset["annotations"]) == [0, 1]


def test_a_crowd_that_covers_no_pixel_keeps_its_outline_in_coco(source, out, tmp_path):
    dataset_of(source, out, (sliver := shapely.box(5, 0, 30, 0.2), {"iscrowd": 1}))
    yaop.export_dataset(out, tmp_path / "export", format="coco")
    yaop.import_dataset(tmp_path / "export", tmp_path / "back")
    assert outlines(tmp_path / "back")[0].equals(sliver)


def test_a_box_with_no_outline_is_ignored_and_never_filled(source, out, tmp_path):
    inside = shapely.box(12, 52, 16, 56)
    dataset_of(source, out, (None, {"bbox": [10, 50, 20, 20]}), (inside, {"category_id": 2}), (PARTS, {"iscrowd": 1}))
    expected = 255 * filled(PARTS, 80, 100)
    expected[50:70, 10:30], expected[52:56, 12:16] = 255, 2
    for form in ("masks", "yolo-seg"):
        exported = yaop.export_dataset(out, tmp_path / form, format=form)
        assert (exported.labels, exported.ignored, exported.greyed) == (1, 2, 2 * (form == "yolo-seg"))
        assert noted(exported, "Boxes with no outline, which are ignored")
    assert np.array_equal(Image.open(tmp_path / "masks/masks/default/a.png"), expected)
    assert (tmp_path / "masks/images/default/a.png").read_bytes() == (source / "a.png").read_bytes()
    is_grey = (np.array(Image.open(tmp_path / "yolo-seg/images/default/a.png")) == GREY).all(axis=2)
    assert np.array_equal(is_grey, expected == 255)
    [line] = (tmp_path / "yolo-seg/labels/default/a.txt").read_text().splitlines()
    assert shapely.Polygon(np.array(line.split()[1:], float).reshape(-1, 2) * (100, 80)).area == pytest.approx(16)
    assert yaop.import_dataset(tmp_path / "yolo-seg", out).new_images == 0


def test_the_account_names_what_a_format_cannot_hold(source, out, tmp_path):
    touching = [(shapely.box(x, 50, x + 10, 60), {}) for x in (10, 20)]
    over = shapely.box(12, 52, 14, 54), {"category_id": 2, "bbox": [9, 49, 9, 9]}
    dataset_of(source, out, (HOLED, {}), (PARTS, {}), *touching, over)
    for form, findings in {
        "masks": ["touch another", "another class", "parts are separate", "not the box around"],
        "yolo-seg": ["with holes", "several parts", "not the box around"],
        "voc": ["left behind"],
        "yolo": ["left behind"],
    }.items():
        notes = [note for note in yaop.export_dataset(out, tmp_path / form, format=form).notes if "a.png" in note]
        assert sorted(next(words for words in findings if words in note) for note in notes) == sorted(findings)


@pytest.mark.parametrize("form", ["masks", "yolo-seg"])
def test_a_dataset_of_boxes_is_not_exported_as_outlines(source, out, tmp_path, form):
    dataset_of(source, out, (None, {"bbox": [10, 50, 20, 20]}))
    with pytest.raises(yaop.InputError, match="no accepted outlines"):
        yaop.export_dataset(out, tmp_path / "export", format=form)
    assert not (tmp_path / "export").exists()


def test_exported_masks_keep_odd_names_unused_classes_and_a_turned_image(source, out, tmp_path):
    names = {1: "a_mask.jpg", 2: "labels/a.jpg", 3: "a.jpg"}
    for name in names.values():
        picture(source / name, (80, 100), orientation=6)
    rows = [{"image_id": id, "category_id": 2, "segmentation": [[id, 5, 20, 5, 20, 9, id, 9]]} for id in names]
    yaop.import_dataset(coco(source / "labels.json", names, rows, {1: "soil", 2: "rock"}), out)
    yaop.export_dataset(out, tmp_path / "masks", format="masks")
    assert json.loads((tmp_path / "masks/yaop-masks.json").read_text())["classes"] == {"1": "soil", "2": "rock"}
    assert yaop.import_dataset(tmp_path / "masks", tmp_path / "back").classes == ["soil", "rock"]
    assert boxes(tmp_path / "back") == boxes(out)


def test_ultralytics_loads_the_masks_of_the_segmentation_export(source, out, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    pytest.importorskip("yaop.detectors.networks.ultralytics_import")
    from ultralytics.data import YOLODataset

    dataset_of(source, out, (HOLED, {}), (PARTS, {"category_id": 2}), (None, {"bbox": [60, 50, 20, 20]}))
    yaop.export_dataset(out, tmp_path / "export", format="yolo-seg")
    data = {"names": {0: "soil", 1: "rock"}, "channels": 3}
    folder = str(tmp_path / "export/images/default")
    loaded = YOLODataset(folder, data=data, task="segment", imgsz=400, augment=False)[0]
    assert loaded["cls"].ravel().tolist() == [0, 1]
    for number, outline in enumerate((HOLED, PARTS), 1):
        # The image is padded to a square of 400 px, and the masks are a quarter of that size.
        theirs, ours = loaded["masks"][0, 10:90].numpy() == number, filled(outline, 80, 100)
        assert (theirs & ours).sum() / (theirs | ours).sum() > 0.85
    assert not loaded["masks"][0, 10 + 14, 26]
