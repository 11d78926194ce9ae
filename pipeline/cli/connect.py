"""Calling a Prefect flow from this process."""

import importlib
import logging
import os
from typing import Any

from pipeline.core.errors import Outage
from pipeline.core.workspace import Workspace
from pipeline.services.addresses import client_environment, endpoint


def connect(workspace: Workspace) -> None:
    """Point this process and its children at the workspace and its servers. Prefect reads this once, on import."""
    endpoint(workspace, "prefect")
    os.environ.update(client_environment(workspace), PREFECT_LOGGING_EXTRA_LOGGERS="helmetloop")
    os.chdir(workspace.root)


def connect_terminal(workspace: Workspace) -> None:
    """Like `connect`, but only helmetloop's own progress reaches the terminal. Prefect's page has the full log."""
    workspace.require_hub()
    connect(workspace)
    os.environ.update(PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL", MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true")
    os.environ.update(MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false", MLFLOW_LOGGING_LEVEL="ERROR")
    importlib.import_module("prefect.main")  # sets up logging, which would drop a handler added earlier
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("  %(message)s"))
    logging.getLogger("helmetloop").addHandler(handler)


def run_flow(name: str) -> dict[str, Any]:
    """Run a flow to its end, as a run on the Prefect server, and return its summary."""
    from prefect.logging.handlers import APILogWorker
    from sqlalchemy.exc import OperationalError

    try:
        return dict(getattr(importlib.import_module(f"flows.{name}"), name)())
    except OperationalError as error:
        cause = str(error.orig).partition("\n")[0]
        raise Outage(f"The catalog failed ({cause}). Run `helmetloop doctor`, then this again.") from None
    finally:
        APILogWorker.drain_all(timeout=5)  # the caller may stop the server next
