"""A labelling session, from starting the database to the last sync."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from yaop import atomic
from yaop.curation.labelling.background_training import end_training
from yaop.curation.labelling.database import fiftyone_database
from yaop.curation.labelling.edit_merging import Conflict, conflicts_of
from yaop.curation.labelling.media import media_test
from yaop.curation.labelling.proposals import load_proposals
from yaop.curation.qa.last_run import last_findings
from yaop.curation.rule_notes import warn_of_unchosen_rule
from yaop.curation.working_folder import working_folder
from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.store import Dataset, open_dataset
from yaop.errors import InputError, counted, require_extra
from yaop.progress import log
from yaop.records.boxes import PredictionsRef

if TYPE_CHECKING:
    from yaop.curation.labelling.working_copy import Synced, WorkingCopy

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_LAST_SAVE_S = 5
"""The seconds to wait for an open tab's last edits, with room for a slow machine."""
_RELOAD_S = 5
"""A tab that is gone for fewer seconds than this is taken to be reloading, not closed."""


@dataclass
class Session:
    """An open working copy. `samples` is its `fiftyone.Dataset`, which may be edited from Python too."""

    copy: "WorkingCopy"
    opened: "Synced"
    """The result of the first sync. Its edits are those recovered from an interrupted session."""
    url: str | None = None
    """The App's address. Whoever has its token can see and change the dataset until the session ends."""

    @property
    def samples(self) -> Any:
        return self.copy.samples

    def sync(self) -> "Synced":
        """Merge the edits so far into the dataset, and load its other changes. Reload an open App afterwards."""
        return self.copy.sync()


@dataclass(frozen=True)
class Labelled:
    """The result of a labelling session."""

    changed: bool
    version: str
    """The hash of the dataset afterwards."""
    loaded: int
    """The number of samples written at the start, which is 0 if the dataset had not changed."""
    recovered: int
    """The number of images whose edits an earlier session had left unsynced."""
    conflicts: list[Conflict]
    """All conflicts that are flagged on the dataset's images, including those from earlier sessions."""


def _require_pixels(dataset: Dataset) -> None:
    absent = sum(dataset.pixels_path(image) is None for image in dataset.images)
    if absent == len(dataset.images):
        raise InputError(
            f"{dataset} has no image with pixels to label. "
            "Add the image files with `yaop dataset import --images`, or make them with `yaop capture render`."
        )
    if absent:
        log.warning(f"{absent} of {len(dataset.images)} images have no pixels, so the App leaves them out.")


@contextmanager
def _session_lock(root: Path) -> Iterator[Path]:
    """Keep other sessions off the working copy, and yield the file in which to store the App's address."""
    address = working_folder(root) / "address.txt"
    try:
        lock = FileLock(working_folder(root) / "session.lock").acquire(blocking=False)
    except Timeout:
        where = f" at {address.read_text(encoding='utf-8')}" if address.exists() else ""
        raise InputError(f"{root} is already open for labelling{where}. Use that session, or end it first.") from None
    with lock:
        address.unlink(missing_ok=True)
        yield address


def _last_sync(session: Session) -> None:
    try:
        session.sync()
    except Exception:
        log.warning(f"the last sync failed. The edits are kept, and `yaop label {session.copy.root}` recovers them.")
        raise


@contextmanager
def labelling(
    folder: str | os.PathLike[str],
    *,
    predictions: PredictionsRef | None = None,
    min_score: float | None = None,
    port: int | None = None,
    app: bool = True,
) -> Iterator[Session]:
    """Open a dataset in FiftyOne during the block, and sync when the block ends, even after an error.

    `predictions` are added as proposals.
    """
    require_extra("label")
    from yaop.curation.labelling.app_warnings import recorded_warnings

    root = writable_root(folder).resolve()
    with recorded_warnings() as warnings, ExitStack() as stack:
        # This edit changes nothing. It refuses a folder that cannot be written to, before any work is done.
        with edit_dataset(root) as dataset:
            _require_pixels(dataset)
        warn_of_unchosen_rule(dataset)
        if predictions is None and min_score is not None:
            raise InputError("--min-score filters a model's boxes, so it needs --predictions.")
        address = stack.enter_context(_session_lock(root))
        if predictions is not None:
            added = load_proposals(root, predictions, min_score=min_score)
            log.info(f"Added {counted(added.proposed, 'proposal')} with a confidence of at least {added.min_score:g}.")
        stack.enter_context(fiftyone_database(working_folder(root) / "database", working_folder(root).name))
        from yaop.curation.labelling.server import listen, serving
        from yaop.curation.labelling.working_copy import WorkingCopy

        session = Session(*WorkingCopy.open(root))
        if session.opened.edited:
            log.info(f"Recovered unsynced edits of {counted(session.opened.edited, 'image')} from the last session.")
        log.info(f"Loaded {counted(session.opened.loaded, 'new or changed image')}.")
        # The App stops before the last sync, so that no edit can come after it.
        stack.callback(_last_sync, session)
        stack.callback(end_training, root)
        if app:
            is_media = media_test(root, working_folder(root) / "previews")
            session.url = stack.enter_context(serving(session.samples, listen(port), is_media, warnings))
            address.write_text(session.url, encoding="utf-8")
        yield session


