"""A kill, a full disk and a second writer, each against the real store."""

import errno
import itertools
import os
import random
import shutil
import subprocess
import sys
import threading
import time

import pyarrow.parquet as pq
import pytest

import yaop
from tests.builders import make_dataset
from yaop.dataset import editing
from yaop.dataset.store import table_path
from yaop.records.rows import Site

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")

# Forks one victim for each call into the file system or the store, and kills it there.
KILL_AT_EVERY_STEP = """
import os, shutil, signal, sys
import pyarrow
pyarrow.set_cpu_count(1)
import yaop
from yaop.dataset.blobs import put_blob
from yaop.records.rows import Site

def change(folder):
    put_blob(folder, b"new", ".txt")
    with yaop.edit_dataset(folder) as dataset:
        dataset.sites = dataset.sites.upsert([Site(id="new", name="new")])
        dataset.labels = dataset.labels.with_column("site_id", ["new"] * len(dataset.labels))
    yaop.commit(folder, "second", tag="v2")

def count_down(frame, event, argument):
    global left
    if event == "c_return" and argument.__name__ in ("open", "write", "flush", "fsync", "replace", "unlink", "flock"):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

from pathlib import Path
base = Path(sys.argv[1])
change(Path(shutil.copytree(base / "set", base / "whole")))
for step in range(1000):
    folder = Path(shutil.copytree(base / "set", base / f"killed-{step}"))
    if os.fork() == 0:
        left = step
        sys.setprofile(count_down)
        change(folder)
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


@pytest.fixture
def folder(tmp_path):
    make_dataset(tmp_path / "set", images=3)
    yaop.commit(tmp_path / "set", "first", tag="v1")
    return tmp_path / "set"


@posix_only
def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(folder, tmp_path):
    subprocess.run([sys.executable, "-c", KILL_AT_EVERY_STEP, tmp_path], check=True, timeout=300)
    old, new = yaop.open_dataset(folder).hash, yaop.open_dataset(tmp_path / "whole").hash
    victims = list(tmp_path.glob("killed-*"))
    assert len(victims) > 20
    assert {yaop.open_dataset(victim).hash for victim in victims} == {old, new}
    for victim in victims:
        assert yaop.check(victim).ok
        assert yaop.open_dataset(f"{victim}@v1").hash == old
        assert yaop.commit(victim, "the lock is free again").version in (old, new)


def test_a_disk_that_fills_at_any_write_loses_nothing(folder, monkeypatch):
    before, sync = yaop.open_dataset(folder).hash, os.fsync
    for room in itertools.count():
        writes = itertools.count()

        def filling(descriptor, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", filling)
        try:
            with yaop.edit_dataset(folder) as dataset:
                dataset.sites = dataset.sites.upsert([Site(id="new", name="new")])
            break
        except OSError:
            assert yaop.open_dataset(folder).hash == before
            assert not list(folder.rglob(".partial-*"))
    assert room == 2
    assert yaop.check(folder).ok


@posix_only
def test_a_write_that_the_system_cuts_short_gets_a_message(folder):
    limited = "from resource import *; setrlimit(RLIMIT_FSIZE, (200, 200)); from yaop.__main__ import main; main()"
    done = subprocess.run(
        [sys.executable, "-B", "-c", limited, "dataset", "tag", folder, "v2"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, f"error: {folder / 'yaop.json'}: File too large.\n")
    assert yaop.info(folder).tags == ["v1"]


def test_two_writers_keep_both_their_changes(folder):
    shutil.rmtree(folder)
    writer = """
import sys, yaop
from yaop.records.rows import Site
edit = yaop.edit_dataset
print(flush=True); input()
for i in range(15):
    with edit(sys.argv[1], create=True) as dataset:
        dataset.sites = dataset.sites.upsert([Site(id=f"{sys.argv[2]}{i}", name="site")])
    yaop.commit(sys.argv[1], "more")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", writer, folder, name], **pipes) for name in "ab"]
    for process in writers:
        process.stdout.readline()
    for process in writers:
        process.stdin.write(b"\n")
        process.stdin.flush()
    assert [process.wait(300) for process in writers] == [0, 0]
    assert yaop.info(folder).sites == 30
    assert yaop.check(folder).ok


def test_a_writer_that_must_wait_says_so(folder, monkeypatch, caplog):
    monkeypatch.setattr(editing, "_SILENT_WAIT_S", 0)
    second = threading.Thread(target=yaop.tag_version, args=(folder, "v2"))
    with caplog.at_level("INFO", "yaop"), yaop.edit_dataset(folder):
        second.start()
        while second.is_alive() and "Waiting for another command" not in caplog.text:
            time.sleep(0.01)
        assert yaop.info(folder).tags == ["v1"]
    second.join()
    assert yaop.info(folder).tags == ["v1", "v2"]


def test_a_table_that_was_changed_by_hand_does_not_pass_for_its_version(folder):
    dataset = yaop.open_dataset(folder)
    pq.write_table(dataset.labels.arrow.slice(1), table_path(folder, dataset.stored["labels"]))
    with pytest.raises(yaop.InputError, match="a table of labels, has been changed"):
        yaop.open_dataset(f"{folder}@v1")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda images: images.with_column("split", ["valid"] * 3), 'split "valid" is none of test, train, val'),
        (lambda images: images.with_column("name", ["a", "b", None]), "a row has no name"),
        (lambda images: images.with_column("flags", [[], [None], []]), "a row has no flags"),
        (lambda images: images.rows, "must be a table of images"),
    ],
)
def test_an_edit_that_could_not_be_read_back_is_not_stored(folder, edit, message):
    with pytest.raises(yaop.InputError, match=message), yaop.edit_dataset(folder) as dataset:
        dataset.images = edit(dataset.images)
    assert yaop.open_dataset(folder).committed


def test_a_column_put_back_as_it_was_read_changes_nothing(folder):
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.with_column("visible", dataset.labels.column("visible"))
        dataset.images = dataset.images.with_column("group", dataset.images.column("group"))
    assert yaop.open_dataset(folder).committed


def test_a_damaged_manifest_is_only_ever_bad_input(folder):
    rng, whole = random.Random(0), (folder / "yaop.json").read_bytes()
    damaged = [b'{"a":' * 100_000, whole.replace(b"labels", b"other"), whole.replace(b"first", b"\xff")]
    for at in rng.sample(range(len(whole)), 60):
        damaged.append(whole[:at] + rng.choice([b"", b"0", b'"', b"x"]) + whole[at + 1 :])
    refused = 0
    for data in damaged:
        (folder / "yaop.json").write_bytes(data)
        try:
            refused += not yaop.check(folder).ok
            yaop.info(f"{folder}@v1"), yaop.diff(folder), yaop.history(folder)
        except yaop.InputError:
            refused += 1
    assert refused > 30
