"""Run the training of `proposal_model` in another process, so that the user can go on labelling.

That process is this module, run as `python -m MODULE FOLDER MINUTES SETTINGS`. It prints its warnings as JSON.
"""

import json
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yaop.curation.labelling import watchdog
from yaop.curation.labelling.proposal_model import train_for_proposals, waiting_path
from yaop.curation.working_folder import working_folder
from yaop.errors import YaopError
from yaop.progress import log

_REFUSED = 2
"""The exit status after an error that the process has explained itself."""
_DONE = 'The training is done. Press Sync to get its proposals, and then open the saved view "label next".'


class _Training:
    """A training process, and the thread that passes on its warnings."""

    def __init__(self, root: Path, minutes: float, settings: Mapping[str, Any] | None) -> None:
        self.root, self.minutes, self.began, self.stopped = root, minutes, time.monotonic(), False
        self.errors = working_folder(root) / "training.log"
        job = [sys.executable, "-P", "-m", __name__, str(root), str(minutes), json.dumps(settings)]
        command = [sys.executable, "-P", watchdog.__file__, str(working_folder(root) / "trainer.lock"), *job]
        with self.errors.open("wb") as errors:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(b'"'):
                log.warning(json.loads(line))
        if self.process.wait() == 0:
            log.info(_DONE)
        elif self.stopped:
            log.warning("the training was stopped, because the session ended.")
        elif self.process.returncode != _REFUSED:
            log.warning(f"the training failed, so nothing is proposed. Its messages are in {self.errors}.")

    def status(self) -> str:
        if not self.reader.is_alive():
            return _DONE if waiting_path(self.root).exists() else ""
        spent = (time.monotonic() - self.began) / 60
        doing = "Training" if spent < self.minutes else "Finishing the model and its proposals"
        return f"{doing}: {spent:.1f} min so far, with {self.minutes:g} min for training. You can go on labelling."

    def stop(self) -> None:
        """End the process. Closing its input tells the watchdog to do so."""
        assert self.process.stdin and self.process.stdout
        self.stopped = True
        self.process.stdin.close()
        self.reader.join()
        self.process.stdout.close()


_trainings: dict[Path, _Training] = {}
"""The latest training on each dataset. Operators are made anew for each request, so they cannot hold it."""


def is_training(root: Path) -> bool:
    """Return whether this process has a training running on a dataset."""
    return root in _trainings and _trainings[root].reader.is_alive()


def start_training(root: Path, minutes: float, settings: Mapping[str, Any] | None = None) -> None:
    """Start a training. It ends with this process, however that ends."""
    end_training(root)
    _trainings[root] = _Training(root, minutes, settings)


def end_training(root: Path) -> None:
    """Stop a dataset's training if it still runs, and stop showing its status."""
    if training := _trainings.pop(root, None):
        training.stop()


def training_status() -> str:
    """Return a sentence for the App on the training that is running or done, or else an empty text."""
    return " ".join(filter(None, (training.status() for training in list(_trainings.values()))))


def _print_warning(entry: logging.LogRecord) -> bool:
    if entry.levelno >= logging.WARNING:
        print(json.dumps(entry.getMessage()), flush=True)
    return True


def main(folder: str, minutes: str, settings: str) -> int:
    """Train, and return the exit status."""
    log.addFilter(_print_warning)
    try:
        train_for_proposals(Path(folder), float(minutes), json.loads(settings), "auto")
    except YaopError as error:
        log.warning(str(error))
        return _REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
