"""Checks of a workspace and its machine. Each says what is wrong and the fix."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import httpx

from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint
from pipeline.core.workspace import STATE_FOLDER, Workspace
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.labeling.client import connect, explained
from pipeline.services import install
from pipeline.services.addresses import endpoint, existing_url
from pipeline.services.lifecycle import SCHEDULER, ServiceState, cause_of_death, states
from pipeline.services.ports import check_port
from pipeline.services.processes import log_path
from pipeline.store.bucket import Bucket
from pipeline.store.catalog import REVISION
from pipeline.store.store import Store

MIN_FREE_GB = 2
LOGIN_PROBES = {"prefect": "/api/admin/version", "mlflow": "/api/2.0/mlflow/experiments/search?max_results=1"}
LOGIN_VARIABLES = {
    "prefect": "PREFECT_API_AUTH_STRING",
    "mlflow": "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
}


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    check: str
    ok: bool
    detail: str


def examine(workspace: Workspace) -> list[Finding]:
    """Run every check. Those that depend on `site.yaml` are left out while it is unreadable."""
    site = _run("site.yaml", lambda: f"{len(workspace.site.cameras)} cameras")
    findings = [site, _run("disk space", partial(_check_disk, workspace)), _run("starter model", _check_starter)]
    if not workspace.is_worker:
        findings.append(_run("params.yaml", lambda: f"classes: {', '.join(workspace.params.classes)}"))
        findings.append(_run("git", partial(_check_git, workspace)))
    if site.ok:
        findings += [_run(name, partial(check, workspace)) for name, check in _shared_checks(workspace).items()]
    if site.ok and not workspace.is_worker:
        if not existing_url(workspace, "label-studio"):
            findings.append(_run("Label Studio install", _check_install))
        try:
            findings += [_run(s.name, partial(_check_service, workspace, s)) for s in states(workspace, seconds=15)]
        except UserError as error:
            findings.append(Finding("ports", False, str(error)))
    return findings


def _run(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except (UserError, OSError) as error:
        return Finding(name, False, str(error))


def _shared_checks(workspace: Workspace) -> dict[str, Callable[[Workspace], str]]:
    site, checks = workspace.site, dict[str, Callable[[Workspace], str]](catalog=_check_catalog)
    if site.storage.bucket:
        checks["bucket"] = _check_bucket
    for plant in [*site.workers.plants, *[None] * site.workers.training]:
        checks[site.workers.pool(plant)] = partial(_check_pool, pool=site.workers.pool(plant))
    return checks


def _check_catalog(workspace: Workspace) -> str:
    return f"{Store(workspace).engine.dialect.name}, at revision {REVISION}"


def _check_bucket(workspace: Workspace) -> str:
    bucket = Bucket(workspace, str(workspace.site.storage.bucket))
    bucket.put("doctor", b"")
    bucket.delete("doctor")
    return f"{bucket.url} takes writes"


def _check_pool(workspace: Workspace, pool: str) -> str:
    reply = _get(endpoint(workspace, "prefect"), f"/api/work_pools/{pool}")
    if reply.status_code == httpx.codes.UNAUTHORIZED:
        raise UserError(f"Prefect refuses the login. Set {LOGIN_VARIABLES['prefect']}.")
    if not reply.is_success or reply.json()["status"] != "READY":
        raise UserError("No worker serves it, or it is paused. Run `helmetloop worker` on its machine.")
    return "a worker serves it"


def _check_git(workspace: Workspace) -> str:
    def git_agrees(*arguments: str) -> bool:
        return subprocess.run(["git", *arguments], cwd=workspace.root, capture_output=True).returncode == 0

    if not shutil.which("git"):
        raise UserError("git is not installed. Install it, and put it on PATH.")
    if not git_agrees("rev-parse", "--git-dir"):
        raise UserError(f"{workspace.root} is not a git repository. Run `helmetloop init .` in it.")
    if not git_agrees("check-ignore", "--quiet", f"{STATE_FOLDER}/secrets.json"):
        raise UserError(f"git does not ignore the secrets and frames. Add `{STATE_FOLDER}/` to .gitignore.")
    return "a repository that ignores the secrets"


def _check_disk(workspace: Workspace) -> str:
    free = shutil.disk_usage(workspace.state).free / 1e9
    if free < MIN_FREE_GB:
        raise UserError(f"Only {free:.1f} GB are free for {workspace.root}. Free at least {MIN_FREE_GB} GB.")
    return f"{free:.0f} GB free"


def _check_starter() -> str:
    Detector(Bundle.open(STARTER_BUNDLE)).self_test()
    return "passes its self-test"


def _check_install() -> str:
    if not install.is_installed():
        raise UserError("It is missing or unfinished. `helmetloop up` installs it.")
    return str(install.install_folder())


def _check_service(workspace: Workspace, service: ServiceState) -> str:
    name = service.name
    if service.state in ("stopped", "died"):
        check_port(workspace, name)
        cause = f"It died: {cause_of_death(workspace, name)}" if service.state == "died" else "It is not running."
        raise UserError(f"{cause} Start it with `helmetloop up`.")
    if service.state == "not answering" and service.managed:
        log = log_path(workspace, name)
        raise UserError(f"It runs but does not answer. Run `helmetloop down`, then `helmetloop up`. Its log is {log}.")
    if name != SCHEDULER:
        _check_login(workspace, service)
    return service.url or "running"


def _check_login(workspace: Workspace, service: ServiceState) -> None:
    server = endpoint(workspace, service.name)
    if service.name == "label-studio":
        with explained(server):
            connect(server).users.whoami()
    elif service.name in LOGIN_PROBES:
        reply = _get(server, LOGIN_PROBES[service.name])
        if not reply.is_success:
            fix = (
                f"Put its current password in {workspace.secrets.path}, as `{service.name}-password`"
                if service.managed
                else f"Set {LOGIN_VARIABLES[service.name]}"
            )
            raise UserError(f"{server.url} refuses the login (HTTP {reply.status_code}). {fix}.")


def _get(server: Endpoint, path: str) -> httpx.Response:
    try:
        return httpx.get(
            server.url + path,
            auth=(server.username, server.password or "") if server.username else None,
            headers={"Authorization": f"Bearer {server.token}"} if server.token else None,
            trust_env=not server.is_local,
            timeout=30,
        )
    except httpx.HTTPError as error:
        raise UserError(f"{server.url} stopped answering ({type(error).__name__}). Try again.") from None
