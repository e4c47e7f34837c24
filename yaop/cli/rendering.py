"""`capture render`."""

import typer

app = typer.Typer()
