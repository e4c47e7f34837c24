"""Every use of FiftyOne's undocumented parts. Check this file first when you raise the pin on FiftyOne's version.

`documents` also depends on how FiftyOne lays out its documents, and `access` on the routes of its server.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from random import SystemRandom
from typing import Any
from unittest import mock

import fiftyone as fo
from fiftyone.core import service, state
from fiftyone.core.json import stringify as stringify
from fiftyone.core.odm import database
from fiftyone.core.sample import get_default_sample_fields as get_default_sample_fields
from pymongo.collection import Collection

connect, disconnect, connected_database = database.ensure_connection, database._disconnect, database.get_db_conn


def is_connected() -> bool:
    """Return whether FiftyOne has opened its connection, of which it keeps one per process."""
    return not database._is_client_closed(database._client)


def forget_database() -> None:
    """Disconnect, and drop the address and the dataset objects that FiftyOne would keep for the life of the process."""
    disconnect()
    fo.Dataset._instances.clear()
    database._connection_kwargs.clear()


def bundled_mongod() -> Path | None:
    """Return the MongoDB server that comes with FiftyOne on most systems."""
    with suppress(service.ServiceExecutableNotFound):
        return Path(service.DatabaseService.find_mongod())
    return None


@contextmanager
def default_database_port() -> Iterator[int]:
    """Run FiftyOne's default database during the block, and yield its port."""
    server = service.DatabaseService()
    try:
        yield server.port
    finally:
        server.stop()


def collection_of(samples: fo.Dataset) -> Collection[Any]:
    """Return the MongoDB collection that holds a dataset's samples."""
    collection: Collection[Any] = samples._sample_collection
    return collection


def new_sample_fields(samples: fo.Dataset, now: datetime) -> dict[str, Any]:
    """Return the fields that FiftyOne itself gives a new sample. It shuffles samples by `_rand`."""
    hidden = {"_media_type": "image", "_dataset_id": samples._doc.id, "_rand": SystemRandom().random()}
    return hidden | {"created_at": now, "last_modified_at": now}


def shows_patches(view: fo.DatasetView) -> bool:
    """Return whether a view shows patches, or other generated samples, in place of images."""
    return bool(view._is_generated)


def open_tabs() -> int:
    """Return how many browser tabs show the App."""
    from fiftyone.server.events.state import get_app_count

    return int(get_app_count())


def close_open_image() -> None:
    """Forget the image that a closed tab showed. The next tab would fail if a sync took that image out of its view."""
    from fiftyone.server.events import state as server_state

    shown = server_state.get_state()
    shown.sample_id = shown.group_id = None


@contextmanager
def asgi_app(samples: fo.Dataset, port: int, operator_allowed: Callable[[str], bool]) -> Iterator[Any]:
    """Yield the App's server as an ASGI application that opens on this dataset and runs only the allowed operators."""
    from fiftyone.operators.permissions import ManagedOperators
    from fiftyone.server.events import state as server_state

    with ExitStack() as restore:
        # The notification service would outlive the database, and only panels that yaop does not use listen to it.
        if (switch := "FIFTYONE_EXECUTION_STORE_NOTIFICATION_SERVICE_DISABLED") in os.environ:
            restore.callback(os.environ.update, {switch: os.environ[switch]})
        restore.callback(os.environ.pop, switch, None)
        os.environ[switch] = "true"
        colours = state.build_color_scheme(dataset=samples)
        shown = state.StateDescription(dataset=samples, color_scheme=colours, group_slice=samples.group_slice)
        restore.enter_context(mock.patch.multiple(server_state, _port=port, _state=shown))
        restore.enter_context(mock.patch.object(ManagedOperators, "has_operator", staticmethod(operator_allowed)))
        from fiftyone.server.app import app

        yield app
