"""`matcher train`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json, progress

app = typer.Typer(help="Train the matcher that finds a doubtful worker again in an area's other cameras.")

FEW_FOUND = 0.5


@app.command()
def train(
    recordings: Annotated[list[Path], typer.Argument(help="Videos, or folders of them, that show workers together.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="BUNDLE", help="The detector to track with. By default the first fleet's champion."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn from tracks, with no labels. The next retrain puts the matcher into its bundle.

    \b
    Example:
      helmetloop matcher train /mnt/recorder/turbine-hall
    """
    from pipeline.core.workspace import Workspace
    from pipeline.store.store import Store

    store = Store(Workspace.find())

    from pipeline.app.matcher import train_from_recordings

    result = train_from_recordings(store, recordings, model, lambda problem: note(f"Skipped {problem}"), progress)
    if result["found_again"] < FEW_FOUND:
        note("These workers look too much alike to be told apart, so the cascade will clear almost nobody.")
    if as_json:
        print_json(result)
    else:
        print(f"Learned from {result['tracks']} tracks, and wrote {result['matcher']}.")
        print(f"It finds {result['found_again']:.0%} of held-out workers again in their own view.")
        print("Next: helmetloop run retrain")
