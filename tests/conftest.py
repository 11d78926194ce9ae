"""Fixtures for every folder of tests."""

import subprocess
import sys

import pytest
from hypothesis import settings

from pipeline.core.workspace import Workspace
from pipeline.store.store import Store

pytest_plugins = ["tests.support.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Deal whole files to the workers, the slowest first. All that need the shared servers go to one worker."""
    with_servers = {item.path for item in items if "servers" in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("servers" if item.path in with_servers else item.module.__name__))
    items.sort(key=lambda item: (item.path.name != "test_loop.py", item.path not in with_servers))


@pytest.fixture
def workspace(tmp_path):
    """A workspace with default settings and no git or DVC."""
    root = tmp_path / "workspace"
    root.mkdir()
    for name in ("site.yaml", "params.yaml"):
        (root / name).touch()
    return Workspace(root)


@pytest.fixture
def store(workspace):
    return Store(workspace)


@pytest.fixture(scope="session")
def helmetloop():
    """Run the command as a user would. Unless `fails`, it must succeed; it must never show a traceback."""

    def run(*arguments, cwd=None, fails=False):
        command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
        result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stdout + result.stderr
        return result

    return run
