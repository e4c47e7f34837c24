"""`dataset add-sites`."""

import typer

app = typer.Typer()
