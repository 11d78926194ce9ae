"""The `drill` command."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json, progress

app = typer.Typer()


@app.command()
def drill(
    camera: Annotated[str | None, typer.Argument(help="The camera that saw it.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="In the plant's time zone, or `now`.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Its date may be left out.")] = None,
    recording: Annotated[Path | None, typer.Option(help="A video, or a folder, to read instead of the camera.")] = None,
    plant: Annotated[str | None, typer.Option(help="For a recording that is from none of the cameras.")] = None,
    event: Annotated[str | None, typer.Option(help="A name. Drills with the same one share a split.")] = None,
    frames: Annotated[int, typer.Option(min=1, max=1000, help="About how many to keep, one a second at most.")] = 30,
    as_json: JsonFlag = False,
) -> None:
    """Keep a staged walk-through or an incident as evidence for the gate, outside the budget.

    \b
    Examples:
      helmetloop drill gate --from "2026-03-01 14:05" --to 14:15
      helmetloop drill gate --recording incident.mp4
    """
    from pipeline.core.workspace import Workspace
    from pipeline.mining.drills import record_drill
    from pipeline.store.store import Store

    store = Store(Workspace.find())
    with progress("Reading the drill") as report:
        done = record_drill(
            store,
            camera=camera,
            plant=plant,
            recording=recording,
            start=start,
            end=end,
            event=event,
            frames=frames,
            progress=report,
        )
    if as_json:
        print_json(done)
        return
    for problem in done["problems"]:
        note(f"Skipped {problem}")
    typer.echo(
        f"Added {done['added']} of {done['frames']} frames to event {done['event']}, in the {done['split']} split."
    )
    if left_out := done["frames"] - done["added"]:
        typer.echo(f"Left out {left_out} that an earlier harvest or drill had kept, or that were erased.")
    if done["split"] == "train":
        typer.echo("It is no evidence for the gate: a dataset version already has train frames of that time.")
    if done["withheld"]:
        typer.echo(
            f"Withheld {done['withheld']} harvested frames of that time, which would leak it into another split."
        )
    if done["added"]:
        typer.echo("The next `helmetloop run label` puts new frames first in the queue.")
