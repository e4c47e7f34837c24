"""The commands that inspect and version a dataset."""

import typer

app = typer.Typer()
