"""The commands that show and mute alarms, on the hub."""

import getpass
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, note, print_json, print_table
from pipeline.cli.release_options import ByOption
from pipeline.core.errors import UserError

app = typer.Typer(help="See the alarms that devices raised, and mute a camera or one spot of it.")


@app.command("list")
def list_(
    camera: Annotated[str | None, typer.Option(help="Only this camera's.")] = None,
    last: Annotated[str | None, typer.Option(metavar="TIME", help="Only those of the last 30m, 8h or 7d.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to show.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List alarms, newest first.

    \b
    Example:
      helmetloop alarms list --camera "Boiler 2" --last 8h
    """
    from pipeline.app.alarms import list_alarms
    from pipeline.app.mutes import parse_duration
    from pipeline.store.tables.base import now

    alarms = list_alarms(open_store(), camera, now() - parse_duration(last) if last else None, limit)
    if as_json:
        print_json(alarms)
    elif not alarms:
        typer.echo("No alarms.")
    else:
        print_table(["Alarm", "Raised (UTC)", "Camera", "Device", "Score", "Pictures"], map(_alarm_row, alarms))


@app.command()
def show(
    alarm: Annotated[str, typer.Argument(help="The start of its id.")],
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy its snapshot and clip there.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show one alarm.

    \b
    Example:
      helmetloop alarms show 3fa85f64 --save incident
    """
    from pipeline.app.alarm_pictures import save_media
    from pipeline.app.alarms import describe_alarm, find_alarm

    store = open_store()
    found = find_alarm(store, alarm)
    facts = describe_alarm(found)
    if save:
        facts["saved"] = [str(path) for path in save_media(store, found, save)]
    if as_json:
        print_json(facts)
    else:
        print_table(["", ""], facts.items())


@app.command()
def mute(
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 30m, 8h or 7d; up to 30 days.")],
    reason: Annotated[str, typer.Option(help="Why, for the record.")],
    camera: Annotated[str | None, typer.Argument(help="The camera's name.")] = None,
    spot: Annotated[
        str | None, typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Only this part, from 0 to 1 of the frame.")
    ] = None,
    alarm: Annotated[str | None, typer.Option(metavar="ID", help="Mute the spot where this alarm was raised.")] = None,
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Raise no alarm from a camera, or from one spot of it, for a while.

    \b
    Example:
      helmetloop alarms mute "Boiler 2" --for 2h --reason "Visitors' tour"
      helmetloop alarms mute --alarm 3fa85f64 --for 7d --reason "A poster"
    """
    from pipeline.app import mutes

    store, corners = open_store(), None if spot is None else mutes.parse_spot(spot)
    if alarm and not (camera or spot):
        camera, corners = mutes.spot_of_alarm(store, alarm)
    elif alarm or not camera:
        raise UserError("Give either a camera, perhaps with --spot, or --alarm.")
    made = mutes.mute(store, camera, mutes.parse_duration(duration), by or getpass.getuser(), reason, corners)
    _print_mutes(made, as_json)
    note(f"Its device follows at its next poll. `helmetloop alarms unmute {made['id']}` ends the mute early.")


@app.command()
def unmute(
    mute: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="Its number, from `alarms mutes`.")],
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """End a mute early.

    \b
    Example:
      helmetloop alarms unmute 4
    """
    from pipeline.app import mutes

    _print_mutes(mutes.unmute(open_store(), mute, by or getpass.getuser()), as_json)


@app.command("mutes")
def mutes_(as_json: JsonFlag = False) -> None:
    """List every mute, past and present, with who set it and why.

    \b
    Example:
      helmetloop alarms mutes
    """
    from pipeline.app.mutes import list_mutes

    _print_mutes(list_mutes(open_store()), as_json)


def _alarm_row(alarm: dict[str, Any]) -> list[object]:
    pictures = "erased" if alarm["erased_at"] else ", ".join(kind for kind in ("snapshot", "clip") if alarm[kind])
    return [alarm["id"][:12], alarm["raised_at"][:19], alarm["camera"], alarm["device"], alarm["score"], pictures]


def _print_mutes(mutes: dict[str, Any] | list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(mutes)
        return
    keys = ("id", "state", "camera", "spot", "since", "until", "by", "reason", "lifted_by")
    rows = ([mute[key] for key in keys] for mute in (mutes if isinstance(mutes, list) else [mutes]))
    print_table(["Mute", "State", "Camera", "Spot", "Since", "Until", "By", "Reason", "Lifted by"], rows)
