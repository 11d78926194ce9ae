"""The loopback ports of a workspace's own servers. They are kept, since bookmarks and devices hold them."""

import json
import random
import socket
import time
from collections.abc import Iterable
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.workspace import Workspace
from pipeline.services.processes import running_pid

LOOPBACK = "127.0.0.1"
RELEASE_SECONDS = 2
"""A killed server looks dead a moment before it lets go of its port."""
PORT_RANGE = range(20_000, 32_768)
"""Below the ports that the system lends to outgoing connections, one of which could be in the way at a restart."""


def kept_ports(workspace: Workspace) -> dict[str, int]:
    """By service. Empty before the first `up`."""
    path = _ports_file(workspace)
    try:
        ports = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        ports = None
    if not isinstance(ports, dict) or not all(type(port) is int and 0 < port < 65536 for port in ports.values()):
        raise UserError(f'{path} must hold ports by service, such as {{"hub": 21000}}. Correct it, or delete it.')
    return ports


def choose_ports(workspace: Workspace, names: Iterable[str]) -> None:
    """Give a free port to each service that has none yet, and the hub that of `services.hub_port`."""
    ports, hub = kept_ports(workspace), workspace.site.services.hub_port
    if hub and not running_pid(workspace, "hub"):
        ports["hub"] = hub
    new = [name for name in names if name not in ports]
    if new or ports != kept_ports(workspace):
        shuffled = random.SystemRandom().sample(PORT_RANGE, len(PORT_RANGE))
        free = (port for port in shuffled if port not in ports.values() and _is_free(port))
        write_atomically(_ports_file(workspace), json.dumps(ports | {n: next(free) for n in new}, indent=2).encode())


def check_port(workspace: Workspace, name: str) -> None:
    """Raise `UserError` if another program listens where a stopped service belongs."""
    port = kept_ports(workspace).get(name)
    address = workspace.site.labeling.listen_on if name == "label-studio" else None
    if address and not _is_free(0, address):
        raise UserError(f"{address} is not an address of this machine. Correct `labeling.listen_on` in site.yaml.")
    deadline = time.monotonic() + RELEASE_SECONDS
    while port and not (_is_free(port) and _is_free(port, address or LOOPBACK)):
        if time.monotonic() > deadline:
            raise UserError(
                f"Another program uses port {port}, which is kept for {name}. "
                f"Stop that program, or give {name} another port in {_ports_file(workspace)}."
            )
        time.sleep(0.05)


def _ports_file(workspace: Workspace) -> Path:
    return workspace.state / "ports.json"


def _is_free(port: int, address: str = LOOPBACK) -> bool:
    try:
        socket.create_server((address, port)).close()
    except OSError:
        return False
    return True
