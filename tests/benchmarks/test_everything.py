"""The table of every command's speed leaves none out, and its jobs are still what the commands take."""

import inspect

import pytest

import yaop
from benchmarks.speed.everything.jobs import JOBS, NAMED
from benchmarks.speed.timing import RESULTS
from tests.cli.commands import COMMANDS


def test_every_command_has_a_job_and_a_row():
    page = (RESULTS / "everything.md").read_text(encoding="utf-8")
    assert {job.words for job in JOBS} == set(COMMANDS)
    assert [command for command in COMMANDS if f"\n| `{command}`" not in page] == []
    assert len(NAMED) == len(JOBS)


@pytest.mark.parametrize("job", JOBS, ids=NAMED)
def test_a_job_gives_only_what_its_command_and_function_take(job):
    flags = {flag for option in COMMANDS[job.words].params for flag in (*option.opts, *option.secondary_opts)}
    assert {word for word in job.command.split() if word.startswith("-")} <= flags
    inspect.signature(getattr(yaop, job.call.name)).bind(*job.call.arguments, **job.call.options)
