"""Detached processes that belong to a workspace, and that a later command can find and stop."""

import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from pipeline.core.files import write_atomically
from pipeline.core.telemetry import SWITCHES
from pipeline.core.workspace import Workspace

MARK = "HELMETLOOP_PROCESS"
"""In the environment of a started process and its children. A stranger that reuses the pid lacks it."""
GRACE_SECONDS = 15.0


def log_path(workspace: Workspace, name: str) -> Path:
    """The output of a process's latest start. That of the start before lies beside it, ending in `.1`."""
    return _folder(workspace, "logs") / f"{name}.log"


def last_error(log: Path) -> str:
    """The line of a log that most likely says why its program failed."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 20_000))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    exceptions = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
    errors = [line for line in lines if line.startswith("ERROR")]
    return (exceptions or errors or lines or ["it printed nothing"])[-1][:300].rstrip(".")


def plain_environment() -> dict[str, str]:
    """Only what any program needs. Servers take settings from names as common as `HOST` and `DEBUG`."""
    needed = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH")
    return {name: os.environ[name] for name in needed if name in os.environ}


def start_process(
    workspace: Workspace,
    name: str,
    command: Sequence[str | Path],
    *,
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> int:
    """Run `command` in the background, unless `name` already runs, and return its pid. `down` stops it.

    `name` must be fit for a file name. The process gets this one's environment unless given another, and runs in
    the workspace unless given a `cwd`. Put secrets in the environment: anyone can read a command line.
    """
    with FileLock(_record(workspace, name).with_suffix(".lock")):
        if pid := running_pid(workspace, name):
            return pid
        _end(_family(workspace, name), GRACE_SECONDS)  # orphans of an earlier start may still hold its port
        log = log_path(workspace, name)
        if log.exists():
            log.replace(f"{log}.1")
        variables = {**(os.environ if environment is None else environment), **SWITCHES, "PYTHONUNBUFFERED": "1"}
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                cwd=cwd or workspace.root,
                env=variables | {MARK: _mark(workspace, name)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        write_atomically(_record(workspace, name), str(child.pid).encode())
        while child.poll() is None and not running_pid(workspace, name):  # the mark shows once the program is loaded
            time.sleep(0.01)
        return child.pid


def running_pid(workspace: Workspace, name: str) -> int | None:
    """The pid of a started process, if it still runs."""
    pid = _recorded_pid(workspace, name)
    return pid if pid and _has_mark(pid, _mark(workspace, name)) else None


def variable(workspace: Workspace, name: str, key: str) -> str | None:
    """A variable in the environment of a started process, if that still runs."""
    pid = running_pid(workspace, name)
    return _environment(pid).get(key) if pid else None


def process_names(workspace: Workspace) -> list[str]:
    """Everything that was started and not yet stopped, whether or not it still runs."""
    return sorted(path.stem for path in _folder(workspace, "processes").glob("*.pid"))


def stop_processes(workspace: Workspace, names: Iterable[str], grace: float = GRACE_SECONDS) -> list[str]:
    """End these processes and their children, by force after `grace` seconds. Returns the names that were running."""
    families = {name: _family(workspace, name) for name in names}
    _end({process for family in families.values() for process in family}, grace)
    for name in families:
        _end(_family(workspace, name), 0)  # children born during the shutdown
        _record(workspace, name).unlink(missing_ok=True)
    return [name for name, family in families.items() if family]


def _folder(workspace: Workspace, name: str) -> Path:
    folder = workspace.state / name
    folder.mkdir(exist_ok=True)
    return folder


def _record(workspace: Workspace, name: str) -> Path:
    return _folder(workspace, "processes") / f"{name}.pid"


def _recorded_pid(workspace: Workspace, name: str) -> int | None:
    try:
        return int(_record(workspace, name).read_text())
    except (FileNotFoundError, ValueError):
        return None


def _mark(workspace: Workspace, name: str) -> str:
    # By inode, not path: a renamed workspace keeps its processes, and a copy of it owns none of them.
    folder = workspace.state.stat()
    return f"{folder.st_dev}:{folder.st_ino}:{name}"


def _has_mark(pid: int, mark: str) -> bool:
    return _environment(pid).get(MARK) == mark


def _environment(pid: int) -> dict[str, str]:
    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, ProcessLookupError):
        return {}


def _family(workspace: Workspace, name: str) -> set[psutil.Process]:
    """The process, its orphans and the descendants of both. Prefect gives each flow run a session of its own."""
    leader, mark, root = _recorded_pid(workspace, name), _mark(workspace, name), workspace.root.resolve()
    family: set[psutil.Process] = set()
    for pid in psutil.pids() if leader else ():
        with suppress(psutil.Error, OSError):
            member = psutil.Process(pid)
            if (os.getsid(pid) == leader or Path(member.cwd()).is_relative_to(root)) and _has_mark(pid, mark):
                family.update([member, *member.children(recursive=True)])
    return family


def _end(processes: set[psutil.Process], grace: float) -> None:
    for send, seconds in ((psutil.Process.terminate, grace), (psutil.Process.kill, GRACE_SECONDS)):
        for process in processes:
            with suppress(psutil.NoSuchProcess):  # psutil also raises this for a reused pid
                send(process)
        deadline = time.monotonic() + seconds
        while (processes := set(filter(_lives, processes))) and time.monotonic() < deadline:
            time.sleep(0.05)


def _lives(process: psutil.Process) -> bool:
    # A zombie holds nothing once its last thread has ended, and in a container nobody may ever reap it.
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
