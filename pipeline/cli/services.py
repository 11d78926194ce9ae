"""`up`, `down` and `doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table
from pipeline.core.errors import UserError

app = typer.Typer()


@app.command()
def up(
    scheduler: Annotated[bool, typer.Option(help="Run the flows on the schedules in site.yaml.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Start Prefect, MLflow, Label Studio, the hub and the scheduler, and print their addresses and logins.

    Run it again to see the logins, or to restart what died.

    \b
    Example:
      helmetloop up
    """
    from pipeline.core.workspace import Workspace
    from pipeline.services import lifecycle
    from pipeline.services.addresses import known_endpoint

    workspace = Workspace.find()
    rows = []
    for service in lifecycle.up(workspace, scheduler=scheduler, report=note):
        login = known_endpoint(workspace, service.name) if service.managed and service.url else None
        rows.append(asdict(service) | {"username": login and login.username, "password": login and login.password})
    if as_json:
        print_json(rows)
        return
    columns = ("name", "state", "url", "username", "password")
    print_table(("Service", "State", "Address", "User", "Password"), ([row[key] for key in columns] for row in rows))
    if not workspace.site.services.prefect:
        note("Prefect's page asks for one word: USER:PASSWORD.")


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
    """Check the settings, git, disk, starter model and services, and say how to fix each fault.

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
