"""No option of `train` or `predict` is passed over, and no output replaces a file of another kind."""

import hashlib
import json
import shutil

import pytest
import shapely

import yaop
from tests.builders import make_dataset
from tests.detectors.test_experience import change
from tests.detectors.tiny import BY_COLOUR
from yaop.dataset.editing import edit_dataset
from yaop.detectors.model_folder import read_info, start_digest
from yaop.detectors.validation import validation_truth
from yaop.errors import InputError
from yaop.records.rows import Rule, Visit
from yaop.records.table import Table


@pytest.mark.parametrize(
    "option", [["--flips", "2"], ["--tile", "0"], ["--device", "cpu"], ["--bands", "3,2,1"], ["--stretch", "0,9"]]
)
def test_options_for_a_detector_are_refused_with_a_predictions_file(cli, dataset, tmp_path, option):
    yaop.predict(BY_COLOUR, dataset, tmp_path / "all.json")
    outcome = cli("predict", tmp_path / "all.json", dataset, "-o", tmp_path / "out.json", *option)
    assert (outcome.status, f"{option[0]} would have no effect" in outcome.err) == (2, True)
    assert not (tmp_path / "out.json").exists()


def test_a_device_is_refused_for_a_function(dataset):
    with pytest.raises(InputError, match="chooses for itself where it runs"):
        yaop.predict(BY_COLOUR, dataset, device="cuda")


def test_predictions_replace_only_other_predictions(cli, dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "dataset")
    cli("dataset", "export", copy, "--format", "coco", "-o", tmp_path / "coco")
    (tmp_path / "sites.csv").write_text("name,lon,lat\na,141,42\n")
    model = yaop.train("fixed-box", copy, tmp_path / "model").folder
    others = [copy / "yaop.json", *(copy / "tables").iterdir(), *(tmp_path / "coco").rglob("*.json")]
    for path in [*others, tmp_path / "sites.csv", model / "model.json", model / "seen.parquet"]:
        before = path.read_bytes()
        assert (cli("predict", model, copy, "-o", path).status, path.read_bytes()) == (2, before)
    assert [cli("predict", model, copy, "-o", tmp_path / "p.json").status for _ in range(2)] == [0, 0]
    with pytest.raises(InputError, match="is the file that is read"):
        yaop.predict(tmp_path / "p.json", copy, tmp_path / "p.json", split="val")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"members.detr.training.batch": 2}, "is not a fusion"), ({"preset": "paper"}, "--preset")],
)
def test_a_setting_that_would_do_nothing_is_refused(dataset, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        yaop.train("fixed-box", dataset, tmp_path / "model", settings=settings)


def test_only_a_network_can_be_fine_tuned(model, dataset, tmp_path):
    with pytest.raises(InputError, match="cannot be fine-tuned"):
        yaop.train("fixed-box", dataset, tmp_path / "tuned", start=model)


def test_a_fusion_is_not_reused_once_a_member_has_been_trained_again(dataset, tmp_path):
    member = yaop.train("fixed-box", dataset, tmp_path / "member").folder

    def fusion():
        settings = {"model.members": [str(member), BY_COLOUR]}
        return yaop.train("hdl-wbf", dataset, tmp_path / "fusion", preset="cpu", settings=settings)

    assert [fusion().reused, fusion().reused] == [False, True]
    shutil.rmtree(member)
    assert fusion().reused
    yaop.train("fixed-box", make_dataset(tmp_path / "other", seed=1), member)
    with pytest.raises(InputError, match="has changed since"):
        fusion()


@pytest.mark.parametrize(
    ("recorded", "asked", "rule"),
    [
        (None, None, "verified-only"),
        (None, "truth", "unless-rejected"),
        ("unless-rejected", None, "unless-rejected"),
        ("unless-rejected", "ignore", "verified-only"),
        ("verified-only", None, "verified-only"),
    ],
)
def test_a_model_records_the_truth_rule_that_it_trained_under(tmp_path, recorded, asked, rule):
    with edit_dataset(make_dataset(tmp_path / "dataset", sites=True)) as dataset:
        dataset.visits = Table.of(Visit, [Visit(id="1", site_id="site-000", status="confirmed", date="2024-05-01")])
        dataset.rules = Table.of(Rule, [Rule(value=recorded)] if recorded else [])
    info = yaop.train("fixed-box", tmp_path / "dataset", tmp_path / "model", unverified=asked).model
    assert (info.rule, info.unverified) == (rule, "ignore" if rule == "verified-only" else "truth")
    # The validation sites have had no visit, so they count only under the wider rule.
    assert bool(info.validation) == (rule == "unless-rejected")


def test_a_model_of_the_first_format_is_reused_and_keeps_its_digest(dataset, tmp_path):
    folder = yaop.train("fixed-box", dataset, tmp_path / "model").folder
    stored = json.loads((folder / "model.json").read_text())
    del stored["rule"], stored["colourings"]
    (folder / "model.json").write_text(json.dumps(stored))
    (folder / "seen.parquet").unlink()
    assert stored["job"]["unverified"] == "ignore"
    assert yaop.train("fixed-box", dataset, folder).reused
    first_repr = repr(read_info(folder)).replace(", rule=None, colourings=()", "")
    assert start_digest(folder) == hashlib.sha256(first_repr.encode()).hexdigest()


def test_a_validation_image_that_shows_test_ground_chooses_nothing(tmp_path):
    shared = {"footprint": shapely.box(141, 42, 141.01, 42.01).wkb}
    dataset = yaop.open_dataset(change(make_dataset(tmp_path / "dataset"), {2: shared, 5: shared}))
    assert validation_truth(dataset, None, None).images.column("name").tolist() == ["img-008.jpg"]


def test_a_model_that_hits_nothing_says_so_and_hides_nothing(dataset, tmp_path, caplog):
    (tmp_path / "blind.py").write_text("def find(images):\n    return [[] for _ in images]\n")
    settings = {"model.members": [f"{tmp_path / 'blind.py'}:find"] * 2}
    info = yaop.train("hdl-wbf", dataset, tmp_path / "fusion", preset="cpu", settings=settings).model
    assert (info.min_score, info.validation["f1"]) == (0, 0)
    assert "has learnt nothing of use" in caplog.text
