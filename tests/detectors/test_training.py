import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import yaop
from tests.builders import make_dataset
from tests.detectors.tiny import BY_COLOUR, DETR, YOLO
from yaop.dataset.truth_selection import truth_of
from yaop.detectors.model_folder import read_info
from yaop.detectors.training import loop
from yaop.detectors.training.folder_claim import claimed
from yaop.detectors.training.learner import Learner
from yaop.errors import InputError

ROOT = Path(__file__).parents[2]


def train_yolo(dataset, folder, **options):
    return yaop.train("yolov5", dataset, folder, **{"preset": "quick", "epochs": 2, "settings": YOLO} | options)


def weights(folder):
    return (Path(folder) / "model.safetensors").read_bytes()


def test_a_model_folder_holds_what_is_needed_and_no_leftovers(model, dataset):
    names = ["curves.png", "history.csv", "model.json", "model.safetensors", "samples.jpg", "seen.parquet"]
    info = read_info(model)
    assert sorted(path.name for path in model.iterdir()) == names
    assert (info.classes, info.job.dataset) == (("soil", "rock"), yaop.open_dataset(dataset).hash)
    assert (info.training_images, info.synthetic, info.job.recipe.training.image_px) == (8, True, 64)


def test_a_stopped_training_resumes_to_the_very_weights_of_an_unbroken_one(model, dataset, tmp_path, monkeypatch):
    step, steps = Learner.step, itertools.count(1)

    def stopping(*arguments):
        if next(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", np.inf)
    monkeypatch.setattr(Learner, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        train_yolo(dataset, tmp_path / "model")
    with pytest.raises(InputError, match="not finished"):
        yaop.predict(tmp_path / "model", dataset)
    assert weights(train_yolo(dataset, tmp_path / "model")) == weights(model)
    assert next(steps) == 6


def test_another_seed_gives_other_weights(model, dataset, tmp_path):
    assert weights(train_yolo(dataset, tmp_path / "model", seed=1)) != weights(model)


def test_the_weights_and_threshold_kept_are_the_best_on_validation(dataset, tmp_path, monkeypatch):
    scripted, seen = iter([(0.2, 0.7), (0.6, 0.4), (0.3, 0.9), (0.6, 0.4)]), []

    def figures(truth, boxes, min_score=None):
        assert set(truth.images.column("split")) == {"val"}
        seen.append(boxes.score)
        return {"coco_ap50": 0.0, "f1": 1.0} | dict(zip(("coco_ap", "min_score"), next(scripted), strict=True))

    monkeypatch.setattr(loop, "validation_figures", figures)
    monkeypatch.setattr("yaop.detectors.calibration.validation_figures", figures)
    trained = train_yolo(dataset, tmp_path / "model", epochs=3)
    found = yaop.predict(trained, dataset, split="val")
    assert (trained.model.effort.chosen_epoch, found.min_score) == (2, 0.4)
    assert [np.array_equal(found.boxes.score, scores) for scores in seen] == [False, True, False, True]


def test_a_budget_in_minutes_ends_the_training_in_place_of_the_epochs(dataset, tmp_path):
    trained = train_yolo(dataset, tmp_path / "model", minutes=0.001, epochs=1000)
    assert trained.model.effort.epochs == 0.5


def test_a_finished_training_is_reused_and_another_is_not_written_over_it(model, dataset):
    before = weights(model)
    assert train_yolo(dataset, model).reused
    with pytest.raises(InputError, match="seed is 0 there and 5 now"):
        train_yolo(dataset, model, seed=5)
    with pytest.raises(InputError, match="already exists and is not a model"):
        train_yolo(dataset, dataset)
    assert weights(model) == before


def test_two_trainings_cannot_share_a_folder(model, dataset, tmp_path):
    with claimed(tmp_path / "model", read_info(model).job), pytest.raises(InputError, match="another command is writ"):
        train_yolo(dataset, tmp_path / "model")


def test_fine_tuning_to_other_classes_keeps_the_frozen_backbone(model, tmp_path):
    dataset = make_dataset(tmp_path / "dataset", size=64)
    tuned = train_yolo(dataset, tmp_path / "tuned", start=model, settings=YOLO | {"training.frozen_share": 0.99})
    before, after = (load_file(folder / "model.safetensors") for folder in (model, tuned.folder))
    assert tuned.model.classes == ("landslide",)
    assert after["backbone.0.0.conv.weight"].equal(before["backbone.0.0.conv.weight"])
    assert not after["neck.narrow5.conv.weight"].equal(before["neck.narrow5.conv.weight"])


def test_a_training_that_cannot_start_leaves_nothing(model, dataset, tmp_path):
    with pytest.raises(InputError, match="not the network that this recipe builds"):
        train_yolo(dataset, tmp_path / "tuned", start=model, settings=YOLO | {"model.ghost": True})
    assert not (tmp_path / "tuned").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--minutes", "0"], "more than 0 minutes"),
        (["--views", "optimal"], "no optimal views"),
        (["--preset", "fast"], 'no preset "fast"'),
        (["--set", "training.batch"], "has no value"),
        (["--device", "tpu"], 'no device "tpu"'),
    ],
)
def test_bad_options_get_a_message(cli, dataset, tmp_path, options, message):
    outcome = cli("train", "yolov5", dataset, "-o", tmp_path / "model", *options)
    assert (outcome.status, message in outcome.err, (tmp_path / "model").exists()) == (2, True, False)


