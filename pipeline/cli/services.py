"""The services commands."""

import typer

app = typer.Typer()
