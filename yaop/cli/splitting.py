"""`dataset split`."""

import typer

app = typer.Typer()