def test_images_that_are_not_reviewed_never_train(tmp_path):
    with pytest.raises(InputError, match="no labels to learn from"):
        yaop.train("fixed-box", make_dataset(tmp_path / "dataset", reviewed=False), tmp_path / "model")


def test_hdl_wbf_trains_both_members_and_predicts_what_fusing_theirs_gives(dataset, tmp_path):
    settings = {"members.yolov5": YOLO, "members.detr": DETR}
    trained = yaop.train("hdl-wbf", dataset, tmp_path / "hybrid", preset="quick", epochs=1, settings=settings)
    moved = trained.folder.rename(tmp_path / "moved")
    members = [yaop.predict(moved / member, dataset, split="test") for member in trained.model.members]
    fused, hybrid = yaop.fuse(members, iou=trained.model.fusion_iou), yaop.predict(moved, dataset, split="test")
    assert [member.model for member in members] == ["yolov5", "detr"]
    assert np.sort(hybrid.boxes.score) == pytest.approx(np.sort(fused.boxes.score))


def test_a_mistake_in_a_later_member_stops_a_fusion_before_any_training(dataset, tmp_path):
    with pytest.raises(InputError, match="unknown field `bach`"):
        yaop.train("hdl-wbf", dataset, tmp_path / "hybrid", preset="quick", settings={"members.detr.training.bach": 3})
    assert not (tmp_path / "hybrid").exists()


def test_any_model_can_be_a_member_and_what_one_alone_finds_is_recalled(dataset, tmp_path):
    fixed = yaop.train("fixed-box", dataset, tmp_path / "fixed")
    settings = {"model.members": [str(fixed.folder), BY_COLOUR]}
    trained = yaop.train("hdl-wbf-paper", dataset, tmp_path / "hybrid", preset="cpu", settings=settings)
    assert yaop.score(dataset, yaop.predict(trained, dataset, split="test"), split="test").recall == 1


def test_the_fixed_box_is_the_median_label_and_needs_no_torch(tmp_path):
    dataset = make_dataset(tmp_path / "dataset")
    script = (
        "import sys, yaop; found = yaop.predict(yaop.train('fixed-box', *sys.argv[1:]), sys.argv[1]);"
        "assert 'torch' not in sys.modules; print(*found.boxes.xyxy[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, dataset, tmp_path / "model"], cwd=ROOT)
    labels = truth_of(yaop.open_dataset(dataset), split="train").boxes
    assert list(map(float, printed.split())) == pytest.approx(np.median(labels.xyxy, axis=0))


@pytest.mark.slow
def test_two_processes_under_torchrun_train_one_model(dataset, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = ["--preset=quick", "--epochs=2", "--device=cpu", "--set=training.image_px=64", "--set=training.batch=2"]
    command = [*launch, "-m", "yaop", "train", "yolov5", dataset, "-o", tmp_path / "model", *options]
    printed = subprocess.check_output(command, cwd=ROOT, timeout=300, text=True)
    effort = read_info(tmp_path / "model").effort
    assert (effort.epochs, effort.hardware[:4], printed.count("Trained on")) == (2, "2 × ", 1)
