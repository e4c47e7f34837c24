import pytest

import yaop
from tests.builders import make_dataset
from yaop.detectors.recipe_files import PRESETS, SHIPPED, load_recipe, names_in, parse_settings
from yaop.errors import InputError


@pytest.mark.parametrize("preset", PRESETS)
def test_every_shipped_recipe_loads_under_its_own_name(preset):
    assert [load_recipe(name, preset).name for name in names_in(SHIPPED)] == names_in(SHIPPED)


def test_the_paper_presets_hold_the_papers_settings():
    yolo, detr, cdcs = (load_recipe(name, "paper") for name in ("yolov5", "detr", "cdcs-yolo"))
    figures = [
        (each.training.epochs, each.training.batch, each.training.rate, each.training.decay)
        for each in (yolo, detr, cdcs)
    ]
    assert figures == [(200, 16, 0.001, 0.0005), (200, 8, 0.0001, 0.0001), (200, 16, 0.001, 0.0005)]
    assert (yolo.model.anchors, cdcs.model.anchors, cdcs.model.box_loss) == ("kmeans", "default", "siou")


def test_a_named_size_outranks_the_preset_of_the_recipe_that_it_extends():
    assert (load_recipe("yolov5", "quick").model.size, load_recipe("YOLOv5m", "quick").model.size) == ("n", "m")


def test_a_users_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "cdcs-yolo"\r\n[model]\r\nattention = "SE"\r\n', encoding="utf-8-sig")
    recipe = load_recipe(path, "cpu", parse_settings(["training.batch = 3", "model.box_loss=EIoU"]))
    assert (recipe.name, recipe.model.attention, recipe.model.box_loss) == ("mine", "se", "eiou")
    assert (recipe.training.batch, recipe.model.ghost) == (3, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "yolov5"\ntraining.bach = 8', "unknown field `bach`"),
        ('extends = "yolov5"\ntraining.image_px = 100', "multiple of 32"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "yolov9"', "one of: cdcs-yolo, detr"),
        ('extends = "detr"\n[presets.gpu]', "presets must be"),
        ("[model", "not valid TOML"),
        ("", "missing required field `model`"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "mine.toml", "cpu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "hdl-wbf"\nmembers = ["scarp", "detr"]', r"model\.members"),
        ("a" + ".a" * 3000 + " = 1", "nested|not valid TOML"),
        ("[model]\nkind = 'fusion'\nmembers = ['mine.toml', 'fixed-box']", "member of itself"),
    ],
    ids=["members at the top", "deep", "circular"],
)
def test_a_recipe_that_cannot_be_meant_is_refused_before_training(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        yaop.train("mine.toml", make_dataset(tmp_path / "dataset", images=6, size=32), "model", preset="cpu")
    assert not (tmp_path / "model").exists()


def test_an_input_size_that_is_asked_for_is_not_made_smaller():
    assert load_recipe("scarp", "cpu").training.label_px == 80
    assert load_recipe("scarp", "cpu", {"training.image_px": 640}).training.label_px is None
    assert load_recipe("scarp", "cpu", {"training.label_px": 50, "training.image_px": 640}).training.label_px == 50
