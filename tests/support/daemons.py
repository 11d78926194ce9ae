"""A server that a test starts, kills and starts again."""

import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def kill_family(pid):
    """SIGKILL a process and all that it started, and wait until they have let go of their ports."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = [leader := psutil.Process(pid)]
        leader.suspend()  # or it could start another child meanwhile
        family += leader.children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in family:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                time.sleep(0.01)


class Daemon:
    """Runs inside a `with` block. `ready` says whether it answers."""

    def __init__(self, command, folder, ready=lambda: True, **options):
        self.command, self.folder, self.ready, self.options = command, folder, ready, options
        self.log = folder / "log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + 240
        while not self.ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(self.log.read_text()[-3000:])
            time.sleep(0.1)

    def kill(self):
        if self.process.poll() is None:
            kill_family(self.process.pid)
        self.process.wait()
