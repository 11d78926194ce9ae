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
        list[str] | None,
        typer.Option(envvar="HELMETLOOP_SOURCES", help="Also watch this stream, video, image or folder. Repeatable."),
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="HELMETLOOP_TOKEN", help="From `fleet enroll`; needed on the first run.")
    ] = None,
    on_alarm: Annotated[
        str | None,
        typer.Option(envvar="HELMETLOOP_ON_ALARM", metavar="COMMAND", help="Run first at each alarm, with no shell."),
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(envvar="HELMETLOOP_WEBHOOK", metavar="URL", help="POST each alarm there as JSON.")
    ] = None,
    mqtt: Annotated[
        str | None,
        typer.Option(envvar="HELMETLOOP_MQTT", metavar="URL", help="Publish each alarm to mqtt[s]://HOST/TOPIC."),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(envvar="HELMETLOOP_METRICS", metavar="[HOST:]PORT", help="Serve /metrics and /health there."),
    ] = None,
    poll: Annotated[float, typer.Option(help="Seconds between checks with the hub, from 0.1 to 3600.")] = 30,
    threads: Annotated[int, typer.Option(min=0, max=256, help="Threads for one frame; 0 takes every core.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="The output is JSON lines with or without this.")] = False,
) -> None:
    """Watch this device's cameras with its fleet's champion, raise alarms, and print a JSON line for each frame.

    Other users of a machine can read a command line, so give tokens and passwords in the environment.

    \b
    Example:
      HELMETLOOP_TOKEN=hl1_... helmetloop edge run --state ./device --on-alarm /usr/local/bin/siren
    """
    import logging
    import signal
    from contextlib import suppress

    import cv2

    from pipeline.cameras.readers import Source
    from pipeline.core.errors import UserError
    from pipeline.core.messages import MAX_POLL_SECONDS, MIN_POLL_SECONDS, Token
    from pipeline.edge.agent import Agent
    from pipeline.edge.memory import keep_memory_flat
    from pipeline.edge.metrics import parse_address
    from pipeline.edge.outlets import Outlets
    from pipeline.edge.runtime import log

    if not MIN_POLL_SECONDS <= poll <= MAX_POLL_SECONDS:
        raise UserError(f"--poll must be from {MIN_POLL_SECONDS} to {MAX_POLL_SECONDS} seconds.")
    outlets, address = Outlets.of(on_alarm, webhook, mqtt), parse_address(metrics) if metrics else None
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_memory_flat()
    cv2.setNumThreads(1)  # the cores go to frames side by side, where a pool for each small step only spins
    sources = [Source(url) for url in dict.fromkeys(source or [])]
    with suppress(KeyboardInterrupt):
        Agent(state, sources, print_json, Token.decode(token) if token else None, poll, threads, outlets, address).run()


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
