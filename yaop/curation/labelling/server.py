"""Serving the FiftyOne App on loopback, from a thread of this process.

`fiftyone.launch_app` would import FiftyOne twice more, listen on every interface inside a container, and attach to
whichever App already has the port.
"""

import asyncio
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from typing import Any

import fiftyone as fo
from fiftyone import plugins
from fiftyone.core import state
from fiftyone.server.events import state as server_state
from hypercorn.asyncio import serve
from hypercorn.config import Config
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from yaop.curation.labelling.mongod import LOOPBACK
from yaop.errors import InputError

PLUGIN_NAME = "@yaop/labelling"

# The App would fetch fonts and news from elsewhere. Mapbox is asked only once the user has given the Map panel a token.
_CONTENT_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data: https://api.mapbox.com https://*.tiles.mapbox.com"
)


def plugin_folder() -> Path:
    """A wheel carries a copy of the plugin; a checkout has the original."""
    here = Path(__file__).parent
    packaged = here / "fiftyone-plugin"
    return packaged if packaged.is_dir() else here.parents[2] / "annotations" / "fiftyone-plugin"


def listen(port: int | None) -> socket.socket:
    """A socket on loopback. With no port named: FiftyOne's usual one if that is free, else any."""
    try:
        return socket.create_server((LOOPBACK, fo.config.default_app_port if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise InputError(f"port {port} cannot be used: {error}. Name another, or none.") from None


def _kept_local(app: ASGIApp) -> ASGIApp:
    """The App has no login and serves any file, so it answers its own pages only, and they call nothing outside."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _CONTENT_POLICY
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
            await send(message)

        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            own_origin = f"http://{host}"
            if host.partition(":")[0] not in (LOOPBACK, "localhost") or headers.get("origin", own_origin) != own_origin:
                await PlainTextResponse(f"Open the App at {LOOPBACK}.", 403)(scope, receive, send)
                return
        await app(scope, receive, send_with_policy)

    return guarded


def open_tabs() -> int:
    """How many browser tabs show the App."""
    return int(server_state.get_app_count())


async def _serve(app: Any, config: Config, stop: Event) -> None:
    def stopping() -> None:
        stop.wait()
        # An open tab's connections are cancelled, and Python 3.11 prints a traceback for each.
        loop.set_exception_handler(lambda *_: None)

    loop = asyncio.get_running_loop()
    await serve(app, config, shutdown_trigger=lambda: asyncio.to_thread(stopping))


@contextmanager
def serving(samples: fo.Dataset, listener: socket.socket) -> Iterator[str]:
    """Serve the App on this socket, which it takes over, and yield the dataset's URL."""
    port = listener.getsockname()[1]
    settings: dict[str, Any] = {"singleton_cache": False, "plugins_cache_enabled": True}
    if PLUGIN_NAME not in plugins.list_downloaded_plugins():
        settings["plugins_dir"] = str(plugin_folder())
    # That service would outlive the database, and only panels that yaop does not use listen to it.
    os.environ["FIFTYONE_EXECUTION_STORE_NOTIFICATION_SERVICE_DISABLED"] = "true"
    with ExitStack() as restore, ThreadPoolExecutor(1) as pool:
        for name, value in settings.items():
            restore.callback(setattr, fo.config, name, getattr(fo.config, name))
            setattr(fo.config, name, value)
        from fiftyone.server.app import app

        server_state.set_port(port)
        colours = state.build_color_scheme(dataset=samples)
        server_state.set_state(
            state.StateDescription(dataset=samples, color_scheme=colours, group_slice=samples.group_slice)
        )
        config, stop = Config(), Event()
        config.bind, config.loglevel, config.graceful_timeout = [f"fd://{listener.detach()}"], "CRITICAL", 0.5
        running = pool.submit(asyncio.run, _serve(_kept_local(app), config, stop))
        try:
            yield f"http://{LOOPBACK}:{port}/datasets/{samples.name}"
        finally:
            stop.set()
            running.result()
