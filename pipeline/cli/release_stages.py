"""The `release` commands that follow and steer a rollout."""

import getpass
from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, print_json
from pipeline.cli.release_options import ByOption, FleetOption, ModelArgument, ReasonOption, choose_fleet

app = typer.Typer()


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show each fleet's latest rollout: its stage and what it waits for, or how it ended.

    \b
    Example:
      helmetloop release status
    """
    from pipeline.release.rollout import SERVING_STATES, fleet_progress

    fleets = fleet_progress(open_store())
    if as_json:
        print_json(fleets)
        return
    for name, fleet in fleets.items():
        devices = ", ".join(f"{len(fleet[state])} {state}" for state in SERVING_STATES if fleet[state])
        typer.echo(f"Fleet {name}: champion {fleet['champion'][:12]}; devices: {devices or 'none'}.")
        if fleet["rollout"]:
            print_rollout(fleet["rollout"])


@app.command()
def shadow(
    model: ModelArgument,
    fleet: FleetOption = None,
    reason: ReasonOption = "",
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a pending candidate, even an inconclusive one, beside the champion. It raises no alarm and goes no further.

    \b
    Example:
      helmetloop release shadow 4
    """
    from pipeline.release import decisions

    store = open_store()
    rollout = decisions.shadow(store, model, choose_fleet(store, fleet), by or getpass.getuser(), reason)
    (print_json if as_json else print_rollout)(rollout)


@app.command()
def pause(fleet: FleetOption = None, reason: ReasonOption = "", by: ByOption = None, as_json: JsonFlag = False) -> None:
    """Keep a rollout in its present stage. A breach still rolls it back.

    \b
    Example:
      helmetloop release pause --reason "Not over the weekend"
    """
    from pipeline.release import controls

    store = open_store()
    rollout = controls.pause(store, choose_fleet(store, fleet), by or getpass.getuser(), reason)
    (print_json if as_json else print_rollout)(rollout)


@app.command()
def resume(
    fleet: FleetOption = None, reason: ReasonOption = "", by: ByOption = None, as_json: JsonFlag = False
) -> None:
    """Let a rollout go on after `release pause`.

    \b
    Example:
      helmetloop release resume
    """
    from pipeline.release import controls

    store = open_store()
    rollout = controls.resume(store, choose_fleet(store, fleet), by or getpass.getuser(), reason)
    (print_json if as_json else print_rollout)(rollout)


@app.command()
def exclude(
    devices: Annotated[list[str], typer.Argument(help="Names from `helmetloop fleet status`.")],
    reason: ReasonOption = "",
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Let a rollout go on without some devices. They get the model once it is champion. Needs --reason.

    \b
    Example:
      helmetloop release exclude gate-7 --reason "Powered down for the outage"
    """
    from pipeline.release import controls

    rollout = controls.exclude(open_store(), devices, by or getpass.getuser(), reason)
    (print_json if as_json else print_rollout)(rollout)


def print_rollout(rollout: dict[str, Any]) -> None:
    """Two lines: where a rollout stands, and why."""
    kind = "Rollout" if rollout["approved"] else "Trial"
    where = f"{rollout['stage']} on {len(rollout['devices'])} of its devices"
    typer.echo(f"{kind} of {rollout['model'][:12]} in fleet {rollout['fleet']}: {rollout['status']} ({where}).")
    typer.echo(f"  {rollout['detail']}")
