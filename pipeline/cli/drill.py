"""The `drill` command."""

import typer

app = typer.Typer()
