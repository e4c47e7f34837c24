import csv

import numpy as np
import pytest
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.detectors.tiny import BY_COLOUR, YOLO, by_colour
from yaop.benchmark.run_suite import run_benchmark
from yaop.benchmark.suite import SHIPPED, load_suite
from yaop.benchmark.text_tables import TextTable
from yaop.detectors.recipe_files import load_recipe, names_in
from yaop.errors import InputError
from yaop.records.rows import OVERLAPS_TRAIN, View
from yaop.records.table import Table


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Sixty images, as thirty sites with an orthophoto and an optimal view each."""
    folder = make_dataset(tmp_path_factory.mktemp("benchmark") / "dataset", images=60, size=64)
    camera = {
        "lon": 0,
        "lat": 0,
        "heading": 0,
        "tilt": 0,
        "range_m": 300,
        "fov_deg": 60,
        "width_px": 64,
        "height_px": 64,
    }

    def posed(image):
        index = int(image.name[4:7])
        kind = "ortho" if index < 30 else "optimal"
        return replace(image, view=View(view_id=image.name, kind=kind, target=f"site-{index % 30}", **camera))

    with yaop.edit_dataset(folder) as edited:
        edited.images = Table.of(edited.images.row_type, map(posed, edited.images))
    return folder


def write_suite(folder, text):
    (folder / "mine.toml").write_text(text, encoding="utf-8")
    return folder / "mine.toml"


def test_every_shipped_suite_loads_with_its_recipes():
    suites = {name: load_suite(name) for name in names_in(SHIPPED)}
    assert list(suites) == ["cdcs-ablation", "cdcs-yolo", "omv-hdl", "wbf-sweep"]
    recipes = {
        name: [load_recipe(entry.recipe, "paper", entry.settings) for entry in suite.models if entry.recipe]
        for name, suite in suites.items()
    }
    assert len({(recipe.model.attention, recipe.model.box_loss) for recipe in recipes["cdcs-ablation"]}) == 9


@pytest.mark.slow
def test_omv_hdl_scores_each_view_and_pairs_the_two(cli, dataset, tmp_path):
    fixed = yaop.train("fixed-box", dataset, tmp_path / "fixed").folder
    given = ["--model", f"yolov5s={fixed}", "--model", f"DETR={BY_COLOUR}"]
    outcome = cli("benchmark", "omv-hdl", dataset, "-o", tmp_path / "out", *given, "--json")
    result = outcome.json
    assert "not used" not in outcome.err, "the suite's own validation images are not foreign ones"
    recall = {(row["model"], row["view"]): row["scores"]["recall"] for row in result["rows"]}
    assert recall["DETR", "ortho"] == recall["HDL-WBF", "optimal"] == 1 > recall["YOLOv5s", "optimal"]
    assert ("DETR, optimal", "DETR, ortho") in [(pair["first"], pair["second"]) for pair in result["paired"]]
    assert "5 synthetic images" in (tmp_path / "out" / "omv-hdl.md").read_text(encoding="utf-8")
    assert len(list((tmp_path / "out" / "submissions").iterdir())) == 8


def test_the_sweep_takes_a_predictions_file_as_a_member(dataset, tmp_path):
    yaop.predict(by_colour, dataset, tmp_path / "v7.json")
    result = run_benchmark(
        "wbf-sweep", dataset, tmp_path / "out", models={"YOLOv5s": tmp_path / "v7.json", "DETR": BY_COLOUR}
    )
    assert {row.model: row.scores.recall for row in result.rows[-2:]} == {"NMS": 1, "Soft-NMS": 1}
    assert (tmp_path / "out" / "wbf-sweep-f1-hdl-wbf.png").stat().st_size > 10_000


def test_a_suite_trains_what_is_missing_and_reuses_what_is_done(dataset, tmp_path):
    suite = write_suite(
        tmp_path, 'curves = true\ncolumns = ["f1", "fps"]\nmodels = [{name = "=1+1", recipe = "yolov5"}]'
    )
    options = {"epochs": 1, "preset": "quick", "settings": YOLO, "views": "ortho"}
    first, again = (run_benchmark(suite, dataset, tmp_path / "out", **options) for _ in range(2))
    (model,) = (tmp_path / "out" / "models").iterdir()
    direct = yaop.score(dataset, yaop.predict(model, dataset, split="test", views="ortho"), split="test", views="ortho")
    with (tmp_path / "out" / "mine.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert first.rows[0].facts == again.rows[0].facts
    assert first.rows[0].scores.headline == again.rows[0].scores.headline == direct.headline
    assert (row["model"], row["images"], int(row["parameters"])) == ("'=1+1", "5", first.rows[0].facts.model.parameters)
    assert (tmp_path / "out" / "mine-convergence.png").exists()


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ('{name = "a"}', "exactly one of recipe, model and fuse"),
        ('{name = "a", fuse = ["b", "c"]}', "not the name of a model above it"),
        ('{name = "a b", recipe = "detr"}, {name = "A-b", recipe = "detr"}', "Rename one"),
        ('{name = "a", recipe = "fixed-box"}, {name = "b", model = "gone.pt"}', "does not exist"),
        ('{name = "a", recipe = "fixed-box"}, {name = "b", recipe = "yolo"}', "no recipe"),
        ('{name = "a", recipy = "detr"}', "unknown field `recipy`"),
    ],
)
def test_a_faulty_suite_is_refused_before_anything_is_trained(dataset, tmp_path, models, message):
    with pytest.raises(InputError, match=message):
        run_benchmark(write_suite(tmp_path, f"models = [{models}]"), dataset, tmp_path / "out", preset="cpu")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_not_written_into(dataset, tmp_path):
    suite = write_suite(tmp_path, 'models = [{name = "a", recipe = "fixed-box"}]')
    with pytest.raises(InputError, match="is not a benchmark"):
        run_benchmark(suite, dataset, tmp_path)


def test_names_stay_text_in_markdown_and_latex():
    table = TextTable("c", [["Model"], ["a|<b>\n50% \\input{x}"]])
    assert r"| a\|\<b\> 50% \\input{x} |" in table.markdown()
    assert r"50\% \textbackslash{}input\{x\} \\" in table.latex()


def test_the_paired_test_is_repeated_without_images_that_overlap_training(tmp_path):
    folder = make_dataset(tmp_path / "dataset", images=60, size=64)
    with yaop.edit_dataset(folder) as edited:
        seen = [image for image in edited.images if image.split == "test"][:4]
        edited.images = edited.images.upsert([replace(image, flags=(OVERLAPS_TRAIN,)) for image in seen])
    whole = yaop.predict(by_colour, folder)
    forgetful = whole.boxes[~np.isin(whole.boxes.image_id, [image.id for image in seen])]
    yaop.write_predictions(tmp_path / "forgetful.json", yaop.Predictions(forgetful))
    rows = f'{{name = "a", model = \'{BY_COLOUR}\', flips = 2}}, {{name = "b", model = "forgetful.json"}}'
    result = run_benchmark(write_suite(tmp_path, f'compare = "a"\nmodels = [{rows}]'), folder, tmp_path / "out")
    (pair,) = result.paired
    assert pair.differences["recall"].difference > 0 == pair.without_overlap["recall"].difference
    assert result.rows[0].facts.flips == 2


def test_test_images_that_one_row_has_seen_are_left_out_for_every_row(tmp_path):
    folder = make_dataset(tmp_path / "dataset", images=60, size=64)
    model = yaop.train("fixed-box", folder, tmp_path / "model").folder
    with yaop.edit_dataset(folder) as edited:
        moved = [image for image in edited.images if image.split == "train"][:3]
        edited.images = edited.images.upsert([replace(image, split="test") for image in moved])
    rows = f"{{name = 'old', model = '{model}'}}, {{name = 'b', model = '{BY_COLOUR}'}}"
    suite = write_suite(tmp_path, f"compare = 'b'\nmodels = [{rows}, {{name = 'both', fuse = ['old', 'b']}}]")
    for _ in "computed", "reused":
        result = run_benchmark(suite, folder, tmp_path / "out")
        assert [(row.scores.images, row.scores.left_out.trained_on) for row in result.rows] == [(10, 3)] * 3
    page = (tmp_path / "out" / "mine.md").read_text(encoding="utf-8")
    assert "3 images are left out, because they were used in training." in page
    assert "A site is ground truth unless a field visit rejected it." in page
    assert [path.name for path in (tmp_path / "out" / "submissions").iterdir()] == ["b"]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("", {"minutes": 5}, "no row is trained"),
        ("", {"device": "cpu"}, "every row is a predictions file"),
        (", flips = 2", {}, "cannot be flipped"),
        (", cut = 0", {}, "cut with fuse"),
    ],
)
def test_an_option_that_no_row_would_use_is_refused(dataset, tmp_path, row, options, message):
    (tmp_path / "p.json").write_text("[]", encoding="utf-8")
    suite = write_suite(tmp_path, f'models = [{{name = "a", model = "p.json"{row}}}]')
    with pytest.raises(InputError, match=message):
        run_benchmark(suite, dataset, tmp_path / "out", **options)
