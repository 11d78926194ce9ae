"""The cameras commands."""

import typer

app = typer.Typer()
