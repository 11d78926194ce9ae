"""A workspace's folders, settings and secrets."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from secrets import token_urlsafe
from typing import Self

from filelock import FileLock

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.settings.base import read_settings
from pipeline.core.settings.params import Params
from pipeline.core.settings.site import Site

STATE_FOLDER = ".helmetloop"
SITE_MEMO = "site.json"
WORKER_MARK = "worker"


@dataclass(frozen=True)
class Secrets:
    """Named secrets in one file that only its owner can read and git ignores."""

    path: Path

    def get(self, name: str) -> str | None:
        """A secret, if it was set."""
        return self._read().get(name)

    def login(self, variable: str) -> str | None:
        """Part of a login to a team's own server: from the environment, or else from here."""
        return os.environ.get(variable) or self.get(variable)

    def update(self, values: dict[str, str]) -> None:
        """Set several secrets in one write."""
        with FileLock(f"{self.path}.lock"):
            self._write(self._read() | values)

    def ensure(self, name: str, generate: Callable[[], str] = token_urlsafe) -> str:
        """A secret, generated on first use and the same ever after."""
        with FileLock(f"{self.path}.lock"):
            known = self._read()
            if name not in known:
                known[name] = generate()
                self._write(known)
            return known[name]

    def _read(self) -> dict[str, str]:
        return dict(json.loads(self.path.read_bytes())) if self.path.exists() else {}

    def _write(self, values: dict[str, str]) -> None:
        write_atomically(self.path, json.dumps(values, indent=2).encode(), private=True)


@dataclass(frozen=True)
class Workspace:
    """Settings are read once per object, so a job sees one state of them."""

    root: Path

    @classmethod
    def find(cls) -> Self:
        """The workspace that holds the current folder."""
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (folder / "site.yaml").is_file():
                return cls(folder)
        raise UserError(f"{here} is in no workspace. Change into one, or make one with `helmetloop init DIR`.")

    @cached_property
    def site(self) -> Site:
        """`site.yaml`."""
        return read_settings(self.root / "site.yaml", Site, self.root / STATE_FOLDER / SITE_MEMO)

    @cached_property
    def params(self) -> Params:
        """`params.yaml`."""
        return read_settings(self.root / "params.yaml", Params)

    @cached_property
    def state(self) -> Path:
        """The folder that git ignores and other accounts cannot enter."""
        folder = self.root / STATE_FOLDER
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @property
    def is_worker(self) -> bool:
        """Whether this is the folder of a `helmetloop worker`, whose settings are only a copy of the hub's."""
        return (self.state / WORKER_MARK).exists()

    def require_hub(self) -> None:
        """Raise `UserError` in a worker's folder, for work that needs the hub's keys or history."""
        if self.is_worker:
            raise UserError(f"{self.root} is a worker's folder. Run this on the hub.")

    @property
    def secrets(self) -> Secrets:
        """Passwords, tokens and keys."""
        return Secrets(self.state / "secrets.json")
