"""`field export` and `import`."""

import typer

app = typer.Typer()
