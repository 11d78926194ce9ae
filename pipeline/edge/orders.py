"""A device's cameras, mutes and settings. They are kept on disk, so it starts watching with no hub."""

from pathlib import Path

from pydantic import ValidationError

from pipeline.cameras.sources import password_key
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.watching import Orders, WatchedCamera
from pipeline.core.workspace import Secrets
from pipeline.edge.client import HubClient


class StandingOrders:
    """The last that the hub gave."""

    def __init__(self, path: Path) -> None:
        self.current, self._path, self._stored = Orders(), path, b""

    def load(self) -> None:
        """Take up those of an earlier run."""
        if self._path.exists():
            content = self._path.read_bytes()
            self._follow(_parse(content, f"{self._path} is damaged; the hub will send it again."))
            self._stored = content

    def pull(self, client: HubClient) -> None:
        """Ask the hub. New orders hold even if the disk refuses them."""
        content = client.get("/orders")
        self._follow(_parse(content, "this device cannot read what its hub sends. Upgrade helmetloop here."))
        if content != self._stored:
            write_atomically(self._path, content, private=True)
            self._stored = content

    def _follow(self, orders: Orders) -> None:
        """A plant may keep its cameras' passwords from the hub, in the device's own secrets."""
        secrets = Secrets(self._path.with_name("secrets.json"))
        try:
            cameras = [
                WatchedCamera(**dict(one, password=one.password or secrets.get(password_key(one.camera.name))))
                for one in orders.cameras
            ]
            orders = orders.model_copy(update={"cameras": cameras})
        except (OSError, ValueError, TypeError):
            raise UserError(f'cannot read {secrets.path}. It should hold {{"camera:NAME": "PASSWORD"}}.') from None
        finally:  # the cameras that need no such password are watched all the same
            if orders != self.current:
                self.current = orders


def _parse(content: bytes, problem: str) -> Orders:
    try:
        return Orders.model_validate_json(content)
    except ValidationError:
        raise UserError(problem) from None
