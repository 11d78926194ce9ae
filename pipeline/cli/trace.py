"""The `trace` command."""

import typer

app = typer.Typer()
