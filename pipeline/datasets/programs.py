"""Running git and DVC on the repository at a path, never on one around it."""

import json
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.core.errors import UserError

_DVC = (sys.executable, "-P", "-m", "dvc", "--wait-for-lock")
_DVC_IN_TURN = """
import json, sys
from dvc.cli import main
for arguments in json.loads(sys.argv[1]):
    if status := main(["--wait-for-lock", *arguments]):
        sys.exit(status)
"""
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def git(root: Path, *arguments: str | Path) -> str:
    """Run git and return its output, trimmed."""
    if not shutil.which("git"):
        raise UserError("git is not installed. Install it, then run this again.")
    return _run("git", root, ["git", *arguments])


def dvc(root: Path, *arguments: str | Path) -> str:
    """Run this interpreter's DVC and return its output. A stage finds this `helmetloop` first on its PATH."""
    return _run("dvc", root, [*_DVC, *arguments])


def dvc_in_turn(root: Path, *commands: Sequence[str | Path]) -> None:
    """Run DVC commands until one fails, in one process: starting it takes longer than most of them do."""
    _run("dvc", root, [sys.executable, "-P", "-c", _DVC_IN_TURN, json.dumps(commands, default=str)])


def dvc_lines(root: Path, *arguments: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Like `dvc`, for long work: yield what it and its stages print, as they print it."""
    last: deque[str] = deque(maxlen=20)
    with subprocess.Popen(
        [*_DVC, *arguments],
        cwd=root,
        env=_environment(root) | dict(environment),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            last.append(line)
            yield line.rstrip()
    if process.returncode:
        explained = [line.removeprefix("Error: ").strip() for line in last if line.startswith("Error: ")]
        raise UserError(explained[-1]) if explained else _failure("dvc", root, "".join(last))


def _run(name: str, root: Path, command: list[str | Path]) -> str:
    result = subprocess.run(
        command,
        cwd=root,
        env=_environment(root),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise _failure(name, root, result.stderr.strip() or result.stdout)
    return result.stdout.strip()


def _environment(root: Path) -> dict[str, str]:
    environment = {key: value for key, value in os.environ.items() if key not in _OTHER_REPOSITORY}
    environment["GIT_CEILING_DIRECTORIES"] = str(root.resolve().parent)
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return environment


def _failure(name: str, root: Path, output: str) -> UserError:
    return UserError(f"{name} failed in {root}: {' '.join(output.split())[-800:]}")
