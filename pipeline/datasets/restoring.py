"""Fetching any dataset version from DVC. It needs the git repository and the remote, and no catalog."""

import json
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.workspace import Workspace
from pipeline.datasets.manifest import read_manifest
from pipeline.datasets.objects import Listing, Objects, open_objects
from pipeline.datasets.programs import git
from pipeline.datasets.repository import DATA_FOLDER
from pipeline.datasets.shards import ERASED_FILE, Members, index_file, read_index, shard_file, write_index
from pipeline.datasets.versions import COMMIT_SUBJECT


def restore_version(
    workspace: Workspace, prefix: str, folder: Path, progress: Progress | None = None
) -> dict[str, Any]:
    """Make a new or empty folder the `data` folder of a version, whole or not at all.

    It is byte for byte what was committed, unless a shard was repacked by an erasure. Returns the version's `id` and
    `commit`, the `frames` restored, and how many more were `erased`.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Give a new one, so that no file is overwritten or stale.")
    prefix = prefix.strip().lower()
    commit, newest = _find_commits(workspace.root, prefix)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open_objects(workspace) as objects, tempfile.TemporaryDirectory(".restoring", ".", folder.parent) as scratch:
        draft = Path(scratch, DATA_FOLDER)
        files, latest = (_listing_at(workspace.root, objects, one) for one in (commit, newest))
        _fetch(objects, files, [name for name in files if not name.endswith(".tar")], draft)
        version, records = read_manifest(draft)
        if not version.startswith(prefix):
            raise _unknown(prefix)
        erased = set(json.loads(objects.read(latest[ERASED_FILE]))) if ERASED_FILE in latest else set()
        frames = {record["frame"] for record in records} - erased
        index = read_index(draft)
        intact = {shard: members for shard, members in index.items() if members.keys().isdisjoint(erased)}
        if len(intact) < len(index):
            index = intact | _shards_holding(objects, latest, frames.difference(*intact.values()))
            write_index(draft, index, erased)
        _fetch(objects, latest | files, map(shard_file, index), draft, progress)
        draft.replace(folder)
    return {"id": version, "commit": commit, "frames": len(frames), "erased": len(records) - len(frames)}


def _find_commits(root: Path, prefix: str) -> tuple[str, str]:
    """The first commit of the version, and the newest commit of any."""
    log = git(root, "log", "--all", "--date-order", "--format=%H %s", f"--grep=^{COMMIT_SUBJECT}")
    commits = [(words[0], words[-1]) for words in map(str.split, log.splitlines())]
    matches = {version: commit for commit, version in commits if version.startswith(prefix[: len(version)])}
    if len(matches) > 1:
        raise UserError(f"More than one dataset version starts with {prefix!r}. Give more of its id.")
    if not matches:
        raise _unknown(prefix)
    return matches.popitem()[1], commits[0][0]


def _unknown(prefix: str) -> UserError:
    return UserError(f"No dataset version starts with {prefix!r}. `git log --oneline {DATA_FOLDER}.dvc` lists them.")


def _listing_at(root: Path, objects: Objects, commit: str) -> Listing:
    return objects.listing(yaml.safe_load(git(root, "show", f"{commit}:{DATA_FOLDER}.dvc"))["outs"][0]["md5"])


def _shards_holding(objects: Objects, files: Listing, frames: set[str]) -> dict[str, Members]:
    shards = (Path(name).stem for name in files if name.endswith(".tar"))
    index = ((shard, json.loads(objects.read(files[index_file(shard)]))) for shard in shards)
    return {shard: members for shard, members in index if not frames.isdisjoint(members)}


def _fetch(
    objects: Objects, files: Listing, names: Iterable[str], folder: Path, progress: Progress | None = None
) -> None:
    def fetch(name: str) -> None:
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise UserError(f"The version names a file outside its folder, {name!r}. Check where the commit came from.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(objects.read(files[name]))

    wanted = list(names)
    with ThreadPoolExecutor(4) as pool:
        for done, _ in enumerate(pool.map(fetch, wanted), 1):
            if progress:
                progress(done, len(wanted))
