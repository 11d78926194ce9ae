"""`up`, `down` and `doctor`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table
from pipeline.core.errors import UserError

if TYPE_CHECKING:
    from pipeline.core.workspace import Workspace

app = typer.Typer()


@app.command()
def up(
    scheduler: Annotated[bool, typer.Option(help="Run the flows on the schedules in site.yaml.")] = True,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Stay and restart what dies, for systemd or a container.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Start Prefect, MLflow, Label Studio, the console and the scheduler, and print their addresses and logins.

    Run it again to see the logins, or to restart what died.

    \b
    Example:
      helmetloop up
    """
    import signal

    from pipeline.core.workspace import Workspace
    from pipeline.services import lifecycle

    workspace = Workspace.find()
    if foreground:  # its output goes to a journal, so it prints no login
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        lifecycle.keep_up(workspace, scheduler=scheduler, report=note)
    rows = []
    for service in lifecycle.up(workspace, scheduler=scheduler, report=note):
        username, password = _login(workspace, service.name) if service.managed and service.url else (None, None)
        rows.append(asdict(service) | {"username": username, "password": password})
    if as_json:
        print_json(rows)
        return
    columns = ("name", "state", "url", "username", "password")
    print_table(("Service", "State", "Address", "User", "Password"), ([row[key] for key in columns] for row in rows))
    note(f"The console is at {next(row['url'] for row in rows if row['name'] == 'hub')}.")
    if not workspace.site.services.prefect:
        note("Prefect's page asks for one word: USER:PASSWORD.")


def _login(workspace: "Workspace", name: str) -> tuple[str | None, str | None]:
    from pipeline.app.users import first_login
    from pipeline.services.addresses import known_endpoint
    from pipeline.store.store import Store

    if name == "hub":
        return first_login(Store(workspace)) or (None, None)
    server = known_endpoint(workspace, name)
    return server.username, server.password


@app.command()
def down(as_json: JsonFlag = False) -> None:
    """Stop everything that runs for this workspace. Data, ports and logins are kept.

    \b
    Example:
      helmetloop down
    """
    from pipeline.core.workspace import Workspace
    from pipeline.services import lifecycle

    stopped = lifecycle.down(Workspace.find())
    if as_json:
        print_json({"stopped": stopped})
    else:
        print(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


@app.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Check the settings, git, disk, starter model, stores, services and workers, and say how to fix each fault.

    \b
    Example:
      helmetloop doctor
    """
    from pipeline.core.workspace import Workspace
    from pipeline.services.doctor import examine

    findings = examine(Workspace.find())
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        print_table(("Check", "Result", "Detail"), ((f.check, "ok" if f.ok else "FAULT", f.detail) for f in findings))
    if faults := [finding.check for finding in findings if not finding.ok]:
        raise UserError(f"Faults in: {', '.join(faults)}. Each one's detail has its fix.")
