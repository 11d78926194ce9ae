"""`init` and `status`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, counted, print_json

app = typer.Typer()

MAX_WIDTH, MAX_CAMERAS = 32, 10


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if need be.")], as_json: JsonFlag = False
) -> None:
    """Make a workspace: a git and DVC folder with the settings, and the starter model as its champion.

    \b
    Example:
      helmetloop init my-company
    """
    import shlex

    from pipeline.app.workspaces import create_workspace

    root = create_workspace(folder).root
    if as_json:
        print_json({"workspace": str(root)})
    else:
        steps = f"cd {shlex.quote(str(folder))}", "helmetloop cameras add --help", "helmetloop up"
        print("The workspace is ready. Next:", *steps, sep="\n  ")


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show the services, cameras, labels, candidates and fleets.

    \b
    Example:
      helmetloop status
    """
    from pipeline.app.overview import overview

    state = overview(open_store())
    if as_json:
        print_json(state)
    else:
        rows = list(_rows(state))
        width = min(MAX_WIDTH, max(len(title) for title, _ in rows))
        # Not `print_table`, whose library would take a tenth of this command's time.
        print("\n".join(f"{title:{width}}  {' '.join(text.split())}" for title, text in rows))


def _rows(state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for service in state["services"]:
        yield service["name"], f"{service['state']}  {service['url'] or ''}"
    cameras = Counter(camera["state"] for camera in state["cameras"])
    yield "cameras", counted(cameras, "none; add one with `helmetloop cameras add`")
    faults = [(camera["name"], camera["cause"]) for camera in state["cameras"] if camera["cause"]]
    drifts = [(row["camera"], f"drift since {row['since'][:16]} UTC: {row['cause']}") for row in state["drift"]]
    for rows in (faults, drifts):
        yield from ((f"  {name}", text) for name, text in rows[:MAX_CAMERAS])
        if len(rows) > MAX_CAMERAS:
            yield "", f"and {len(rows) - MAX_CAMERAS} more; `helmetloop status --json` has them all"
    yield "frames", f"{state['frames']} kept; labelled: {counted(state['labelled'])}"
    yield "test set", _evidence(state["evidence"])
    for plant in state["evidence"]["plants"]:
        yield f"  {plant['plant']}", _evidence(plant)
    yield "queue", counted({name.replace("_", " "): count for name, count in state["queue"].items()}, "empty")
    yield "dataset", (state["dataset"] or "none yet")[:12]
    for row in state["pending"]:
        yield "to decide", f"{row['model'][:12]} for fleet {row['fleet']}, gate: {row['verdict']}"
    for name, fleet in state["fleets"].items():
        devices = counted({key: len(names) for key, names in fleet.items() if isinstance(names, list)})
        proof = "passed the gate" if fleet["proven"] else "unproven here"
        yield f"fleet {name}", f"champion {fleet['champion'][:12]} ({proof}); devices: {devices}"
        if rollout := fleet["rollout"]:
            yield "  rollout", f"{rollout['model'][:12]}, {rollout['stage']}: {rollout['status']}. {rollout['detail']}"


def _evidence(row: dict[str, Any]) -> str:
    found = f"bare heads: {row['heads']}; hours or drills: {row['groups']} ({row['groups_needed']} or more needed)"
    return f"{found}; frames to label: {row['unlabelled']}" if row["unlabelled"] else found
