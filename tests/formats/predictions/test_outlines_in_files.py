import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from tests.formats.labels.sources import coco, write
from yaop import Boxes, InputError, Predictions
from yaop.dataset.truth_sources import load_truth
from yaop.evaluation.prediction_sources import load_predictions, read_predictions
from yaop.formats.predictions.writing import write_predictions
from yaop.geometry.ring_joining import joined_ring
from yaop.geometry.tracing import run_lengths_of

MASK = np.zeros((80, 100), np.uint8, "F")
MASK[10:40, 20:70], MASK[20:30, 30:40] = 1, 0
RUNS = coco_masks.encode(MASK)
COMPRESSED = {"size": [80, 100], "counts": RUNS["counts"].decode()}
PLAIN = {"size": [80, 100], "counts": [85, 10, 70, 5, 7830]}
TRIANGLE = [10.3, 10, 60, 12.7, 30, 50]
POLYGONS = [
    [TRIANGLE],
    [TRIANGLE, [20, 5, 70.5, 20, 40, 33]],
    [[10, 10, 50, 50, 50, 10, 10, 50]],
    [[-9, 5, 130, 20, 40, 95]],
]


@pytest.fixture
def truth(tmp_path):
    return load_truth(coco(tmp_path / "truth.json", {5: "a.jpg"}, [], {7: "rock fall"}))


def results(tmp_path, segmentations, **keys):
    entries = [{"image_id": 5, "category_id": 7, "score": 0.5, "segmentation": one, **keys} for one in segmentations]
    return write(tmp_path / "found.json", entries)


def counts(boxes):
    stored = boxes.outline.stored
    return [
        (one if isinstance(one, dict) else run_lengths_of(shapely.from_wkb(one), 80, 100))["counts"] for one in stored
    ]


@pytest.mark.parametrize("suffix", [".json", ".parquet"])
@pytest.mark.parametrize(
    ("segmentations", "keys"),
    [([COMPRESSED, PLAIN, *POLYGONS], {"bbox": [1, 2, 30, 40]}), ([COMPRESSED, {**PLAIN, "counts": "Pj7"}], {})],
)
def test_results_have_the_pixels_boxes_and_areas_of_pycocotools(tmp_path, truth, segmentations, keys, suffix):
    path = results(tmp_path, segmentations, **keys)
    peer, found = COCO(tmp_path / "truth.json").loadRes(str(path)), read_predictions(path, truth)
    write_predictions(tmp_path / f"again{suffix}", found)
    again, expected = read_predictions(tmp_path / f"again{suffix}", truth), list(peer.anns.values())
    for boxes in (found.boxes, again.boxes):
        assert counts(boxes) == [counts_of(peer.annToRLE(one)) for one in expected]
        assert boxes.xyxy.tolist() == [[x, y, x + w, y + h] for x, y, w, h in (one["bbox"] for one in expected)]
    assert found.boxes.area.tolist() == [one["area"] for one in expected]
    assert suffix == ".json" or again.boxes.area.tolist() == found.boxes.area.tolist()


def counts_of(runs):
    return runs["counts"].encode() if isinstance(runs["counts"], str) else runs["counts"]


def test_bad_polygons_are_reported_with_their_entry(tmp_path, truth, caplog):
    boxes = read_predictions(results(tmp_path, [*POLYGONS, [[1, 1, 5, 5]]]), truth).boxes
    assert shapely.is_valid(boxes.shapes).all()
    assert (boxes.xyxy[0].tolist(), boxes.shapes[-1].area) == ([10.3, 10, 60, 50], 0)
    assert [("entry 3" in line, "entry 4" in line) for line in caplog.messages] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({**COMPRESSED, "size": [100, 80]}, "the mask is 80 px wide and 100 px high"),
        ({**COMPRESSED, "counts": COMPRESSED["counts"][:-2]}, "run lengths"),
        ({**COMPRESSED, "counts": str(RUNS["counts"])}, "run lengths"),
        ({**PLAIN, "counts": [85, 10]}, "run lengths"),
        ({**PLAIN, "counts": [8001, -1]}, "counts"),
        ({"counts": "Pj7"}, "size"),
        ([[1, 2, 3, 4, 5, 6, 7]], "segmentation"),
        ([[1, 2, 3, 4, 5, float("nan")]], "not a position"),
        ([[1, 2, 3, 4, 5, 1e9]], "not a position"),
        ([[0.1, 0.2, 0.9, 0.2, 0.5, 0.7]], "looks normalised"),
        ([[1, 2, 3, 9] * 100_000], "200,00. points"),
    ],
)
def test_a_bad_segmentation_is_refused_unless_only_boxes_are_needed(tmp_path, truth, segmentation, message):
    path = results(tmp_path, [COMPRESSED, segmentation], bbox=[1, 2, 30, 40])
    with pytest.raises(InputError, match=f"found.json, entry 2.*{message}"):
        read_predictions(path, truth)
    assert read_predictions(path, truth, outlines=False).boxes.xyxy.tolist() == [[1, 2, 31, 42]] * 2


