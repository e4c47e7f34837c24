"""Stored blocks are reused only if they are what this yaop would make from these inputs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yaop
from tests.capture.scenes import LAT, LON, degrees
from tests.survey.scenes import MODEL
from yaop.detectors.loading import load_detector
from yaop.survey.run_survey import run_survey

STORED = Path(__file__).parent / "format-1"
"""A survey of synthetic ground by yaop 0.1.0, with its inputs. Their modification times were 0."""


@pytest.fixture
def resume(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    model, imagery, dem = tmp_path / "model.py", tmp_path / "ortho.tif", tmp_path / "dem.tif"
    model.write_bytes(b"from tests.survey.scenes import red_boxes as detect\n")
    for raster in (imagery, dem):
        os.utime(raster, (0, 0))
    options = {"imagery": imagery, "dem": dem, "range_m": 130, "size": "64"}
    return lambda **more: run_survey(f"{model}:detect", tmp_path / "survey", **options, **more)


def findings_in(folder):
    return json.loads((folder / "landslides.geojson").read_bytes())["features"]


def test_a_survey_of_the_first_release_resumes_with_the_same_findings(resume):
    survey = resume()
    assert (survey.resumed_blocks, survey.blocks, survey.landslides) == (1, 1, 2)
    assert findings_in(survey.folder) == findings_in(STORED / "survey")


def test_the_first_releases_blocks_are_not_reused_for_a_model_whose_threshold_is_zero(resume, monkeypatch):
    """That release took a threshold of 0 for none, and dropped the boxes below 0.1."""

    class AtZero:
        def __init__(self, model, **options):
            detector = load_detector(model, **options)
            self.name, self.classes, self.detect, self.min_score = detector.name, None, detector.detect, 0.0

    monkeypatch.setattr("yaop.survey.block_search.load_detector", AtZero)
    with pytest.raises(yaop.InputError, match="These differ: the lowest confidence kept"):
        resume()
    assert (resume(restart=True).resumed_blocks, resume().resumed_blocks) == (0, 1)


def test_a_survey_of_a_newer_format_asks_for_an_upgrade_and_is_left_alone(resume, tmp_path):
    blocks = tmp_path / "survey/blocks"
    (blocks / "inputs.json").write_text('{"format": 3, "inputs": []}', encoding="utf-8")
    (blocks / "r000c000.msgpack").write_bytes(b"something else")
    before = {path: path.read_bytes() for path in blocks.iterdir()}
    with pytest.raises(yaop.InputError, match=r"newer yaop \(format 3.*Upgrade yaop"):
        resume()
    assert {path: path.read_bytes() for path in blocks.iterdir()} == before
    assert resume(restart=True).landslides == 2
    assert json.loads((blocks / "inputs.json").read_bytes())["format"] == 2


def test_a_survey_does_not_resume_after_one_of_its_local_tiles_has_changed(tmp_path):
    zoom, green = 16, np.full((256, 256, 3), (70, 130, 80), np.uint8)
    column = int((LON + 180) / 360 * 2**zoom)
    row = int((1 - np.arcsinh(np.tan(np.radians(LAT))) / np.pi) / 2 * 2**zoom)
    tiles = [tmp_path / f"tiles/{zoom}/{column + x}/{row + y}.png" for x in (-1, 0, 1) for y in (-1, 0, 1)]
    for tile in tiles:
        tile.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(green).save(tile)
    area = (*degrees(-100, -100), *degrees(100, 100))
    options = {
        "imagery": f"{tmp_path}/tiles/{{z}}/{{x}}/{{y}}.png#zoom={zoom}",
        "area": area,
        "range_m": 200,
        "size": "64",
    }
    assert [run_survey(MODEL, tmp_path / "out", **options).resumed_blocks for _ in range(2)] == [0, 1]
    # The imagery's identity has only the first eight tiles, and comparing pictures would not notice one pixel.
    green[0, 0] = 0
    Image.fromarray(green).save(tiles[-1])
    with pytest.raises(yaop.InputError, match=r"These differ: map tiles\."):
        run_survey(MODEL, tmp_path / "out", **options)
