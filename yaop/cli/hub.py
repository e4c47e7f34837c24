"""`dataset push` and `pull`."""

import typer

app = typer.Typer()
