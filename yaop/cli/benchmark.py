"""`benchmark`."""

import typer

app = typer.Typer()
