"""Restoring a backup into a new folder.

It is first made whole as a workspace with no servers, in a folder of its own, where later erasures are repeated. Only
then do frames go to a bucket, rows to a database server, and the files into place.
"""

import io
import os
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from sqlalchemy import Engine, select, update

from pipeline.app.backup.databases import copy_catalog, is_empty
from pipeline.app.backup.journal import follow, read_journals, write_journals
from pipeline.app.backup.replay import replay
from pipeline.app.backup.saving import CATALOG_FILE
from pipeline.app.backup.vault import Backup, Vault
from pipeline.app.forget import finish_erasures
from pipeline.app.layout import MATCHER
from pipeline.app.notices import WEBHOOK_SECRET
from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.settings.base import read_settings
from pipeline.core.settings.site import Site
from pipeline.core.workspace import STATE_FOLDER, Workspace
from pipeline.datasets.objects import open_objects
from pipeline.datasets.programs import dvc, git
from pipeline.datasets.repository import default_remote
from pipeline.services.install import DATABASE_FILE
from pipeline.store.catalog import catalog_url, open_catalog
from pipeline.store.store import Store
from pipeline.store.tables.erasures import Erasure
from pipeline.store.tables.models import Fleet

DRAFT_FOLDER = ".restoring"
_SERVERS = {
    "services": ("catalog", "prefect", "mlflow", "label_studio"),
    "workers": ("plants", "training"),
    "storage": ("bucket", "endpoint"),
}


