"""`helmetloop cameras`: the inventory."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table, progress

app = typer.Typer(help="Add, import, list and check cameras.")

URL_HELP = "An rtsp:// or http:// address, a video file or a folder. A relative path starts at the workspace."
NO_CAMERAS = "No cameras yet. Add them with `helmetloop cameras add` or `helmetloop cameras import`."

Name = Annotated[str, typer.Argument(help="The camera's name.")]
Username = Annotated[str | None, typer.Option(help="The camera's login.")]
Password = Annotated[str | None, typer.Option(help="Kept in the workspace's secrets, never in site.yaml.")]
AskPassword = Annotated[bool, typer.Option("--ask-password", help="Type the password, out of the shell's history.")]
Area = Annotated[str | None, typer.Option(help="The same for cameras that share a view.")]
Fleet = Annotated[str | None, typer.Option(help="Whose champion scores its frames. A new fleet is added.")]
Timezone = Annotated[str | None, typer.Option(help="The plant's time zone, such as Asia/Shanghai.")]
Transport = Annotated[str | None, typer.Option(help="Of an RTSP camera: tcp, the default, or udp.")]
Zone = Annotated[str | None, typer.Option(help="Only people inside count. Corners from 0 to 1: '0,0.4 1,0.4 0.5,1'.")]
Masks = Annotated[
    list[str] | None,
    typer.Option("--mask", help="A part to black out, as for --zone; two corners make a rectangle. Repeat for more."),
]
Cascade = Annotated[bool | None, typer.Option(help="Whether another view of its area may clear an alarm.")]


@app.command()
def add(
    name: Name,
    url: Annotated[str, typer.Argument(help=URL_HELP)],
    plant: Annotated[str, typer.Option(help="Where it is. A new plant is added.")],
    username: Username = None,
    password: Password = None,
    ask_password: AskPassword = False,
    area: Area = None,
    fleet: Fleet = None,
    timezone: Timezone = None,
    transport: Transport = None,
    zone: Zone = None,
    masks: Masks = None,
    cascade: Cascade = None,
    as_json: JsonFlag = False,
) -> None:
    """Add one camera.

    \b
    Example:
      helmetloop cameras add gate rtsp://192.0.2.7/main --plant north --username admin --ask-password
    """
    from pipeline.cameras.inventory import Entry, add_cameras
    from pipeline.core.workspace import Workspace

    workspace = Workspace.find()
    password = _password(password, ask_password)
    entry = Entry(name.strip(), plant, url.strip(), username, password, area, fleet, None, timezone, transport)
    entry = replace(entry, zone=_corners(zone), masks=_masks(masks), cascade=cascade)
    result = add_cameras(workspace, [entry], update=False)
    _report(result, f"Added {entry.name}.", zoned=bool(timezone), as_json=as_json)


@app.command("import")
def import_sheet(
    file: Annotated[Path, typer.Argument(help="A CSV or xlsx file with the columns name, plant and url.")],
    timezone: Annotated[str | None, typer.Option(help="For the plants of rows without a timezone cell.")] = None,
    encoding: Annotated[str, typer.Option(help="Of a CSV file, such as gbk, cp1252 or utf-16.")] = "utf-8-sig",
    as_json: JsonFlag = False,
) -> None:
    """Add the cameras of a sheet, and update those whose name is known.

    Optional columns: username, password, area, fleet, timezone, transport.

    \b
    Example:
      helmetloop cameras import ~/cameras.xlsx --timezone Asia/Shanghai
    """
    from pipeline.cameras.inventory import add_cameras
    from pipeline.cameras.sheets import read_sheet
    from pipeline.core.workspace import Workspace

    workspace, sheet = Workspace.find(), read_sheet(file, encoding)
    zones = {entry.plant: entry.timezone for entry in sheet.entries if entry.timezone}
    entries = [replace(entry, timezone=zones.get(entry.plant, timezone)) for entry in sheet.entries]
    result = add_cameras(workspace, entries) | {"ignored": sheet.ignored}
    if sheet.ignored:
        note(f"Ignored: {', '.join(sheet.ignored)}.")
    counts = ", ".join(f"{len(result[outcome])} {outcome}" for outcome in ("added", "updated", "unchanged"))
    _report(result, f"Cameras: {counts}.", zoned=all(entry.timezone for entry in entries), as_json=as_json)


@app.command("list")
def list_cameras(as_json: JsonFlag = False) -> None:
    """Show the cameras, without their passwords.

    \b
    Example:
      helmetloop cameras list --json
    """
    from pipeline.core.workspace import Workspace

    cameras = Workspace.find().site.cameras
    if as_json:
        print_json([camera.model_dump() for camera in cameras])
    elif cameras:
        rows = [(c.name, c.plant, c.url, c.area, c.fleet, "yes" if c.enabled else "no") for c in cameras]
        print_table(["Camera", "Plant", "Address", "Area", "Fleet", "Enabled"], rows)
    else:
        note(NO_CAMERAS)


@app.command()
def check(
    names: Annotated[list[str] | None, typer.Argument(help="By default, every enabled camera.")] = None,
    timeout: Annotated[float | None, typer.Option(min=0.1, max=600, help="Seconds to wait for a frame.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="The contact sheet, a .jpg or .png file.")] = None,
    heads: Annotated[bool, typer.Option(help="Measure heads, which takes up to a second a camera.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Ask each camera for a frame, show its state and the cause, and draw a contact sheet. Exits with 1 if any fails.

    \b
    Example:
      helmetloop cameras check gate boiler-2 --sheet cameras.jpg
    """
    from pipeline.app.camera_check import check_cameras, default_sheet
    from pipeline.core.workspace import Workspace
    from pipeline.store.store import Store

    store = Store(Workspace.find())
    sheet = sheet or default_sheet(store.workspace)
    with progress("Checking cameras") as advance:
        results = check_cameras(store, names or (), sheet=sheet, timeout=timeout, heads=heads, on_progress=advance)
    if as_json:
        print_json(results)
    elif results:
        rows = [[number, *_check_row(result)] for number, result in enumerate(results, start=1)]
        print_table(["", "Camera", "Plant", "State", "Picture", "Heads", "Cause"], rows)
    note(f"Contact sheet: {sheet}" if results else NO_CAMERAS)
    if failed := sum(result["state"] != "ok" for result in results):
        note(f"{failed} of {len(results)} cameras gave no frame that can be used.")
        raise typer.Exit(1)


