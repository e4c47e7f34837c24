import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from msgspec.structs import replace
from pycocotools import mask as coco_masks

import yaop
from tests.builders import make_dataset
from tests.leaderboard.detectors import edit_json
from tests.pages.browsing import opened
from yaop.dataset.releases.release import file_digest
from yaop.dataset.truth_sources import load_truth
from yaop.errors import CheckError, InputError
from yaop.records.outline_column import outline_wkb


def framed(label):
    """The label's box with a hole in its middle."""
    box = shapely.box(label.x1, label.y1, label.x2, label.y2)
    return box - shapely.affinity.scale(box, 0.65, 0.65)


@pytest.fixture(scope="module")
def outlined(tmp_path_factory):
    """Version v1 has only boxes. In v2 every label has an outline, and that of the first test label is proposed."""
    make_dataset(folder := tmp_path_factory.mktemp("outlines") / "dataset", images=36)
    yaop.commit(folder, "Boxes", tag="v1")
    first = load_truth(folder, split="test").labels.rows[0].id
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert(
            replace(one, outline=outline_wkb(framed(one)), outline_state="proposed" if one.id == first else None)
            for one in dataset.labels
        )
    yaop.commit(folder, "Outlines", tag="v2")
    return folder


def predicted(dataset, path, shape=framed, split="test"):
    """Every box is exact, and its outline is `shape(label)`."""
    labels = load_truth(dataset, split=split).labels.rows
    boxes = yaop.Boxes.of(
        [(one.x1, one.y1, one.x2, one.y2) for one in labels],
        image_id=[one.image_id for one in labels],
        score=0.9,
        outline=shape and [shape(one) for one in labels],
    )
    yaop.write_predictions(path, yaop.Predictions(boxes, 0.5))
    return path


def solid(label):
    return shapely.box(label.x1, label.y1, label.x2, label.y2)


def test_a_board_of_outlines_ranks_by_them(outlined, tmp_path, browser):
    board = yaop.new_board(outlined, tmp_path / "boards" / "shapes", shapes="outlines", labels="published")
    assert (board.images, board.without_outline) == (6, 1)
    val = predicted(outlined, tmp_path / "val.parquet", split="val")
    exact = yaop.submit(board.folder, predicted(outlined, tmp_path / "exact.parquet"), name="Exact", val=val)
    filled = yaop.submit(board.folder, predicted(outlined, tmp_path / "filled.json", solid), name="Filled")
    assert (exact.scores.tp, exact.scores.ap["mean"], exact.scores.area.iou) == (5, 1, 1)
    assert (filled.scores.ap["0.7"], filled.scores.area.recall) == (0, 1)
    assert filled.scores.area.iou == pytest.approx(1 - 0.65**2, abs=0.05)
    alone = yaop.score(board.folder / "labels.json", tmp_path / "filled.json", shapes="outlines")
    assert (alone.ap, alone.area, alone.without_outline) == (filled.scores.ap, filled.scores.area, 1)
    checks = yaop.verify_boards(board.folder, truth=outlined).submissions
    assert [(one.status, one.same_boxes_as) for one in checks] == [("verified", [])] * 2

    boxes = yaop.new_board(outlined, tmp_path / "boards" / "boxes", labels="published")
    yaop.submit(boxes.folder, tmp_path / "filled.json", name="Filled")
    site = yaop.build_site(tmp_path / "boards", tmp_path / "site")
    with (tmp_path / "site" / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["shapes"], row["model"], row["place"], row["area_iou"][:3]) for row in csv.DictReader(file)]
    assert rows == [("boxes", "Filled", "1", ""), ("outlines", "Exact", "1", "1.0"), ("outlines", "Filled", "2", "0.5")]
    with opened(browser, site.index) as page:
        assert "Area IoU" in page.inner_text("#board-shapes thead")
        assert "Area IoU" not in page.inner_text("#board-boxes")


def test_a_board_of_boxes_is_the_same_with_and_without_outlines(outlined, tmp_path):
    written = []
    for version, shape in (("v1", None), ("v2", framed)):
        board = yaop.new_board(f"{outlined}@{version}", tmp_path / version, labels="published").folder
        entry = yaop.submit(board, predicted(outlined, tmp_path / f"{version}.json", shape), name="A").folder
        paths = board / "labels.json", board / "validation.json", entry / "predictions.parquet", entry / "scores.json"
        written.append([path.read_bytes() for path in paths])
    assert written[0] == written[1]


