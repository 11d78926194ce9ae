"""The `alarms` command."""

import typer

app = typer.Typer()