@contextmanager
def _catching_stop_signals(caught: list[int]) -> Iterator[None]:
    """Append Ctrl-C and other stop signals to `caught`. They raise nothing, so they cannot interrupt a sync."""
    with ExitStack() as restore:
        for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # If SIGHUP is being ignored, as under nohup, it stays ignored.
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, lambda n, _: caught.append(n)))
        yield


def _start_qa(root: Path, stack: ExitStack) -> "subprocess.Popen[bytes]":
    """Run the QA pass in another process until `stack` closes. It reads every image, and the App should not wait."""
    log.info("This dataset has not been checked yet, so the QA pass is running in the background.")
    command = [sys.executable, "-P", "-m", "yaop", "qa", str(root)]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    return process


def _open_in_browser(root: Path, url: str) -> None:
    """Open the App through a private redirect page, since other users could read the token on a command line."""
    page = working_folder(root) / "open.html"
    atomic.write_text(page, f'<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">App</a>')
    # A text-mode browser does not return until it is quit.
    threading.Thread(target=webbrowser.open, args=[page.resolve().as_uri()], daemon=True).start()


def _wait(
    session: Session, open_tabs: Callable[[], int], caught: list[int], qa: "subprocess.Popen[bytes] | None"
) -> None:
    """Wait for a stop signal, and sync whenever the last tab is closed.

    Nothing syncs while a tab is open, because the App drops an edit of a sample that was rewritten without its
    knowledge.
    """
    from yaop.curation.labelling.fiftyone_internals import close_open_image

    due = math.inf
    while not caught:
        if qa is not None and qa.poll() is not None:
            if qa.returncode == 0:
                log.info("The QA pass is done. Press Sync in the App to see its findings.")
            else:
                log.warning("the QA pass failed. Run `yaop qa` to see why.")
            qa = None
        if open_tabs():
            due = time.monotonic() + _RELOAD_S
        elif time.monotonic() > due:
            close_open_image()
            synced = counted(session.sync().edited, "edited image")
            log.info(f"The App was closed; synced {synced}. Press Ctrl-C to finish.")
            due = math.inf
        time.sleep(0.1)
    if open_tabs():
        log.info("Waiting for the App to save its last edits.")
        time.sleep(_LAST_SAVE_S)


def label(
    folder: str | os.PathLike[str],
    *,
    predictions: PredictionsRef | None = None,
    min_score: float | None = None,
    port: int | None = None,
    browser: bool = True,
    qa: bool = True,
) -> Labelled:
    """Open a dataset in the FiftyOne App until Ctrl-C, then sync. `labelling` is the form that does not block.

    With `qa`, the QA pass runs in the background if the dataset has never had one.
    """
    before = open_dataset(writable_root(folder)).hash
    caught: list[int] = []
    # The stop signals are caught until the last sync is over, so this stack closes after the session.
    with (
        ExitStack() as outlasting,
        labelling(folder, predictions=predictions, min_score=min_score, port=port) as session,
    ):
        from yaop.curation.labelling.fiftyone_internals import open_tabs

        outlasting.enter_context(_catching_stop_signals(caught))
        log.info(f"The App is at {session.url}\nPress Ctrl-C here when you are done.")
        if browser and session.url:
            _open_in_browser(session.copy.root, session.url)
        unchecked = qa and last_findings(open_dataset(folder)) is None
        with ExitStack() as stack:
            _wait(session, open_tabs, caught, _start_qa(session.copy.root, stack) if unchecked else None)
    after = open_dataset(folder)
    return Labelled(after.hash != before, after.hash, session.opened.loaded, session.opened.edited, conflicts_of(after))
