"""Connect FiftyOne to a database: the user's, or one that yaop runs."""

import importlib.metadata
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from yaop.curation.labelling.mongod import installed_mongod, running_mongod
from yaop.errors import InputError, YaopError, require_extra
from yaop.progress import log


def _import_eta() -> None:
    """Import `eta`, which FiftyOne needs, in a way that also works after Dask has been imported.

    `eta` reads an author that its own metadata lacks. The standard library returns None for that, but the package
    importlib_metadata, which Dask loads, raises KeyError. `eta` keeps no reference to the function that is patched.
    """
    read = importlib.metadata.metadata

    def lenient(name: str) -> dict[str, object]:
        return defaultdict(str, {key.lower(): value for key, value in read(name).items()})  # type: ignore[attr-defined]

    with mock.patch("importlib.metadata.metadata", lenient):
        importlib.import_module("eta")


@contextmanager
def _quiet_fiftyone() -> Iterator[None]:
    """Turn FiftyOne's telemetry off during the block, and keep its log out of standard output, where results go."""
    if "eta" not in sys.modules:
        _import_eta()
    import fiftyone as fo

    with ExitStack() as restore:
        restore.enter_context(mock.patch.object(fo.config, "do_not_track", True))
        for logger in map(logging.getLogger, ("fiftyone", "eta")):
            if "FIFTYONE_LOGGING_LEVEL" not in os.environ:
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.WARNING)
            for handler in (each for each in logger.handlers if type(each) is logging.StreamHandler):
                restore.enter_context(mock.patch.object(handler, "stream", sys.stderr))
        yield


@contextmanager
def fiftyone_database(folder: Path, copy_name: str | None = None) -> Iterator[None]:
    """Make FiftyOne usable inside the block. `folder` holds the data if yaop runs the database itself.

    FiftyOne's default database has no login, so yaop avoids it, and moves the working copy `copy_name` out of it.
    """
    require_extra("label")
    with _quiet_fiftyone(), ExitStack() as stack:
        import fiftyone as fo
        from pymongo.errors import ConnectionFailure, PyMongoError

        from yaop.curation.labelling import fiftyone_internals as internals
        from yaop.curation.labelling.database_migration import move_working_copy

        chosen_by_user = fo.config.database_uri is not None
        # FiftyOne has one connection per process, and the caller's own datasets depend on the one that is open.
        private = not chosen_by_user and not internals.is_connected()
        if private:
            bundled = internals.bundled_mongod()
            uri = stack.enter_context(running_mongod(bundled or installed_mongod(), folder))
            stack.enter_context(mock.patch.object(fo.config, "database_uri", uri))
            stack.callback(internals.forget_database)
        elif not chosen_by_user:
            log.warning(
                "this program already uses FiftyOne's own database, so the working copy is kept there too. Other users "
                "of this machine can open that database. To avoid this, label in a program that has not used FiftyOne."
            )
        try:
            internals.connect()
        except (ConnectionError, PyMongoError, RuntimeError, ValueError) as error:
            internals.disconnect()
            advice = "Check FIFTYONE_DATABASE_URI, or unset it" if chosen_by_user else "Try again"
            raise InputError(f"FiftyOne cannot use its database: {error}. {advice}.") from None
        try:
            if private and bundled and copy_name:
                move_working_copy(copy_name, folder)
            yield
        except ConnectionFailure:
            raise YaopError(
                "FiftyOne's database has stopped. Run `yaop label` again to recover the edits that the App had saved."
            ) from None