@app.command()
def accept(name: Name, as_json: JsonFlag = False) -> None:
    """Accept the new view of a camera that has moved. Check its zone and masks on the contact sheet first.

    \b
    Example:
      helmetloop cameras accept gate
    """
    from pipeline.app.camera_check import accept_view
    from pipeline.core.workspace import Workspace
    from pipeline.store.store import Store

    accept_view(Store(Workspace.find()), name)
    print_json({"accepted": [name]}) if as_json else typer.echo(f"The next harvest learns the view of {name} anew.")


@app.command()
def edit(
    name: Name,
    url: Annotated[str | None, typer.Option(help=URL_HELP)] = None,
    plant: Annotated[str | None, typer.Option(help="Where it is. A new plant is added.")] = None,
    username: Username = None,
    password: Password = None,
    ask_password: AskPassword = False,
    area: Area = None,
    fleet: Fleet = None,
    timezone: Timezone = None,
    transport: Transport = None,
    zone: Zone = None,
    masks: Masks = None,
    cascade: Cascade = None,
    no_masks: Annotated[bool, typer.Option("--no-masks", help="Remove the masks that it has.")] = False,
    enable: Annotated[bool, typer.Option("--enable", help="Harvest it again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a camera. An empty value clears its username, password, area, fleet or zone. --mask adds to its masks.

    \b
    Example:
      helmetloop cameras edit gate --mask '0.8,0 1,0.3'
    """
    from pipeline.cameras.inventory import Entry, edit_camera
    from pipeline.core.workspace import Workspace

    workspace, password = Workspace.find(), _password(password, ask_password)
    entry = Entry(name, plant, url, username, password, area, fleet, enable or None, timezone, transport)
    edit_camera(workspace, replace(entry, zone=_corners(zone), masks=_masks(masks), cascade=cascade, unmask=no_masks))
    print_json({"updated": [name]}) if as_json else typer.echo(f"Updated {name}.")


@app.command()
def disable(name: Name, as_json: JsonFlag = False) -> None:
    """Stop harvesting a camera. Its frames stay, and `cameras edit NAME --enable` undoes this.

    \b
    Example:
      helmetloop cameras disable gate
    """
    from pipeline.cameras.inventory import Entry, edit_camera
    from pipeline.core.workspace import Workspace

    edit_camera(Workspace.find(), Entry(name, enabled=False))
    print_json({"disabled": [name]}) if as_json else typer.echo(f"Disabled {name}.")


def _check_row(result: dict[str, Any]) -> list[object]:
    picture = result["width"] and f"{result['width']}x{result['height']}"
    heads = result["head_pixels"] and f"{result['head_pixels']} px{', too small' if result['heads_too_small'] else ''}"
    return [result["name"], result["plant"], result["state"], picture, heads, result["cause"] or result["advice"]]


def _corners(text: str | None) -> list[tuple[float, float]] | None:
    from pipeline.cameras.zones import parse_polygon

    if text is None:
        return None
    return parse_polygon(text) if text else []


def _masks(texts: list[str] | None) -> list[list[tuple[float, float]]]:
    from pipeline.cameras.zones import parse_polygon

    return [parse_polygon(text) for text in texts or []]


def _password(given: str | None, ask: bool) -> str | None:
    return str(typer.prompt("Password", hide_input=True, err=True)) if ask else given


def _report(result: dict[str, list[str]], summary: str, *, zoned: bool, as_json: bool) -> None:
    if result["new_plants"] and not zoned:
        note("A new plant without a time zone is on UTC. Set one with --timezone, or under `plants` in site.yaml.")
    print_json(result) if as_json else typer.echo(f"{summary} Next: helmetloop cameras check")
