"""Label Studio's own environment, which a user's workspaces share. Its pins conflict with Prefect's."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from platformdirs import user_cache_path

from pipeline.core.errors import UserError
from pipeline.core.telemetry import SWITCHES
from pipeline.services.processes import last_error, plain_environment

VERSION = "1.23.2"
PINS = Path(__file__).with_name("label_studio_pins.txt")
DATABASE_FILE = "label_studio.sqlite3"

Report = Callable[[str], None]
"""Takes a line of progress."""


def install_folder() -> Path:
    """In the user's cache."""
    return user_cache_path("helmetloop") / f"label-studio-{VERSION}"


def empty_database() -> Path:
    """A migrated database with no user or secret in it. Copying it spares each workspace the migrations."""
    return install_folder() / DATABASE_FILE


def is_installed() -> bool:
    """Whether an install ran to its end, and the Python that it links to is still there."""
    return empty_database().exists() and _python().exists()


def server_command() -> list[str]:
    """The command that migrates the database and, with a port appended, serves."""
    return [str(_python()), "-I", "-u", str(Path(__file__).with_name("label_studio_server.py"))]


def data_environment(folder: Path) -> dict[str, str]:
    """The variables that keep all that Label Studio writes in `folder`."""
    return dict.fromkeys(("LABEL_STUDIO_BASE_DATA_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder))


def install_label_studio(report: Report = lambda line: None) -> None:
    """Install it unless that is done. Callers wait for each other, and an interrupted install starts over."""
    if is_installed():
        return
    folder = install_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    report(f"Installing Label Studio {VERSION} into {folder}. This happens once and takes a few minutes.")
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            _install(lock.fileno(), report)


def _python() -> Path:
    return install_folder() / "venv" / "bin" / "python"


def _install(lock: int, report: Report) -> None:
    # helmetloop's own constraints pin versions that Label Studio refuses.
    for_pip = {name: value for name, value in os.environ.items() if name != "PIP_CONSTRAINT"}
    make_venv = [sys.executable, "-I", "-m", "venv", str(install_folder() / "venv")]
    _run(make_venv, for_pip, lock, report, "On Debian or Ubuntu, install python3-venv")
    pip = [str(_python()), "-I", "-u", "-m", "pip", "install", "--no-input", f"label-studio=={VERSION}"]
    # Only what the server loads gets compiled, by the migration below.
    _run(
        [*pip, "--no-compile", "--constraint", str(PINS)],
        for_pip,
        lock,
        report,
        "Check the disk space and that pip reaches its index",
    )
    report("Preparing Label Studio's database.")
    with tempfile.TemporaryDirectory(dir=install_folder()) as scratch:
        variables = plain_environment() | SWITCHES | data_environment(Path(scratch))
        _run(server_command(), variables, lock, report, "Check the disk space")
        Path(scratch, DATABASE_FILE).replace(empty_database())  # last, since it marks the install as whole


def _run(command: Sequence[str], environment: Mapping[str, str], lock: int, report: Report, fix: str) -> None:
    log, found = install_folder() / "install.log", 0
    # The child holds the lock too: if only this process is killed, the next install must wait for it.
    with (
        log.open("w", buffering=1) as output,
        subprocess.Popen(
            command, env=environment, pass_fds=[lock], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as child,
    ):
        for line in child.stdout or ():
            output.write(line)
            if line.startswith("Collecting") and (found := found + 1) % 25 == 0:
                report(f"Fetched {found} of about 130 packages.")
            elif line.startswith("Installing collected"):
                report(f"Unpacking {found} packages.")
    if child.returncode:
        raise UserError(f"Installing Label Studio failed: {last_error(log)}. {fix}, then try again. Its log is {log}.")


if __name__ == "__main__":
    try:
        install_label_studio(lambda line: print(line, file=sys.stderr))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
