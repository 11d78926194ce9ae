"""The evaluate commands."""

import typer

app = typer.Typer()
