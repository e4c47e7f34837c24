import html
import re
import shlex

import numpy as np
import rasterio
import shapely

import yaop
from tests.cli.commands import COMMANDS
from yaop.demo import run_demo
from yaop.demo.landscape.hills import make_relief
from yaop.demo.landscape.landscape_files import write_landscape
from yaop.demo.landscape.scars import carve_scars
from yaop.errors import install_command


def test_one_seed_gives_one_landscape(tmp_path):
    first, again = (write_landscape(tmp_path / name, seed=3, clusters=(1, 1)) for name in "ab")
    assert [path.read_bytes() for path in vars(first).values()] == [path.read_bytes() for path in vars(again).values()]
    with rasterio.open(first.dem) as dem:
        assert 60 < np.ptp(dem.read()) < 400


def test_a_landslide_has_sunk_at_its_head_and_stays_within_its_outline():
    rng = np.random.default_rng(0)
    land = make_relief(rng, (400, 400))
    before = land.heights.copy()
    (scar,) = carve_scars(rng, land, np.array([[200.0, 200.0]]), 50, 1)
    rows, columns = np.nonzero(land.heights < before - 1)
    assert (before - land.heights).max() > 4
    assert shapely.contains_xy(shapely.Polygon(scar.outline).buffer(1), columns + 0.5, rows + 0.5).all()


def test_without_the_models_extra_it_runs_on_the_baseline(tmp_path, monkeypatch, cli):
    monkeypatch.setattr(run_demo, "has_extra", lambda extra: False)
    outcome = cli("demo", tmp_path / "demo", "--small", "--json")
    assert list(outcome.json["scores"]) == ["fixed-box"]
    assert "$ yaop capture render" in outcome.err
    assert install_command("models") in outcome.err
    made = yaop.info(tmp_path / "demo/dataset")
    assert (made.synthetic, made.tags, list(made.splits)) == (True, ["v1"], ["train", "val", "test"])
    assert made.outlines > 0.98 * made.labels
    page = (tmp_path / "demo/index.html").read_text(encoding="utf-8")
    assert "synthetic" in page
    assert page.count("<image ") > 8
    commands = re.findall(r"yaop ([a-z].*?)(?:</p>|$)", html.unescape(page.partition('id="next"')[2]), re.MULTILINE)
    assert len(commands) > 10
    for words in map(shlex.split, commands):
        name = next(name for name in (" ".join(words[:2]), words[0]) if name in COMMANDS)
        COMMANDS[name].make_context(name, words[len(name.split()) :])
    assert "already exists" in cli("demo", tmp_path / "demo").err
