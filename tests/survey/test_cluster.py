import os
from pathlib import Path

import pytest

from tests.survey.scenes import MODEL as RED_MODEL
from tests.survey.scenes import arguments, write_ground
from yaop.survey.run_survey import run_survey

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
MODEL = """
import os, sys
from pathlib import Path

sys.path.append({root!r})
from tests.survey.scenes import red_boxes, red_masks

def detect(images):
    found = red_masks(images)
    if any(red_boxes(images)) and os.getpid() != {test_process}:
        try:
            os.rename({alive!r}, {alive!r} + "-no-more")
        except FileNotFoundError:
            return found
        os._exit(9)
    return found
"""


def test_a_worker_that_dies_in_a_block_changes_no_finding(tmp_path):
    ground = write_ground(tmp_path, [(-200, -250, 40, 30), (0, 0, 30, 50), (300, 200, 25, 25)]) | {"range_m": 200}
    model, alive = tmp_path / "model.py", tmp_path / "alive"
    root = str(Path(__file__).parents[2])
    model.write_text(MODEL.format(root=root, test_process=os.getpid(), alive=str(alive)), encoding="utf-8")
    alive.touch()
    here = run_survey(f"{model}:detect", tmp_path / "here", **ground)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **LOOPBACK
    ) as cluster:
        there = run_survey(f"{model}:detect", tmp_path / "there", cluster=cluster.scheduler_address, **ground)
    assert not alive.exists()
    assert (here.landslides, there.holes) == (3, []) and here.blocks > 2
    assert (there.folder / "landslides.geojson").read_bytes() == (here.folder / "landslides.geojson").read_bytes()


def test_a_scheduler_that_goes_away_stops_the_survey_and_makes_no_holes(cli, tmp_path):
    ground, file = write_ground(tmp_path, [], None, half_m=200), tmp_path / "dask.json"
    scheduler = {"dashboard": False, "scheduler_file": str(file)}
    # Closing the cluster tries to reach the scheduler, for this long.
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, distributed.LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **LOOPBACK) as cluster:

        class Leaving(distributed.SchedulerPlugin):
            def update_graph(self, scheduler, **_):
                scheduler.loop.add_callback(scheduler.close)

        cluster.scheduler.add_plugin(Leaving())
        outcome = cli(*arguments(RED_MODEL, tmp_path / "out", ground), "--cluster", file)
    assert outcome.status == 2 and "0 workers" in outcome.err and "the scheduler has stopped" in outcome.err
    file.write_text("{}", encoding="utf-8")
    assert "`address`" in cli(*arguments(RED_MODEL, tmp_path / "out", ground), "--cluster", file).err
