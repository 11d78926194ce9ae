"""`demo`."""

import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table
from pipeline.core.errors import UserError

if TYPE_CHECKING:
    from pipeline.core.workspace import Workspace

app = typer.Typer()

DEFAULT_FOLDER = "helmetloop-demo"
FIGURES = {"ap50": "AP50", "head_recall": "Bare heads found", "false_alarms_per_frame": "False alarms a frame"}


@app.command()
def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Labelled photos to replay as night footage.")
    ] = None,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help=f"A new folder; ./{DEFAULT_FOLDER}.")] = None,
    label_myself: Annotated[bool, typer.Option("--label-myself", help="Wait for you in Label Studio.")] = False,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps, if not the demo's own.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the servers and edge agents at the end.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the whole loop, unattended, on a simulated plant. Exits with 1 if the gate says no.

    \b
    Example:
      helmetloop demo
    """
    from concurrent.futures import ThreadPoolExecutor

    from pipeline.app.demo import DEVICES, plan_demo, prepare_workspace, record_footage, run_loop
    from pipeline.cli.connect import connect_terminal, run_flow
    from pipeline.services import lifecycle

    started = time.monotonic()

    def say(text: str) -> None:
        note("{}:{:02}  {}".format(*divmod(round(time.monotonic() - started), 60), text))

    say("The cameras, the clock, the annotator and the approver are simulated. Everything else is real.")
    plan = plan_demo(data, steps)
    site = prepare_workspace(workspace or _free_folder(), plan)
    try:
        with ThreadPoolExecutor() as pool:
            truths = pool.submit(record_footage, site, plan)
            lifecycle.up(site, scheduler=False, report=say)
        connect_terminal(site)
        result = run_loop(
            site, truths.result(), run_flow, say, lambda: _wait_for_person(site) if label_myself else None
        )
    except BaseException:
        lifecycle.down(site)
        raise
    if stop:
        lifecycle.down(site)
    if as_json:
        print_json(result | {"seconds": round(time.monotonic() - started)})
    else:
        say("Done")
        _print_result(site, result, running=not stop)
    if result["gate"] != "pass":
        raise UserError(
            f"The gate's verdict is {result['gate']}, so no device was updated. {' '.join(result['reasons'])}"
        )
    if result["devices_updated"] < len(DEVICES):
        raise UserError(f"Only {result['devices_updated']} agents took the model. See `helmetloop fleet status`.")


def _free_folder() -> Path:
    """Earlier demos keep their folders, but their servers are stopped."""
    from pipeline.app.demo import FOOTAGE_FOLDER
    from pipeline.core.workspace import STATE_FOLDER, Workspace
    from pipeline.services import lifecycle

    numbers, folder = itertools.count(2), Path(DEFAULT_FOLDER)
    while folder.exists():
        if (
            (folder / FOOTAGE_FOLDER).is_dir()
            and (folder / STATE_FOLDER).is_dir()
            and lifecycle.down(Workspace(folder))
        ):
            note(f"Stopped the earlier demo in {folder}.")
        folder = Path(f"{DEFAULT_FOLDER}-{next(numbers)}")
    return folder


def _wait_for_person(site: "Workspace") -> None:
    import sys
    import threading

    from pipeline.labeling.status import queue_state
    from pipeline.labeling.sync import sync_labels
    from pipeline.services.addresses import endpoint
    from pipeline.store.store import Store

    store, server, handed_over = Store(site), endpoint(site, "label-studio"), threading.Event()
    note(f"Open {server.url} and log in as {server.username} with the password {server.password}.")
    note("Label as many frames as you like. Press Enter to leave the rest to the simulated annotator.")

    def wait_for_enter() -> None:
        if sys.stdin.readline():
            handed_over.set()

    threading.Thread(target=wait_for_enter, daemon=True).start()
    while not handed_over.wait(5) and queue_state(store)["waiting"]:
        sync_labels(store, server)


def _print_result(site: "Workspace", result: dict[str, Any], *, running: bool) -> None:
    import shlex

    from pipeline.app.users import first_login
    from pipeline.services.addresses import known_endpoint
    from pipeline.store.store import Store

    def figure(value: float | None) -> str:
        return "none" if value is None else f"{value:.3f}"

    rows = [(title, figure(result["before"][key]), figure(result["after"][key])) for key, title in FIGURES.items()]
    print_table((f"On {result['test_frames']} held-out night frames", "Before", "After"), rows)
    steps = {
        "Harvested": f"{result['harvested']} frames from simulated cameras",
        "Labelled": f"{result['labelled']} frames in Label Studio"
        + " (simulated annotator)" * ("annotator" in result["simulated"]),
        "Dataset": f"{result['dataset'][:12]} in DVC",
        "Model": f"{result['model'][:12]}, version {result['mlflow_version']} in MLflow",
        "Gate": result["gate"] + " (released by a simulated approver)" * (result["gate"] == "pass"),
        "Devices updated": result["devices_updated"],
        "Picture": result["picture"],
    }
    print_table(("", ""), steps.items())
    folder = shlex.quote(str(site.root))
    if running:
        servers = {name: known_endpoint(site, name) for name in ("label-studio", "prefect", "mlflow")}
        pages = [(name, server.url, server.username, server.password) for name, server in servers.items()]
        console = ("console", known_endpoint(site, "hub").url, *(first_login(Store(site)) or ("", "")))
        print_table(("Page", "Address", "User", "Password"), [console, *pages])
        print(f"The servers and agents are still running. To stop them:\n  cd {folder} && {_command()} down")
    else:
        print(f"To open the web pages:\n  cd {folder} && {_command()} up")


def _command() -> str:
    """`make demo` puts helmetloop on nobody's PATH."""
    import shlex
    import shutil
    import sys

    return (
        "helmetloop" if shutil.which("helmetloop") else shlex.quote(str(Path(sys.executable).with_name("helmetloop")))
    )