def test_boxes_alone_can_be_read_from_masks_alone(tmp_path, truth):
    boxes = read_predictions(results(tmp_path, [COMPRESSED]), truth, outlines=False).boxes
    assert (boxes.xyxy.tolist(), boxes.outline) == ([[20, 10, 70, 40]], None)
    with pytest.raises(InputError, match="entry 2 needs a bbox"):
        read_predictions(results(tmp_path, [COMPRESSED, []]), truth)


def test_shapes_on_images_of_unknown_size_keep_their_holes_in_json(tmp_path, truth, caplog):
    ring = shapely.box(20, 10, 70, 40).difference(shapely.box(30, 20, 40, 30))
    boxes = Boxes.of([ring.bounds] * 2, image_id=5, category_id=7, outline=[ring, None])
    write_predictions(tmp_path / "found.json", Predictions(boxes))
    back = read_predictions(tmp_path / "found.json", truth).boxes
    assert (counts(back[:1]), back.has_outline.tolist(), caplog.text) == ([RUNS["counts"]], [True, False], "")
    assert "segmentation" not in json.loads((tmp_path / "found.json").read_bytes())[1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"mask_counts": ["5"], "mask_height": [80], "mask_width": [100]}, "row 1: .*run lengths"),
        ({"mask_counts": ["Pj7"]}, "row 1: .*run lengths"),
        ({"outline_wkb": [b"nonsense"]}, "row 1: the outline is not a polygon"),
        ({"outline_wkb": [shapely.Point(3, 4).wkb]}, "row 1: the outline is not a polygon"),
        ({"outline_wkb": [1.5]}, "not a readable Parquet file"),
    ],
)
def test_bad_outlines_in_parquet_are_refused(tmp_path, truth, columns, message):
    box = {"image_id": [5], "category_id": [7], "bbox": [[1, 2, 30, 40]], "score": [0.5]}
    pq.write_table(pa.table(box | columns), tmp_path / "found.parquet")
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / "found.parquet", truth)


@pytest.mark.parametrize("start", ["0", "rock fall"])
@pytest.mark.parametrize("scale", [(100, 80), (1, 1)])
def test_yolo_seg_lines_are_polygons_and_never_boxes(tmp_path, truth, caplog, start, scale):
    ring = joined_ring(shapely.box(20, 10, 70, 40).difference(shapely.box(30, 20, 40, 30))) / scale
    write(tmp_path / "labels/a.txt", f"{start} {' '.join(map(str, ring.ravel()))} 0.75\n0 0.2 0.2 0.3 0.3 0.01\n")
    boxes = read_predictions(tmp_path / "labels", truth).boxes
    assert (boxes.xyxy.tolist(), boxes.score.tolist(), counts(boxes)) == ([[20, 10, 70, 40]], [0.75], [RUNS["counts"]])
    assert caplog.messages == [f"Left out 1 line too short for a polygon, such as {tmp_path / 'labels/a.txt'}, line 2."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 .1 .1 .5 .1 .5 .5 .1 .5", "line 1 has a polygon and no score"),
        ("0 .1 .1 .5 .1 .5 .5", "line 1 has 7 values.*save_conf"),
        ("0 .1 .1 .5 .1 .5 nan .9", "line 1 contains NaN"),
        ("0 .5 .5 .1 .1 .9\n0 .5 .5 .1 .1 .9\n0 .1 .1 .5 .1 .5 .5 .9", "line 3 is a polygon.*line 1 has only 6"),
    ],
)
def test_unclear_yolo_seg_lines_are_refused(tmp_path, truth, text, message):
    with pytest.raises(InputError, match=message):
        read_predictions(write(tmp_path / "a.txt", text), truth)


@pytest.mark.parametrize(
    "entry",
    [
        {"boxes": [[20, 10, 70, 40]], "scores": [0.5], "masks": (MASK * 0.4 + 0.3)[None, None]},
        {"boxes": [[20, 10, 70, 40, 0.5, 0]], "masks": [MASK * 255]},
        {"segmentation": MASK * 4.0 - 1, "segments_info": [{"id": 3, "label_id": 0, "score": 0.5}]},
        [{"mask": MASK * 255, "label": "rock fall", "score": 0.5}],
    ],
)
def test_results_in_memory_keep_their_masks(truth, entry):
    boxes = load_predictions({"a.jpg": entry}, truth).boxes
    assert (boxes.xyxy.tolist(), boxes.score.tolist(), counts(boxes)) == ([[20, 10, 70, 40]], [0.5], [RUNS["counts"]])
