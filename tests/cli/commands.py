"""The tree of commands, as the tests of the command line and of the docs walk it."""

import typer

from yaop.cli.main import app


def _leaves(group, prefix=""):
    for name, command in group.commands.items():
        yield from _leaves(command, f"{prefix}{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


COMMANDS = dict(_leaves(typer.main.get_command(app)))
