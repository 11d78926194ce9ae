"""A device's cameras, mutes and settings. They are kept on disk, so it starts watching with no hub."""

from pathlib import Path

from pydantic import ValidationError

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.watching import Orders
from pipeline.edge.client import HubClient


class StandingOrders:
    """The last that the hub gave."""

    def __init__(self, path: Path) -> None:
        self.current, self._path, self._stored = Orders(), path, b""

    def load(self) -> None:
        """Take up those of an earlier run."""
        if self._path.exists():
            content = self._path.read_bytes()
            self.current, self._stored = (
                _parse(content, f"{self._path} is damaged; the hub will send it again."),
                content,
            )

    def pull(self, client: HubClient) -> None:
        """Ask the hub. New orders hold even if the disk refuses them."""
        content = client.get("/orders")
        if content != self._stored:
            self.current = _parse(content, "this device cannot read what its hub sends. Upgrade helmetloop here.")
            write_atomically(self._path, content, private=True)
            self._stored = content


def _parse(content: bytes, problem: str) -> Orders:
    try:
        return Orders.model_validate_json(content)
    except ValidationError:
        raise UserError(problem) from None
