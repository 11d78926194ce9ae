"""How each of a workspace's own services is started."""

import os
import sys
from pathlib import Path

from pipeline.core.files import write_atomically
from pipeline.core.workspace import Workspace
from pipeline.services import install
from pipeline.services.addresses import client_environment, generated_secret, known_endpoint
from pipeline.services.ports import kept_ports
from pipeline.services.processes import plain_environment, start_process, variable

RUN_MODULE = (sys.executable, "-P", "-m")
"""With -P, a folder in the workspace cannot shadow a package."""

PREFECT_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_UI_API_URL": "/api",
    "PREFECT__SERVER_FINAL": "1",
    # No flow uses blocks, automations or pauses, and nothing needs to be noticed within five seconds.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_LATE_RUNS_LOOP_SECONDS": "60",
    "PREFECT_SERVER_SERVICES_FOREMAN_LOOP_SECONDS": "60",
    "PREFECT_SERVER_SERVICES_CLEANUP_RECONCILER_LOOP_SECONDS": "60",
    "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "20",
    # Each read of a camera leaves 17 KB, mostly of events, and by default its run is kept for good.
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P14D",
    "PREFECT_SERVER_EVENTS_RETENTION_PERIOD": "P1D",
}
SCHEDULER_SETTINGS = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"}
"""Prefect's page has each run's log. In a file that nothing trims, a line for every read of a camera would pile up."""


def launch(workspace: Workspace, name: str) -> None:
    """Start a server, or the scheduler, without waiting for it."""
    port = str(kept_ports(workspace).get(name))
    if name in ("hub", "scheduler"):
        module = ["pipeline.web", "--port", port] if name == "hub" else ["pipeline.cli.scheduler"]
        environment = SCHEDULER_SETTINGS | os.environ | client_environment(workspace)
        start_process(workspace, name, [*RUN_MODULE, *module], environment=environment)
        return
    folder = workspace.state.resolve() / name
    folder.mkdir(exist_ok=True)
    prepare = {"prefect": _prefect, "mlflow": _mlflow, "label-studio": _label_studio}[name]
    command, settings = prepare(workspace, folder)
    start_process(workspace, name, [*command, port], environment=plain_environment() | settings, cwd=folder)


def listens_as_set(workspace: Workspace) -> bool:
    """Whether the running Label Studio was started with today's `labeling.listen_on`."""
    return (variable(workspace, "label-studio", "LISTEN_ON") or None) == workspace.site.labeling.listen_on


def _prefect(workspace: Workspace, folder: Path) -> tuple[list[str], dict[str, str]]:
    server = known_endpoint(workspace, "prefect")
    application = ["uvicorn", "--factory", "prefect.server.api.server:create_app"]
    options = ["--no-access-log", "--timeout-graceful-shutdown", "5", "--host", "127.0.0.1", "--port"]
    return [*RUN_MODULE, *application, *options], PREFECT_SETTINGS | {
        "PREFECT_HOME": str(folder),
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),  # by default it writes into its own package
        "PREFECT_SERVER_API_AUTH_STRING": f"{server.username}:{server.password}",
    }


def _mlflow(workspace: Workspace, folder: Path) -> tuple[list[str], dict[str, str]]:
    server = known_endpoint(workspace, "mlflow")
    return [*RUN_MODULE, "pipeline.services.mlflow_server"], {
        "XDG_CONFIG_HOME": str(folder),
        "MLFLOW_AUTH_ADMIN_USERNAME": str(server.username),
        "MLFLOW_AUTH_ADMIN_PASSWORD": str(server.password),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": generated_secret(workspace, "mlflow-session-key"),
    }


def _label_studio(workspace: Workspace, folder: Path) -> tuple[list[str], dict[str, str]]:
    server = known_endpoint(workspace, "label-studio")
    if not (folder / install.DATABASE_FILE).exists():
        write_atomically(folder / install.DATABASE_FILE, install.empty_database().read_bytes(), private=True)
    return install.server_command(), install.data_environment(folder) | {
        "LISTEN_ON": workspace.site.labeling.listen_on or "",
        "LOGIN_EMAIL": str(server.username),
        "LOGIN_PASSWORD": str(server.password),
        "LOGIN_TOKEN": str(server.token),
        "SECRET_KEY": generated_secret(workspace, "label-studio-session-key"),
        "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "CORS_ALLOW_ALL_ORIGINS": "false",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(server.files),
    }
