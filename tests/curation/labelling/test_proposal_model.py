"""Training on the labels so far, and proposing the rest."""

import time
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.curation.labelling.test_working_copy import opened
from tests.detectors.tiny import SCARP, make_outlined
from yaop.curation.labelling.background_training import is_training, start_training, training_status
from yaop.curation.labelling.proposal_model import MODEL_FOLDER, propose_waiting, teaching_order, waiting_path
from yaop.dataset.store import open_dataset
from yaop.errors import InputError
from yaop.formats.predictions.writing import write_predictions
from yaop.records.boxes import Boxes, Predictions
from yaop.records.rows import Image, stable_id
from yaop.records.table import Table


def test_doubtful_images_come_first_and_no_ground_twice_in_a_row():
    images = [Image(id=key, name="", width_px=9, height_px=9, group=7 if key < 2 else None) for key in range(4)]
    boxes = Boxes.of([[0, 0, 1, 1]] * 4, image_id=[0, 1, 1, 3], score=[0.4, 0.4, 0.35, 0.95])
    assert [image.id for image in teaching_order(Table.of(Image, images), boxes, 0.4)] == [1, 3, 2, 0]


def test_new_proposals_replace_only_those_that_nobody_has_decided_even_in_the_app(fo, tmp_path):
    folder, image = make_dataset(tmp_path, images=1, size=100, reviewed=False), stable_id("img-000.jpg")

    def finish_training(*lefts):
        boxes = Boxes.of([[x, 0, x + 5, 5] for x in lefts], image_id=image, score=0.9)
        write_predictions(waiting_path(folder), Predictions(boxes, 0.5))

    with opened(folder) as session:
        finish_training(0, 10)
        session.sync()
        sample = session.samples.load_saved_view("label next").first()
        next(box for box in sample.labels.detections if box.bounding_box[:2] == [0, 0]).state = "accepted"
        sample.save()
        finish_training(0, 20)
        assert session.sync().conflicts == []
    by_model = {label.x1: label.state for label in open_dataset(folder).labels if label.origin == "model"}
    assert by_model == {0: "accepted", 20: "proposed"}


def test_a_weak_model_cannot_bury_the_images_in_proposals(tmp_path, monkeypatch, caplog):
    folder, image = make_dataset(tmp_path, images=2, size=100), stable_id("img-000.jpg")
    yaop.mark_reviewed(folder, "img-000.jpg", reviewed=False)
    boxes = Boxes.of([[x, 0, x + 5, 5] for x in range(0, 50, 10)], image_id=image, score=[0.5, 0.4, 0.3, 0.2, 0.1])
    write_predictions(waiting_path(folder), Predictions(boxes, 0.01))
    assert propose_waiting(folder).boxes == 3 and "only its 3 surest" in caplog.text

    before, useless = open_dataset(folder).hash, SimpleNamespace(model=SimpleNamespace(validation={"f1": 0.0}))
    monkeypatch.setattr("yaop.detectors.training.train.train", lambda *_, **__: useless)
    with pytest.raises(InputError, match="too weak to propose"):
        yaop.train_and_propose(folder)
    assert open_dataset(folder).hash == before


def test_a_dataset_with_nothing_left_to_label_is_refused(tmp_path):
    with pytest.raises(InputError, match="no unreviewed image outside val and test"):
        yaop.train_and_propose(make_dataset(tmp_path, images=1))


def test_the_operator_trains_in_another_process_that_ends_with_the_session(fo, tmp_path, operate, monkeypatch):
    folder = make_outlined(tmp_path, images=10, split=lambda index: "test" if index == 9 else "train")
    with yaop.edit_dataset(folder) as dataset:
        dataset.images = dataset.images.upsert([replace(image, reviewed=image.id < 7) for image in dataset.images])
        dataset.labels = dataset.labels.without([7, 8, 9])
    before, quick = open_dataset(folder).hash, partial(start_training, minutes=0.02, settings=SCARP)
    monkeypatch.setattr("yaop.curation.labelling.operators.start_training", lambda root, _: quick(root))
    with opened(folder) as session:
        assert operate(session, "train_and_propose") == "The training has started."
        assert "7 reviewed images, and propose labels in 2 other images" in operate.notices
        assert "running already" in operate(session, "train_and_propose")
        while is_training(session.copy.root):
            time.sleep(0.1)
        assert "Press Sync" in training_status() and open_dataset(folder).hash == before
        session.sync()
        assert sorted(session.samples.load_saved_view("label next").values("name")) == ["7.jpg", "8.jpg"]
        assert training_status() == "" and (folder / MODEL_FOLDER / "model.json").is_file()
        others = psutil.Process().children()
        operate(session, "train_and_propose")
        (trainer,) = set(psutil.Process().children()) - set(others)
    assert not trainer.is_running()
    assert {label.image_id for label in open_dataset(folder).labels if label.origin == "model"} <= {7, 8}
