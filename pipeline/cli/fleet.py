"""The commands that manage devices from the hub."""

import getpass
from typing import Annotated

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, note, print_json, print_table
from pipeline.cli.release_options import ByOption, FleetOption, ReasonOption, choose_fleet

app = typer.Typer(help="Enrol edge devices, give them cameras, see what they run, and revoke them.")

NameArgument = Annotated[str, typer.Argument(help="The device's name: letters, digits, `-` and `_`.")]


@app.command()
def enroll(
    name: NameArgument,
    fleet: FleetOption = None,
    hub_url: Annotated[
        str | None, typer.Option(help="The hub's https:// address; by default services.hub in site.yaml.")
    ] = None,
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a one-time token for a new device.

    \b
    Example:
      helmetloop fleet enroll gate-1 --hub-url https://hub.example.com
    """
    from pipeline.release.devices import TOKEN_LIFETIME, create_enrolment
    from pipeline.services.addresses import endpoint

    store = open_store()
    fleet = choose_fleet(store, fleet)
    hub = hub_url or store.workspace.site.services.hub or endpoint(store.workspace, "hub").url
    token = create_enrolment(store, name, fleet, hub, by or getpass.getuser())
    if as_json:
        print_json({"name": name, "fleet": fleet, "hub": hub, "token": token})
        return
    typer.echo(token)
    note(f"This token works once, within {TOKEN_LIFETIME.days} days, on a device that can reach {hub}. There, run:")
    note("  HELMETLOOP_TOKEN=<token> helmetloop edge run --state DIR")
    note(f"Give it cameras with `helmetloop fleet assign {name} CAMERA...`.")


@app.command()
def assign(
    name: NameArgument,
    cameras: Annotated[list[str], typer.Argument(help="Names from `helmetloop cameras list`.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take these cameras away from it.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a device watch some cameras, from its next poll. A camera has one device.

    \b
    Example:
      helmetloop fleet assign gate-1 north-door north-yard
    """
    from pipeline.app import assignments

    done = assignments.assign(open_store(), name, cameras, remove)
    if as_json:
        print_json(done)
        return
    typer.echo(f"{done['device']} watches {', '.join(done['cameras']) or 'no camera'}.")
    for camera, device in done["moved"].items():
        typer.echo(f"{device} no longer watches {camera}.")
    for line in done["notes"]:
        note(line)


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show what each device last said it runs.

    \b
    Example:
      helmetloop fleet status
    """
    from pipeline.app.assignments import assignments
    from pipeline.release.devices import device_states

    store = open_store()
    cameras = assignments(store)
    devices = [device | {"cameras": cameras.get(device["name"], [])} for device in device_states(store)]
    if as_json:
        print_json(devices)
        return
    if not devices:
        typer.echo("No devices yet. Add one with `helmetloop fleet enroll NAME`.")
        return
    print_table(
        ["Device", "Fleet", "State", "Rollout", "Running", "Cameras", "Frames", "Detections", "Alarms", "Last report"],
        (
            [
                *(device[key] for key in ("name", "fleet", "state", "part")),
                (device["running"] or "")[:12],
                len(device["cameras"]),
                *(device[key] for key in ("frames", "detections", "alarms", "reported_at")),
            ]
            for device in devices
        ),
    )
    for device in devices:
        for problem in device["problems"]:
            typer.echo(f"{device['name']}: {problem}")


@app.command()
def revoke(name: NameArgument, reason: ReasonOption = "", by: ByOption = None, as_json: JsonFlag = False) -> None:
    """End a device's access to the hub. It goes on detecting with the model that it has.

    \b
    Example:
      helmetloop fleet revoke gate-1 --reason "Stolen"
    """
    from pipeline.release import devices

    devices.revoke(open_store(), name, by or getpass.getuser(), reason)
    if as_json:
        print_json({"name": name, "state": "revoked"})
    else:
        typer.echo(f"Revoked {name}.")
