"""`yaop label` as a user runs it: its own process, a real MongoDB and a real browser."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pymongo
import pytest
import shapely

import yaop
from tests.builders import make_dataset
from yaop.curation.labelling import session
from yaop.curation.labelling.mongod import installed_mongod
from yaop.curation.working_folder import working_folder
from yaop.dataset.store import open_dataset
from yaop.records.rows import stable_id
from yaop.records.unmapped import unmapped_region

PATIENCE_S = 180


@contextmanager
def running(folder, qa="--no-qa"):
    """The command's process, with its `url` and the `notes` that it printed on the way there."""
    command = [sys.executable, "-m", "yaop", "label", folder, "--port", "0", "--no-browser", qa, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with psutil.Popen(command, start_new_session=True, **pipes) as process:
        try:
            process.notes = ""
            while not (found := re.search(r"The App is at (\S+)\n", process.notes)):
                line = process.stderr.readline()
                assert line, process.notes
                process.notes += line
            process.url = found[1]
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def listening(process):
    family = [process, *process.children(recursive=True)]
    return {each.name(): c.laddr for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN}


def press_ctrl_c(process):
    """Twice, and to the whole process group, as a terminal does for an impatient user."""
    for _ in range(2):
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.2)


def result_of(process):
    out, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0, err
    assert "Traceback" not in err, err
    return json.loads(out)


def test_a_drawn_box_and_a_flagged_site_are_in_the_diff_after_closing(browser, cli, tmp_path):
    folder = make_dataset(tmp_path, images=1, size=200, sites=True)
    region = unmapped_region(stable_id("img-000.jpg"), 1, shapely.Polygon([(0, 0), (200, 0), (0, 200)]))
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([region])
    yaop.commit(folder, "before")
    with running(folder) as process:
        page, hosts = browser.new_page(viewport={"width": 1100, "height": 760}), set()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("requestfinished", lambda request: hosts.add(urlsplit(request.url).hostname))
        refused = []
        page.on("response", lambda response: refused.extend([response.url] * (response.status == 403)))
        page.goto(process.url)
        page.get_by_text("Dismiss").click()
        page.locator("[data-cy=looker]").click()

        page.locator("#modal span:text-is('flag')").click()
        form = page.locator("[data-cy=operators-prompt-modal]")
        form.get_by_text("rejected", exact=True).click()
        form.get_by_text("Reason", exact=True).wait_for()
        form.get_by_role("textbox").first.fill("earthworks")
        form.get_by_text("Required property").wait_for(state="hidden")
        form.get_by_role("button", name="Execute").click()
        page.get_by_text("1 label changed status").wait_for()
        page.locator("#modal").get_by_text("earthworks", exact=True).wait_for()

        page.locator("[data-cy=annotate]").click()
        page.locator("[data-cy^=annotate-label-]").first.wait_for()
        page.locator("[data-cy=detection-mode]").click()
        page.get_by_text("Click and drag").wait_for()
        canvas = page.locator("[data-cy=lighter-sample-renderer-canvas]").bounding_box()
        side = min(canvas["width"], canvas["height"])
        left, top = canvas["x"] + (canvas["width"] - side) / 2, canvas["y"] + (canvas["height"] - side) / 2
        page.mouse.move(left + 0.1 * side, top + 0.1 * side)
        page.mouse.down()
        page.mouse.move(left + 0.4 * side, top + 0.25 * side, steps=3)
        page.mouse.up()
        # At once, before the App has sent the box.
        press_ctrl_c(process)
        assert result_of(process)["changed"]
        # A cookie would go to every other port of this machine too.
        assert (refused, page.context.cookies()) == ([], [])
        page.close()

    assert hosts <= {"127.0.0.1", None}
    (drawn,) = (label for label in open_dataset(folder).labels if label.origin == "drawn")
    assert (drawn.x1, drawn.y1, drawn.x2, drawn.y2) == pytest.approx((20, 20, 80, 50), abs=1.5)
    assert open_dataset(folder).labels.by_id[region.id] == region
    diff = cli("dataset", "diff", folder).out
    assert "img-000.jpg: landslide at" in diff
    assert "Site 0: rejected" in diff


def test_a_killed_session_leaves_nothing_running_and_the_next_recovers_its_edits(cli, tmp_path):
    folder = make_dataset(tmp_path, images=2)
    with running(folder) as process:
        servers, children = listening(process), process.children(recursive=True)
        assert {address.ip for address in servers.values()} == {"127.0.0.1"}
        second = cli("label", folder)
        assert (second.status, process.url in second.err) == (2, True)
        with pymongo.MongoClient(*servers["mongod"]) as stranger:
            with pytest.raises(pymongo.errors.OperationFailure, match="Unauthorized"):
                stranger.fiftyone.datasets.find_one()
            with pytest.raises(pymongo.errors.OperationFailure, match="Unauthorized"):
                stranger.admin.command("createUser", "first", pwd="first", roles=["root"])
        key = (working_folder(folder) / "database" / "mongod.key").read_text()
        assert not any(key in " ".join(child.cmdline()) for child in children)
        with pymongo.MongoClient(*servers["mongod"], username="__system", password=key, authSource="local") as client:
            name = client.fiftyone.datasets.find_one({"name": working_folder(folder).name})["sample_collection_name"]
            client.fiftyone[name].update_one({"name": "img-001.jpg"}, {"$set": {"tags": ["cloudy"]}})
        process.kill()
    assert psutil.wait_procs(children, PATIENCE_S)[1] == []

    with running(folder, "--qa") as process:
        assert "Recovered unsynced edits of 1 image " in process.notes
        assert "is done" in next(line for line in process.stderr if re.search("done. Press Sync|failed", line))
        process.terminate()
        result = result_of(process)
    assert (result["recovered"], result["conflicts"]) == (1, [])
    assert {image.name: image.flags for image in open_dataset(folder).images if image.flags} == {
        "img-001.jpg": ("cloudy",)
    }


