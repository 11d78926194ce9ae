"""Where each server is, be it the workspace's own or an existing one, and how to log in."""

import os
import urllib.request
from http.client import HTTPException
from secrets import token_hex

from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint
from pipeline.core.workspace import Workspace
from pipeline.services.ports import kept_ports
from pipeline.services.processes import running_pid

HEALTH_PATHS = {"prefect": "/api/health", "mlflow": "/health", "label-studio": "/health/", "hub": "/health"}
SERVERS = tuple(HEALTH_PATHS)
USERNAMES = {"prefect": "admin", "mlflow": "admin", "label-studio": "admin@localhost"}


def endpoint(workspace: Workspace, name: str) -> Endpoint:
    """One of `SERVERS`, ready for use. Raises `UserError` if it does not answer."""
    if answers(workspace, name, seconds=30):
        return known_endpoint(workspace, name)
    if url := existing_url(workspace, name):
        raise UserError(
            f"{name} does not answer at {url}. Start it, or correct `services` in site.yaml; "
            "with no address there, `helmetloop up` runs a local one."
        )
    raise UserError(f"{name} is not running. Start it with `helmetloop up`.")


def client_environment(workspace: Workspace) -> dict[str, str]:
    """What points Prefect's and MLflow's clients at the servers. Set it before importing them. It holds secrets."""
    prefect = known_endpoint(workspace, "prefect")
    mlflow = Endpoint("") if workspace.is_worker else known_endpoint(workspace, "mlflow")
    exempt = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "").split(",")
    no_proxy = "*" if exempt == ["*"] else ",".join(filter(None, dict.fromkeys([*exempt, "127.0.0.1"])))
    variables = {
        "PREFECT_HOME": str(workspace.state / "prefect"),
        "PREFECT_API_URL": f"{prefect.url}/api",
        "PREFECT_API_AUTH_STRING": prefect.username and f"{prefect.username}:{prefect.password}",
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false",
        "MLFLOW_TRACKING_URI": mlflow.url,
        "MLFLOW_REGISTRY_URI": mlflow.url,
        "MLFLOW_TRACKING_USERNAME": mlflow.username,
        "MLFLOW_TRACKING_PASSWORD": mlflow.password,
        "MLFLOW_TRACKING_TOKEN": mlflow.token,
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }
    return {name: value for name, value in variables.items() if value}


def existing_url(workspace: Workspace, name: str) -> str | None:
    """The address in `site.yaml`, if that swaps in an existing server."""
    services = workspace.site.services
    prefect = services.prefect and services.prefect.removesuffix("/api")
    return {"prefect": prefect, "mlflow": services.mlflow, "label-studio": services.label_studio}.get(name)


def server_url(workspace: Workspace, name: str) -> str | None:
    """Where a server is or would be. A local one has no address before the first `up`."""
    port = kept_ports(workspace).get(name)
    return existing_url(workspace, name) or (f"http://127.0.0.1:{port}" if port else None)


def public_url(workspace: Workspace) -> str | None:
    """Where people and devices reach the hub, which is behind a proxy if `services.hub` says so."""
    return workspace.site.services.hub or server_url(workspace, "hub")


def annotators_url(workspace: Workspace) -> str | None:
    """Where people open Label Studio, which is on the plant's network if `labeling.listen_on` says so."""
    url, address = server_url(workspace, "label-studio"), workspace.site.labeling.listen_on
    return url.replace("127.0.0.1", address) if url and address and not existing_url(workspace, "label-studio") else url


def known_endpoint(workspace: Workspace, name: str) -> Endpoint:
    """A server's address and login, whether or not it runs."""
    url = server_url(workspace, name)
    if url is None:
        raise UserError(f"{name} has never run in this workspace. Start it with `helmetloop up`.")
    if existing_url(workspace, name):
        return _existing_endpoint(workspace, name, url)
    if name == "hub":
        return Endpoint(url)
    password = generated_secret(workspace, f"{name}-password")
    if name == "label-studio":
        token = generated_secret(workspace, "label-studio-token")
        return Endpoint(url, USERNAMES[name], password, token, files=workspace.state.resolve() / "blobs")
    return Endpoint(url, USERNAMES[name], password)


def generated_secret(workspace: Workspace, name: str) -> str:
    """In hex, so that a double click selects it and Label Studio takes it as a token."""
    return workspace.secrets.ensure(name, lambda: token_hex(20))


def answers(workspace: Workspace, name: str, seconds: float) -> bool:
    """Whether a server is healthy. A stranger on a local server's port does not count: it would be sent the login."""
    url = server_url(workspace, name)
    if url is None or not (existing_url(workspace, name) or running_pid(workspace, name)):
        return False
    proxies = urllib.request.ProxyHandler({} if Endpoint(url).is_local else None)
    try:
        urllib.request.build_opener(proxies).open(url + HEALTH_PATHS[name], timeout=seconds).close()
    except (OSError, HTTPException):
        return False
    return True


def _existing_endpoint(workspace: Workspace, name: str, url: str) -> Endpoint:
    given = workspace.secrets.login
    if name == "prefect":
        username, _, password = (given("PREFECT_API_AUTH_STRING") or "").partition(":")
        return Endpoint(url, username or None, password or None)
    if name == "mlflow":
        login = given("MLFLOW_TRACKING_USERNAME"), given("MLFLOW_TRACKING_PASSWORD"), given("MLFLOW_TRACKING_TOKEN")
        return Endpoint(url, *login)
    return Endpoint(url, token=given("LABEL_STUDIO_API_KEY"))
