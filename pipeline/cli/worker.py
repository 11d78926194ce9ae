"""`worker`."""

from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json
from pipeline.core.errors import UserError

app = typer.Typer()


@app.command()
def worker(
    plant: Annotated[str | None, typer.Option(help="Read this plant's cameras.", show_default=False)] = None,
    training: Annotated[bool, typer.Option("--training", help="Train, sweep and gate.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Work for the hub on another machine, until stopped.

    Run it in a folder that holds a copy of the hub's site.yaml. The hub names its workers there, under `workers`.

    \b
    Example:
      helmetloop worker --plant north
      helmetloop worker --training
    """
    import os
    import sys
    from contextlib import redirect_stdout
    from pathlib import Path

    from pipeline.app.workers import become_worker
    from pipeline.cli.connect import connect
    from pipeline.core.workspace import Workspace

    if bool(plant) == training:
        raise UserError("Give either --plant NAME or --training.")
    workspace = Workspace(Path.cwd())
    if not (workspace.root / "site.yaml").is_file():
        raise UserError(f"{workspace.root} has no site.yaml. Copy the hub's into it.")
    if plant and plant not in workspace.site.plants:
        known = ", ".join(workspace.site.plants) or "none"
        raise UserError(f"No plant is named {plant!r}. site.yaml has: {known}. If it is new, copy that file again.")
    become_worker(workspace)
    connect(workspace)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])  # for its runs
    from flows.worker import serve_pool

    if as_json:
        print_json({"pool": workspace.site.workers.pool(plant or None)})
    with redirect_stdout(sys.stderr):  # Prefect repeats there what its runs print
        serve_pool(workspace, plant or None, note)
