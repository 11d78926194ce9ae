"""The commands that run on a device. They need no workspace."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, print_json

app = typer.Typer(help="Run the agent on an edge device.")

StateOption = Annotated[
    Path, typer.Option("--state", envvar="HELMETLOOP_STATE", help="The folder for this device's credential and models.")
]


@app.command()
def run(
    state: StateOption,
    source: Annotated[
        list[str],
        typer.Option(envvar="HELMETLOOP_SOURCES", help="An RTSP address, video, image or folder. May be repeated."),
    ],
    token: Annotated[
        str | None, typer.Option(envvar="HELMETLOOP_TOKEN", help="From `fleet enroll`; needed on the first run.")
    ] = None,
    poll: Annotated[float, typer.Option(help="Seconds between checks for a new model, from 0.1 to 3600.")] = 30,
    threads: Annotated[int, typer.Option(min=0, max=256, help="Threads for one frame; 0 takes every core.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="The output is JSON lines with or without this.")] = False,
) -> None:
    """Detect on this device's sources with its fleet's champion, printing a JSON line for each frame.

    Other users of a machine can read a command line, so give tokens and camera passwords in the environment.

    \b
    Example:
      HELMETLOOP_TOKEN=hl1_... helmetloop edge run --state ./device --source rtsp://10.0.0.5/stream1
    """
    import logging
    import signal
    from contextlib import suppress

    from pipeline.cameras.readers import Source
    from pipeline.core.errors import UserError
    from pipeline.core.messages import MAX_POLL_SECONDS, MIN_POLL_SECONDS, Token
    from pipeline.edge.agent import Agent
    from pipeline.edge.runtime import log

    if not MIN_POLL_SECONDS <= poll <= MAX_POLL_SECONDS:
        raise UserError(f"--poll must be from {MIN_POLL_SECONDS} to {MAX_POLL_SECONDS} seconds.")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sources = [Source(url) for url in source]
    with suppress(KeyboardInterrupt):
        Agent(state, sources, print_json, Token.decode(token) if token else None, poll, threads).run()


@app.command()
def rollback(state: StateOption, as_json: JsonFlag = False) -> None:
    """Go back to this device's previous model and stay on it. Needs no hub, and no restart of the agent.

    \b
    Example:
      helmetloop edge rollback --state ./device
    """
    from pipeline.edge.state import DeviceFolder

    model = DeviceFolder(state).roll_back().current
    if as_json:
        print_json({"model": model, "pinned": True})
    else:
        typer.echo(f"Pinned to model {model:.12}. `helmetloop edge resume` follows the hub again.")


@app.command()
def resume(state: StateOption, as_json: JsonFlag = False) -> None:
    """End the pin of `edge rollback`, so that the device takes its fleet's champion again.

    \b
    Example:
      helmetloop edge resume --state ./device
    """
    from pipeline.edge.state import DeviceFolder

    model = DeviceFolder(state).resume().current
    if as_json:
        print_json({"model": model, "pinned": False})
    else:
        typer.echo("This device follows its hub from the next poll.")