def test_the_browser_is_started_without_the_token_on_its_command_line(monkeypatch, tmp_path):
    opened = queue.Queue()
    monkeypatch.setattr(session.webbrowser, "open", opened.put)
    session._open_in_browser(tmp_path, "http://127.0.0.1:1/?token=secret")
    page = working_folder(tmp_path) / "open.html"
    assert opened.get(timeout=PATIENCE_S) == page.as_uri()
    assert "url=http://127.0.0.1:1/?token=secret" in page.read_text()
    assert page.parent.stat().st_mode & 0o077 == 0


def test_a_working_copy_is_moved_whole_out_of_fiftyones_own_database(tmp_path):
    """As on Windows, where FiftyOne brings a MongoDB and earlier versions of yaop kept the working copy in it."""
    folder = make_dataset(tmp_path / "set", images=2, size=100)
    program = f"""
import fiftyone as fo, pymongo, yaop
from pathlib import Path
from fiftyone.core.odm import database
from yaop.curation.labelling.working_copy import WorkingCopy
fo.constants.FIFTYONE_DB_BIN_DIR = {str(installed_mongod().parent)!r}
old = WorkingCopy.open(Path({str(folder)!r}))[0].samples
sample = old.first()
sample.labels.detections.append(fo.Detection(label="landslide", bounding_box=[0.25, 0.5, 0.25, 0.25]))
sample["remark"] = "mine"
sample.save()
old.save_view("my view", old.exists("remark"))
database._disconnect()
fo.Dataset._instances.clear()
with yaop.labelling({str(folder)!r}, app=False) as session:
    assert "__system" in fo.config.database_uri
    assert session.opened.edited == 1
    assert session.samples.load_saved_view("my view").values("remark") == ["mine"]
assert fo.list_datasets() == []
"""
    own = {"FIFTYONE_DATABASE_DIR": str(tmp_path / "fiftyone"), "FIFTYONE_DO_NOT_TRACK": "true"}
    # FiftyOne's server would hold a pipe open, so the errors go to a file.
    with (tmp_path / "errors.txt").open("w") as errors:
        status = subprocess.call(
            [sys.executable, "-c", program], env=os.environ | own, stderr=errors, timeout=PATIENCE_S
        )
    assert status == 0, (tmp_path / "errors.txt").read_text()
    assert [(x.x1, x.y1, x.x2, x.y2) for x in open_dataset(folder).labels if x.origin == "drawn"] == [(25, 50, 50, 75)]


def test_a_folder_that_cannot_be_written_to_is_refused_before_any_work(cli, tmp_path):
    folder = make_dataset(tmp_path, images=1)
    # Permissions do not bind root, but nobody can lock a folder.
    (folder / ".lock").unlink(missing_ok=True)
    (folder / ".lock").mkdir()
    outcome = cli("label", folder, "--no-browser")
    assert (outcome.status, "Loaded" in outcome.err) == (2, False)


def test_a_version_or_a_dataset_with_no_pixels_is_refused_at_once(cli, tmp_path):
    folder = make_dataset(tmp_path, images=1, pixels=None)
    yaop.commit(folder, "first", tag="v1")
    assert "versions never change" in cli("label", f"{folder}@v1").err
    assert "no image with pixels" in cli("label", folder).err


@pytest.mark.parametrize(("tabs", "syncs"), [([1] * 20, 0), ([1, 0, 0, 1, 1, 1, 1, 1, 1], 0), ([1] + [0] * 20, 1)])
def test_nothing_syncs_behind_a_tab_that_is_open_or_reloading(monkeypatch, tabs, syncs):
    """`tabs` are those open at each second, and the QA pass ends in the first."""
    seconds, caught, synced = [], [], []

    def sleep(_):
        seconds.append(1)
        caught.extend([signal.SIGINT] * (len(seconds) == len(tabs) - 1))

    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: len(seconds), sleep=sleep))
    counting = SimpleNamespace(sync=lambda: synced.append(1) or SimpleNamespace(edited=0))
    session._wait(counting, lambda: tabs[len(seconds)], caught, SimpleNamespace(poll=lambda: 0, returncode=0))
    assert len(synced) == syncs


def test_a_session_turns_telemetry_off_and_leaves_the_process_as_it_was(tmp_path):
    program = f"""
import importlib.metadata, logging, os
import importlib_metadata  # Dask loads this, and then FiftyOne cannot be imported without help.
import yaop
from yaop.curation.labelling.database import _import_eta
read = importlib.metadata.metadata
_import_eta()
import fiftyone as fo

def state():
    logger = logging.getLogger("fiftyone")
    variables = {{name: value for name, value in os.environ.items() if name.startswith("FIFTYONE")}}
    return variables, fo.config.serialize(), logger.level, [each.stream for each in logger.handlers]

before = state()
with yaop.labelling({str(make_dataset(tmp_path, images=1))!r}, port=0):
    assert fo.config.do_not_track
assert state() == before, (state(), before)
assert importlib.metadata.metadata is read
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
