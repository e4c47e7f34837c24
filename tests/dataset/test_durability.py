"""A kill, a full disk and a second writer, each against the real store."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest

import yaop
from tests.builders import make_dataset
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
