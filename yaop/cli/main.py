"""The `yaop` command: its tree of subcommands, and what an error looks like."""

import logging
import sys
from typing import Annotated

import typer

from yaop.cli import (
    benchmark,
    demo,
    exchange,
    field,
    hub,
    labelling,
    leaderboard,
    models,
    planning,
    qa,
    rendering,
    scoring,
    sites,
    splitting,
    survey,
    versions,
)
from yaop.errors import YaopError
from yaop.progress import log


def _group(summary: str, *parts: typer.Typer) -> typer.Typer:
    group = typer.Typer(help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for part in parts:
        group.add_typer(part)
    return group


app = _group(
    "Build landslide datasets from posed views, and judge detectors on them.",
    *(module.app for module in (demo, labelling, qa, models, scoring, benchmark, survey)),
)
app.add_typer(_group("Plan camera views and capture them.", planning.app, rendering.app), name="capture")
app.add_typer(
    _group("Build, version and publish a dataset.", exchange.app, sites.app, splitting.app, versions.app, hub.app),
    name="dataset",
)
app.add_typer(_group("Take sites to the field, and bring the visits back.", field.app), name="field")
app.add_typer(_group("Run a leaderboard whose scores are all recomputed.", leaderboard.app), name="leaderboard")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("yaop"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None: ...


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar replaces it while it is drawn.
        print(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="yaop")
    except SystemExit as done:
        return int(done.code or 0)
    except YaopError as error:
        print("error: " + str(error).replace("\n", "\n       "), file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}", file=sys.stderr)
        return 2
    finally:
        log.handlers, log.propagate = [], True
    return 0
