"""The `leaderboard` commands."""

import typer

app = typer.Typer()
