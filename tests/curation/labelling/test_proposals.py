import json

import pytest
from msgspec.structs import replace

from tests.builders import make_dataset
from yaop.curation.labelling.proposals import accept_proposals, load_proposals
from yaop.curation.labelling.reviewing import mark_reviewed
from yaop.curation.undoing import undo_last_action
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_selection import truth_of
from yaop.formats.predictions.writing import write_predictions
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import stable_id

FIRST, SECOND = stable_id("img-000.jpg"), stable_id("img-001.jpg")


@pytest.fixture
def folder(tmp_path):
    """Two images that nobody has labelled."""
    make_dataset(tmp_path / "set", images=2, reviewed=False)
    with edit_dataset(tmp_path / "set") as dataset:
        dataset.labels = dataset.labels.without(dataset.labels.column("id"))
    return tmp_path / "set"


@pytest.fixture
def predictions(tmp_path):
    boxes = [
        (FIRST, [10, 10, 20, 20], 0.9),
        (FIRST, [11, 10, 20, 20], 0.8),
        (FIRST, [60, 60, 9, 9], 0.1),
        (SECOND, [80, 80, 30, 30], 0.6),
    ]
    entries = [{"image_id": image, "category_id": 1, "bbox": box, "score": score} for image, box, score in boxes]
    (tmp_path / "pred.json").write_text(json.dumps(entries), encoding="utf-8")
    return tmp_path / "pred.json"


def test_predictions_become_proposals_once_and_are_no_truth(cli, folder, predictions):
    loaded = cli("proposals", "load", folder, predictions, "--json").json
    assert loaded == {"proposed": 2, "already_boxed": 1, "below_min_score": 1, "min_score": 0.5, "outlines": 0}
    dataset = open_dataset(folder)
    assert {(label.x1, label.x2, label.score) for label in dataset.labels} == {(10, 30, 0.9), (80, 96, 0.6)}
    assert load_proposals(folder, predictions).proposed == 0
    assert open_dataset(folder).hash == dataset.hash
    mark_reviewed(folder, ["img-000.jpg", "img-001.jpg"])
    assert len(truth_of(open_dataset(folder)).labels) == 0


def test_accepting_by_score_makes_truth_of_those_alone(cli, folder, predictions):
    load_proposals(folder, predictions)
    settled = cli("proposals", "accept", folder, "--min-score", 0.7, "--json").json
    assert {key: n for key, n in settled.items() if n} == {"labels": 1, "images_reviewed": 1, "still_proposed": 1}
    assert truth_of(open_dataset(folder)).boxes.xyxy.tolist() == [[10, 10, 30, 30]]


def test_a_dismissed_proposal_stays_away_and_its_image_stays_unlabelled(cli, folder, predictions):
    load_proposals(folder, predictions)
    assert cli("proposals", "dismiss", folder, "--image", "img-001.jpg", "--json").json["images_reviewed"] == 0
    nearly = Predictions(Boxes.of([[79, 80, 96, 96]], image_id=SECOND, score=0.99))
    assert load_proposals(folder, nearly).proposed == 0
    assert accept_proposals(folder, origin="model").labels == 1


def test_the_detectors_own_threshold_is_the_default(folder):
    boxes = Boxes.of([[0, 0, 9, 9], [50, 50, 60, 60]], image_id=FIRST, score=[0.3, 0.1])
    assert load_proposals(folder, Predictions(boxes, min_score=0.2)).proposed == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--image", "img-000"], 'no image "img-000"'),
        (["--site", "x"], 'no site with the id or name "x"'),
        (["--min-score", "70"], "from 0 to 1"),
    ],
)
def test_a_mistyped_choice_accepts_nothing(cli, folder, predictions, options, cause):
    load_proposals(folder, predictions)
    before = open_dataset(folder).hash
    outcome = cli("proposals", "accept", folder, *options)
    assert (outcome.status, open_dataset(folder).hash) == (2, before)
    assert cause in outcome.err


@pytest.mark.parametrize("suffix", [".json", ".parquet", ".csv"])
def test_a_dataset_with_no_classes_takes_the_detectors(folder, tmp_path, suffix):
    with edit_dataset(folder) as dataset:
        dataset.categories = dataset.categories.without([1])
    found = Predictions(Boxes.of([[0, 0, 9, 9], [50, 50, 60, 60]], image_id=FIRST, category_id=[2, 1], score=0.9))
    write_predictions(tmp_path / f"found{suffix}", found, categories={1: "soil", 2: "rock"})
    load_proposals(folder, tmp_path / f"found{suffix}")
    dataset = open_dataset(folder)
    assert {label.x1: dataset.categories.by_id[label.category_id].name for label in dataset.labels} == {
        0: "rock",
        50: "soil",
    }


def test_a_models_boxes_enter_the_test_split_only_when_it_is_named(folder, predictions, caplog):
    with edit_dataset(folder) as dataset:
        dataset.images = dataset.images.with_column("split", ["train", "test"])
    load_proposals(folder, predictions)
    assert accept_proposals(folder, min_score=0.5).still_proposed == 1
    assert len(truth_of(open_dataset(folder), split="test").labels) == 0
    assert "1 of a model's boxes in val and test stay proposals" in caplog.text
    assert accept_proposals(folder, split="test").labels == 1


def test_throwing_a_models_boxes_away_does_not_make_half_labelled_images_truth(cli, tmp_path):
    folder = make_dataset(tmp_path, images=2, reviewed=False)
    load_proposals(folder, Predictions(Boxes.of([[0, 0, 5, 5]] * 2, image_id=[FIRST, SECOND])))
    assert cli("proposals", "dismiss", folder, "--image", "img-000.jpg", "--json").json["images_reviewed"] == 1
    assert cli("proposals", "dismiss", folder, "--json").json["images_reviewed"] == 0
    assert truth_of(open_dataset(folder)).images.column("id").tolist() == [FIRST]


def test_undoing_keeps_the_edits_that_were_made_since(folder, predictions):
    load_proposals(folder, predictions)
    accept_proposals(folder)
    assert accept_proposals(folder).labels == 0
    with edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert(replace(x, x1=70) for x in dataset.labels if x.image_id == SECOND)
        dataset.images = dataset.images.with_column("flags", [["cloudy"]] * 2)
    undone = undo_last_action(folder)
    dataset = open_dataset(folder)
    assert (undone.labels, undone.kept) == (1, 1)
    assert {label.x1: label.state for label in dataset.labels} == {10: "proposed", 70: "accepted"}
    assert (dataset.images.by_id[FIRST].reviewed, dataset.images.by_id[FIRST].flags) == (False, ("cloudy",))