def test_a_held_board_reveals_no_outline_and_is_verified_with_its_dataset(outlined, tmp_path):
    board = yaop.new_board(outlined, tmp_path / "held", shapes="outlines").folder
    assert "segmentation" not in (board / "images.json").read_text(encoding="utf-8")
    assert yaop.submit(board, predicted(outlined, tmp_path / "p.parquet"), name="A").scores is None
    (checked,) = yaop.verify_boards(board, truth=outlined).submissions
    assert checked.scores.area.iou == 1


def test_boxes_are_never_taken_for_outlines(outlined, tmp_path):
    with pytest.raises(InputError, match="has an accepted outline"):
        yaop.new_board(f"{outlined}@v1", tmp_path / "none", shapes="outlines")
    board = yaop.new_board(outlined, tmp_path / "board", shapes="outlines").folder
    with pytest.raises(CheckError, match="no prediction has an outline"):
        yaop.submit(board, predicted(outlined, tmp_path / "p.json", None), name="A")
    yaop.submit(outlined, tmp_path / "p.json", name="A", output=tmp_path / "a")
    (board / "submissions").mkdir()
    (tmp_path / "a").rename(board / "submissions" / "a")
    assert "scored by outlines" in yaop.verify_boards(board).submissions[0].reason


def tampered(outlined, tmp_path, **columns):
    """Verify a submission in which these columns have other values, and which has no recorded scores."""
    board = yaop.new_board(outlined, tmp_path / "board", shapes="outlines", labels="published").folder
    done = yaop.submit(board, predicted(outlined, tmp_path / "p.parquet", solid), name="A")
    table = pq.read_table(path := done.folder / "predictions.parquet")
    for name, value in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array([value] * len(table), table[name].type))
    pq.write_table(table, path)
    edit_json(done.folder / "submission.json", files={path.name: file_digest(path)})
    (done.folder / "scores.json").unlink()
    return done, yaop.verify_boards(board).submissions[0]


OTHER_SIZE = coco_masks.frPyObjects([[0.0, 0, 5, 0, 5, 5]], 50, 96)[0]["counts"]


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"mask_counts": b"\xff\x00"}, "are not the run lengths"),
        ({"mask_counts": OTHER_SIZE}, "are not the run lengths"),
        ({"mask_counts": OTHER_SIZE, "mask_height": 50}, "but its image is 96 px"),
        ({"mask_counts": None, "outline_wkb": shapely.box(0, 0, 9, 9).wkb}, "has a polygon"),
        ({"mask_counts": None}, "no prediction has an outline"),
    ],
)
def test_bad_masks_are_refused(outlined, tmp_path, columns, reason):
    _, checked = tampered(outlined, tmp_path, **columns)
    assert checked.status == "refused"
    assert reason in checked.reason


def test_a_stated_area_cannot_hide_false_positives(outlined, tmp_path):
    honest, checked = tampered(outlined, tmp_path, coco_area=1e12)
    assert checked.scores.coco == honest.scores.coco


def test_a_board_with_a_damaged_mask_is_refused(outlined, tmp_path):
    board = yaop.new_board(outlined, tmp_path / "board", shapes="outlines", labels="published").folder
    labels = json.loads((path := board / "labels.json").read_text(encoding="utf-8"))
    next(one for one in labels["annotations"] if "segmentation" in one)["segmentation"]["counts"] = "oooo"
    path.write_text(json.dumps(labels), encoding="utf-8")
    edit_json(board / "board.json", files={path.name: file_digest(path)})
    (problem,) = yaop.verify_boards(board).problems
    assert "its run lengths do not cover its image" in problem


def test_a_suite_scores_outlines_and_writes_submissions_for_them(outlined, tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text(
        'compare = "A"\nmodels = [{name = "A", model = "a.json"}, {name = "B", model = "b.json"}]', "utf-8"
    )
    predicted(outlined, tmp_path / "a.json", split=None)
    predicted(outlined, tmp_path / "b.json", solid, split=None)
    done = yaop.run_benchmark(suite, outlined, tmp_path / "out", shapes="outlines")
    header, first, _ = done.tables[0].rows
    assert (header[1], first[1][:5]) == ("Area IoU", "1.000")
    assert done.paired[0].differences["area_iou"].difference == pytest.approx(0.65**2, abs=0.05)
    board = yaop.new_board(outlined, tmp_path / "board", shapes="outlines").folder
    (tmp_path / "out" / "submissions").rename(board / "submissions")
    assert [one.status for one in yaop.verify_boards(board, truth=outlined).submissions] == ["verified"] * 2
    with pytest.raises(InputError, match="predicts only boxes"):
        yaop.run_benchmark("wbf-sweep", outlined, tmp_path / "other", shapes="outlines")