def restore(
    folder: Path,
    target: Path,
    name: str | None = None,
    *,
    site: Path | None = None,
    local: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Make `target` a workspace as it was at a backup, by default the newest.

    `site` replaces its `site.yaml`. With `local` it uses none of the servers that it had.
    """
    vault, target = Vault(folder.resolve()), target.resolve()
    backup, journals = _choose(vault, name), read_journals(vault)
    if site:
        read_settings(site, Site)
    if target.is_file() or any(path.name not in (DRAFT_FOLDER, "lost+found") for path in target.glob("*")):
        raise UserError(f"{target} is not empty, and a restore overwrites nothing. Give a new folder.")
    draft = target / DRAFT_FOLDER
    shutil.rmtree(draft, ignore_errors=True)  # of a killed restore
    draft.mkdir(parents=True, mode=0o700)
    (draft / STATE_FOLDER).mkdir(mode=0o700)
    try:
        _extract_files(vault, backup, draft)
        settings = (site or draft / "site.yaml").read_bytes()
        alone = _without_servers(settings)
        settings = alone if local else settings
        server = _empty_server(_with_site(draft, settings))
        vault.extract(backup.catalog, draft / STATE_FOLDER / CATALOG_FILE)
        _extract_dvc(vault, backup, Workspace(draft), local)
        store = Store(_with_site(draft, alone))
        _extract_blobs(vault, backup, store, progress)
        summary = replay(store, journals) | {"pending": _erase_again(store, elsewhere=settings != alone)}
        with store.read() as session:
            summary["champions"] = {fleet.name: fleet.champion for fleet in session.scalars(select(Fleet))}
        if local:
            store.workspace.secrets.update({WEBHOOK_SECRET: ""})
        else:
            follow(store.workspace, vault)
            write_journals(store)
        _fill_remote(store.workspace)
        _move_label_studio(draft, target)
        _fill_bucket(_with_site(draft, _without_servers(settings, ["services", "workers"])))
        _with_site(draft, settings)
        if server:
            copy_catalog(store.engine, server)
        store.engine.dispose()
        if server:
            server.dispose()
            (draft / STATE_FOLDER / CATALOG_FILE).unlink()
        os.sync()
        for path in sorted(draft.iterdir(), key=lambda path: path.name == "site.yaml"):
            path.rename(target / path.name)
    finally:
        shutil.rmtree(draft)
    return {"workspace": str(target), "backup": backup.name, "created_at": backup.created_at.isoformat(), **summary}


def _choose(vault: Vault, name: str | None) -> Backup:
    if not (names := vault.names()):
        raise UserError(f"{vault.root} holds no backup. Give the folder that `helmetloop backup` was given.")
    if not (fitting := [each for each in names if each.startswith((name or "").replace("-", ""))]):
        raise UserError(f"No backup's name starts with {name!r}. The latest are {', '.join(names[-10:])}.")
    return vault.read(fitting[-1])


def _extract_files(vault: Vault, backup: Backup, root: Path, folder: str = "") -> None:
    programs = set(backup.programs)
    for name, digest in backup.files.items():
        if name.startswith(folder):
            private = name.startswith(STATE_FOLDER) or name == ".dvc/config.local"
            vault.extract(digest, root / name, 0o755 if name in programs else 0o600 if private else 0o644)


def _with_site(root: Path, settings: bytes) -> Workspace:
    (root / "site.yaml").write_bytes(settings)
    return Workspace(root)


def _without_servers(settings: bytes, sections: Sequence[str] = tuple(_SERVERS)) -> bytes:
    editor, output = YAML(), io.BytesIO()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    document = editor.load(settings) or {}
    removed = [document.get(section, {}).pop(key, None) for section in sections for key in _SERVERS[section]]
    if not any(removed):
        return settings
    editor.dump(document, output)
    return output.getvalue()


def _empty_server(workspace: Workspace) -> Engine | None:
    if not workspace.site.services.catalog:
        return None
    catalog = open_catalog(catalog_url(workspace))
    if not is_empty(catalog):
        catalog.dispose()
        raise UserError(
            "The database in `services.catalog` is not empty, and a restore overwrites nothing. "
            "Name an empty one in a site.yaml given with --site, or restore with --local."
        )
    return catalog


def _extract_blobs(vault: Vault, backup: Backup, store: Store, progress: Progress | None) -> None:
    for digest in backup.artifacts:
        vault.extract(digest, store.artifacts.path(digest), 0o644)
    for done, digest in enumerate(backup.frames):
        vault.extract(digest, store.frames.path(digest), 0o644)
        if progress:
            progress(done, len(backup.frames))


def _extract_dvc(vault: Vault, backup: Backup, workspace: Workspace, local: bool) -> None:
    from dvc.config import Config
    from dvc.config_schema import RelPath

    root = workspace.root
    if not (root / ".dvc").exists():
        return
    git(root, "init", "--quiet")  # for its empty folders
    if local:
        (root / ".dvc" / "config.local").unlink(missing_ok=True)
        with Config(str(root / ".dvc")).edit("repo") as settings:
            settings["core"]["remote"] = "storage"
            settings["cache"]["dir"] = RelPath(default_remote(workspace).with_name("cache"))
            settings["remote"] = {"storage": {"url": RelPath(default_remote(workspace)), "verify": True}}
    with open_objects(workspace) as objects:
        cache = next(iter(objects.places.values()))
        files = {Path(cache.oid_to_path(md5)): digest for md5, digest in backup.dvc.items()}
        files |= {Path(cache.path).parents[1] / "runs" / name: digest for name, digest in backup.dvc_runs.items()}
    for file, digest in files.items():
        if not file.exists():  # a cache outside the workspace may have survived
            vault.extract(digest, file, 0o444)
    if pointers := [name for name in git(root, "ls-files", "-z", "*.dvc").split("\0") if name]:
        dvc(root, "checkout", "--force", "--allow-missing", "--", *pointers)
        _extract_files(vault, backup, root, f"{MATCHER}/")  # it may be newer than DVC's


def _erase_again(store: Store, *, elsewhere: bool) -> list[str]:
    with store.read() as session:
        due = session.scalars(select(Erasure.id).where(Erasure.finished_at.is_(None))).all()
    pending = finish_erasures(store).pending
    if due and elsewhere:
        with store.write() as session:
            session.execute(update(Erasure).where(Erasure.id.in_(due)).values(finished_at=None))
        pending.append("The servers in site.yaml are yet to be searched.")
    return pending


def _fill_remote(workspace: Workspace) -> None:
    if (workspace.root / ".dvc").exists():
        with open_objects(workspace) as objects:
            objects.push_all()


def _fill_bucket(workspace: Workspace) -> None:
    store = Store(workspace)
    store.frames.upload_missing()
    store.artifacts.upload_missing()
    store.engine.dispose()


def _move_label_studio(draft: Path, target: Path) -> None:
    """It serves a frame only from a folder that a project names by its whole path."""
    if (database := draft / STATE_FOLDER / "label-studio" / DATABASE_FILE).exists():
        ours = f"/{STATE_FOLDER}/blobs/frames"
        with closing(sqlite3.connect(database)) as connection, connection:
            statement = "UPDATE io_storages_localfilesmixin SET path = ? WHERE path LIKE ?"
            connection.execute(statement, [f"{target}{ours}", f"%{ours}"])
