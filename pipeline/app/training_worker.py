"""Running a retrain's `dvc repro` on a machine that shares no disk with the hub.

The commit travels as a blob, the data and the outputs through a DVC remote in the bucket, and `RESULTS` as the answer.
"""

import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from pipeline.app.retrain import RESULTS, reproduce
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.workspace import STATE_FOLDER, Workspace
from pipeline.datasets.programs import dvc, git
from pipeline.datasets.repository import commit_files, repository_lock
from pipeline.store.bucket import KEYS
from pipeline.store.store import Store

REMOTE = "bucket"
HOLDS_DATA = "training-worker-holds-data"
"""An object in the bucket, for as long as the worker's disk holds frames."""


def reproduce_elsewhere(store: Store, folder: Path, ask_worker: Callable[[str], dict[str, str]]) -> None:
    """On the hub: leave a checkout as `dvc repro` would. `ask_worker` has the worker run `reproduce_for_hub`."""
    workspace = store.workspace
    with repository_lock(workspace):  # an erasure purges the remotes that the workspace knows
        _add_remote(workspace, workspace.root, "repo")
        commit_files(workspace.root, [".dvc/config"], "Share data with the training worker")
    _add_remote(workspace, folder, "local")
    dvc(folder, "push", "--remote", REMOTE)
    with tempfile.NamedTemporaryFile(dir=workspace.state) as archive:
        git(folder, "archive", "--format=tar", f"--output={archive.name}", "HEAD")
        commit = store.artifacts.put(archive.read())
    answer = ask_worker(commit)
    for name in RESULTS:
        write_atomically(folder / name, answer[name].encode())
    dvc(folder, "pull", "--remote", REMOTE)
    store.artifacts.delete(commit)


def reproduce_for_hub(store: Store, commit: str) -> dict[str, str]:
    """On the worker: run the stages of a commit, given as a blob. Returns the content of `RESULTS`.

    A run that is cut off leaves its checkpoint and DVC's cache for the next. One that finishes leaves nothing.
    """
    assert store.bucket
    folder = store.workspace.state / "training"
    kept = folder / STATE_FOLDER
    store.bucket.put(HOLDS_DATA, b"")
    kept.mkdir(parents=True, exist_ok=True)
    for old in set(folder.iterdir()) - {kept}:
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    with tarfile.open(fileobj=io.BytesIO(store.artifacts.get(commit))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has no filters
        archive.extractall(folder)
    (folder / "dvc.lock").unlink(missing_ok=True)
    git(folder, "init", "--quiet")
    _add_remote(store.workspace, folder, "local", cache=kept / "cache")
    dvc(folder, "pull", "--force", "--", *(pointer.name for pointer in folder.glob("?*.dvc")))
    reproduce(folder, kept / "checkpoints", "--pull")
    dvc(folder, "push", "--run-cache")
    answer = {name: (folder / name).read_text() for name in RESULTS}
    shutil.rmtree(folder)
    store.bucket.delete(HOLDS_DATA)
    return answer


def check_worker_is_clean(store: Store) -> None:
    """Raise `UserError` while the training worker may hold, or still push, a frame that is being erased."""
    if store.workspace.site.workers.training and store.bucket and store.bucket.get(HOLDS_DATA) is not None:
        raise UserError("it holds a copy of the data until a retrain finishes. Run `helmetloop run retrain`.")


def _add_remote(workspace: Workspace, repository: Path, level: str, cache: Path | None = None) -> None:
    """With a `cache`, the repository uses that and this remote alone."""
    from dvc.config import Config

    storage, folder = workspace.site.storage, repository.resolve() / ".dvc"
    with Config(str(folder)).edit(level) as settings:
        endpoint = {"endpointurl": storage.endpoint} if storage.endpoint else {}
        settings["remote"][REMOTE] = {"url": f"{storage.bucket}/dvc", "verify": True, **endpoint}
        if cache:
            settings["core"]["remote"], settings["cache"] = REMOTE, {"dir": str(cache)}
    key, secret = map(workspace.secrets.get, KEYS)
    if key and not os.environ.get(KEYS[0]):  # DVC reads the environment, but not the workspace's secrets
        (folder / "config.local").touch()
        (folder / "config.local").chmod(0o600)
        with Config(str(folder)).edit("local") as settings:
            settings["remote"].setdefault(REMOTE, {}).update(access_key_id=key, secret_access_key=secret)
