"""The release commands."""

import typer

app = typer.Typer()
