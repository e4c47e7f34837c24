"""`score` and `fuse`."""

import typer

app = typer.Typer()
