"""The edge commands."""

import typer

app = typer.Typer()
