"""The parts of `site.yaml` that say where servers are."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from pipeline.core.settings.base import Settings


def _plain_address(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("git keeps this file, so leave the login out of the address and set it in the environment")
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./~%-]*)?", url, re.ASCII):
        raise ValueError("write an address such as https://server.example:8080")
    return url.rstrip("/")


def _plain_catalog(url: str) -> str:
    if re.match(r"postgres[^/]*://([^/:@]*:.*@|.*[?&]password=)", url, re.S):
        raise ValueError("git keeps this file, so leave the password out of the address and set PGPASSWORD")
    server = r"postgres(ql)?(\+\w+)?://([^/]*@)?([\w.-]*|\[[\da-f:]+\])(:\d{1,5})?([/?].*)?"
    if not re.fullmatch(rf"sqlite(\+\w+)?:///.+|{server}", url):
        raise ValueError("write an address such as postgresql://helmetloop@db.example:5432/helmetloop")
    return url


Address = Annotated[str, AfterValidator(_plain_address)]


class Services(Settings):
    """An address left out means a local server that `helmetloop up` runs."""

    catalog: Annotated[str, AfterValidator(_plain_catalog)] | None = Field(
        None, description="A PostgreSQL database; by default SQLite in the workspace."
    )
    prefect: Address | None = Field(None, description="An existing Prefect server.")
    mlflow: Address | None = Field(None, description="An existing MLflow server that serves its artifacts.")
    label_studio: Address | None = Field(None, description="An existing Label Studio server.")
    hub: Address | None = Field(None, description="Where people and devices reach the hub, through a proxy.")
    hub_port: int | None = Field(None, ge=1, le=65535, description="The hub's port on loopback; by default a free one.")


def is_loopback(host: str | None) -> bool:
    """Whether a host means the machine that uses it."""
    return host in ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Endpoint:
    """Where a server answers, and how to log in to it."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    files: Path | None = None
    """A folder on this machine that the server can read, so files in it need no upload."""

    @property
    def is_local(self) -> bool:
        """Whether it runs on this machine. Requests to it, which carry its login, then bypass any proxy."""
        return is_loopback(urlsplit(self.url).hostname)
