"""The fleet commands."""

import typer

app = typer.Typer()
