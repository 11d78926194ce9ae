import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pipeline.core.workspace import Workspace
from pipeline.services.lifecycle import down
from pipeline.services.processes import log_path, running_pid, start_process, stop_processes

SLEEP = ["sleep", "300"]
PARENT = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(*(subprocess.Popen(["sleep", "300"], start_new_session=own).pid for own in (False, True)))
time.sleep(300)
"""


@pytest.fixture(autouse=True)
def _leave_nothing(workspace):
    yield
    down(workspace)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def runs(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_name_runs_once_and_is_started_again_after_it_died(workspace):
    first = start_process(workspace, "agent", SLEEP)
    assert start_process(workspace, "agent", SLEEP) == first
    os.kill(first, signal.SIGKILL)
    eventually(lambda: running_pid(workspace, "agent") is None)
    second = start_process(workspace, "agent", SLEEP)
    assert second != first
    assert down(workspace) == ["agent"]
    assert not runs(second)
    assert down(workspace) == []


@pytest.mark.parametrize("orphaned", [False, True])
def test_stopping_ends_stubborn_children_in_any_session(workspace, orphaned):
    parent = start_process(workspace, "parent", [sys.executable, "-c", PARENT])
    eventually(lambda: log_path(workspace, "parent").read_text().endswith("\n"))
    children = [int(pid) for pid in log_path(workspace, "parent").read_text().split()]
    if orphaned:
        os.kill(parent, signal.SIGKILL)
        eventually(lambda: not runs(parent))
    assert all(map(runs, children))
    assert stop_processes(workspace, ["parent"], grace=0.2) == ["parent"]
    assert not any(map(runs, [parent, *children]))


def test_a_stranger_that_reuses_the_pid_is_left_alone(workspace):
    start_process(workspace, "agent", ["true"])
    with subprocess.Popen(SLEEP, cwd=workspace.root, start_new_session=True) as stranger:
        try:
            (workspace.state / "processes" / "agent.pid").write_text(str(stranger.pid))
            assert running_pid(workspace, "agent") is None
            down(workspace)
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_copy_of_a_workspace_owns_none_of_its_processes(workspace, tmp_path):
    pid = start_process(workspace, "agent", SLEEP)
    assert down(Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))) == []
    assert running_pid(workspace, "agent") == pid
