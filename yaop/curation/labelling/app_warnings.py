"""Pass yaop's warnings on to the App, because someone who is labelling does not look at the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from yaop.curation.labelling.background_training import training_status
from yaop.errors import without_python_hint
from yaop.progress import log

_ROUTE = "/yaop/warnings"
"""The plugin's script polls this path."""


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that receives every warning which yaop logs during the block."""
    warnings: list[str] = []

    def record(entry: logging.LogRecord) -> bool:
        if entry.levelno >= logging.WARNING:
            warnings.append(without_python_hint(entry.getMessage()))
        return True

    # A handler would stop Python from printing the warnings in a program that has not set up logging.
    log.addFilter(record)
    try:
        yield warnings
    finally:
        log.removeFilter(record)


def with_warnings(app: ASGIApp, warnings: list[str]) -> ASGIApp:
    """Return the App's server with one more route, which gives the warnings so far and the status of a training."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await (JSONResponse([warnings, training_status()]) if scope.get("path") == _ROUTE else app)(
            scope, receive, send
        )

    return answer
