"""A worker's folder, and how the hub's settings reach it."""

import yaml
from filelock import FileLock

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.settings.base import check_settings, read_yaml
from pipeline.core.settings.site import Site
from pipeline.core.workspace import WORKER_MARK, Workspace
from pipeline.store.store import Store

OWN_SECTIONS = {"services", "storage"}
"""A worker keeps these, since a plant may reach the servers by other addresses than the hub does."""
HEADER = "# Each harvest replaces this file with the hub's. Only `services` and `storage` are this worker's own.\n"


def become_worker(workspace: Workspace) -> None:
    """Mark the folder as a worker's, and check that it reaches the catalog and the bucket."""
    if (workspace.root / ".dvc").exists():
        raise UserError("This is a hub's workspace. Give a worker a new folder, with a copy of site.yaml.")
    if lacking := workspace.site.unshared():
        raise UserError(f"A worker needs {lacking} in site.yaml. Copy that file from the hub.")
    (workspace.state / WORKER_MARK).touch()
    Store(workspace).artifacts.has("0" * 64)


def share_settings(store: Store) -> str:
    """On the hub: store its settings, which hold no secret, and return their hash."""
    settings = store.workspace.site.model_dump(mode="json", exclude=OWN_SECTIONS, exclude_unset=True)
    return store.artifacts.put(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode())


def adopt_settings(store: Store, digest: str) -> None:
    """On a worker: take over the hub's settings. They go into `site.yaml`, so that `cameras` works in the plant too."""
    path, shared = store.workspace.root / "site.yaml", yaml.safe_load(store.artifacts.get(digest))
    with FileLock(store.workspace.state / "site.lock"):
        settings = {key: value for key, value in read_yaml(path).items() if key in OWN_SECTIONS} | shared
        check_settings(settings, Site, "The hub's settings need a newer helmetloop on this worker")
        write_atomically(path, (HEADER + yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)).encode())
    store.workspace = Workspace(store.workspace.root)
