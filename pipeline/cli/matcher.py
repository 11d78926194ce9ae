"""The `matcher` command."""

import typer

app = typer.Typer()
