"""Starting, stopping and looking at a workspace's services."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.services.addresses import SERVERS, annotators_url, answers, endpoint, existing_url, public_url, server_url
from pipeline.services.install import Report, install_label_studio
from pipeline.services.launch import launch, listens_as_set
from pipeline.services.ports import check_port, choose_ports
from pipeline.services.processes import last_error, log_path, process_names, running_pid, stop_processes

SCHEDULER = "scheduler"
START_SECONDS = 300
WATCH_SECONDS = 10
SCHEDULER_TRIAL_SECONDS = 5
"""The scheduler has no port to ask, so it counts as started once it has lived this long."""

Condition = Literal["running", "stopped", "died", "not answering"]


@dataclass(frozen=True)
class ServiceState:
    """What `status` shows of a service. It holds no secret."""

    name: str
    state: Condition
    url: str | None
    managed: bool
    """Whether `up` runs it, as opposed to an existing server named in `site.yaml`."""


def up(workspace: Workspace, *, scheduler: bool = True, report: Report = lambda line: None) -> list[ServiceState]:
    """Start whatever does not run yet, all at once, and wait until it answers. `report` is given lines of progress.

    If one service fails, `UserError` says why and the others stay up.
    """
    workspace.require_hub()
    own = _own_servers(workspace)
    with FileLock(_lock_file(workspace)):
        choose_ports(workspace, own)
        if "label-studio" in own and not listens_as_set(workspace):
            stop_processes(workspace, ["label-studio"])  # so that removing the setting closes the server
        stopped = [name for name in own if not running_pid(workspace, name)]
        stop_processes(workspace, stopped)  # children of a dead server may still hold its port
        for name in stopped:
            check_port(workspace, name)
        if stopped:
            report(f"Starting {', '.join(stopped)}.")
        for name in sorted(stopped, key=lambda name: name == "label-studio"):  # last, as it may need installing
            if name == "label-studio":
                install_label_studio(report)
            launch(workspace, name)
        _wait_for(workspace, "prefect")
        trial_end = 0.0
        if scheduler and not running_pid(workspace, SCHEDULER):
            report("Starting the scheduler.")
            launch(workspace, SCHEDULER)
            trial_end = time.monotonic() + SCHEDULER_TRIAL_SECONDS
        for name in SERVERS:
            _wait_for(workspace, name)
        while scheduler and _must_run(workspace, SCHEDULER) and time.monotonic() < trial_end:
            time.sleep(0.2)
    return states(workspace, seconds=30)


def keep_up(workspace: Workspace, *, scheduler: bool, report: Report) -> None:
    """Start the services and restart any that dies, until interrupted. Then stop them all."""
    workspace.require_hub()
    wanted = [*_own_servers(workspace), *[SCHEDULER] * scheduler]
    try:
        while True:
            if not all(running_pid(workspace, name) for name in wanted):
                try:
                    up(workspace, scheduler=scheduler, report=report)
                    report("All services are up.")
                except (UserError, OSError) as error:  # the others go on: devices need the hub, even without Prefect
                    report(f"Error: {error}")
            time.sleep(WATCH_SECONDS)
    finally:
        down(workspace)


def down(workspace: Workspace) -> list[str]:
    """Stop every process that was started for the workspace, and return their names. It reads no settings."""
    with FileLock(_lock_file(workspace)):
        # Clients first, so that a running flow can still tell Prefect that it was stopped.
        clients = [name for name in process_names(workspace) if name not in SERVERS]
        return stop_processes(workspace, clients) + stop_processes(workspace, process_names(workspace))


def states(workspace: Workspace, seconds: float = 3) -> list[ServiceState]:
    """The servers and the scheduler. A server has `seconds` to answer."""
    started = process_names(workspace)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: _state(workspace, name, started, seconds), (*SERVERS, SCHEDULER)))


def cause_of_death(workspace: Workspace, name: str) -> str:
    """Why a process ended, as far as its log says, and where that is."""
    log = log_path(workspace, name)
    return f"{last_error(log)}. Its log is {log}." if log.exists() else "it left no log."


def _own_servers(workspace: Workspace) -> list[str]:
    return [name for name in SERVERS if not existing_url(workspace, name)]


def _lock_file(workspace: Workspace) -> Path:
    return workspace.state / "services.lock"


def _state(workspace: Workspace, name: str, started: Collection[str], seconds: float) -> ServiceState:
    managed = not existing_url(workspace, name)
    state: Condition
    if managed and not running_pid(workspace, name):
        state = "died" if name in started else "stopped"
    else:
        state = "running" if name == SCHEDULER or answers(workspace, name, seconds) else "not answering"
    for_people = {"label-studio": annotators_url, "hub": public_url}.get(name)
    return ServiceState(name, state, for_people(workspace) if for_people else server_url(workspace, name), managed)


def _must_run(workspace: Workspace, name: str) -> bool:
    if not running_pid(workspace, name):
        raise UserError(f"{name} failed to start: {cause_of_death(workspace, name)}")
    return True


def _wait_for(workspace: Workspace, name: str) -> None:
    if existing_url(workspace, name):
        endpoint(workspace, name)
        return
    deadline = time.monotonic() + START_SECONDS
    while _must_run(workspace, name) and not answers(workspace, name, seconds=10):
        if time.monotonic() > deadline:
            raise UserError(
                f"{name} runs but has not answered for {START_SECONDS} s. Run `helmetloop down`, then `helmetloop up`. "
                f"Its log is {log_path(workspace, name)}."
            )
        time.sleep(0.2)
