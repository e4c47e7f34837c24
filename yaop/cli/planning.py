"""`capture plan`, `tour` and `ingest`."""

import typer

app = typer.Typer()
