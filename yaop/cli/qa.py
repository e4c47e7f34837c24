"""`qa`."""

import typer

app = typer.Typer()
