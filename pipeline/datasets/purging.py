"""Removing erased frames from the `data` folder, and from all that DVC's cache and remotes have ever held."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from sqlalchemy import select, update

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.datasets.history import versions_holding
from pipeline.datasets.objects import Listing, Objects, open_objects
from pipeline.datasets.pictures import PAGE_SUFFIX, PICTURE_SUFFIX, without_frames
from pipeline.datasets.programs import git
from pipeline.datasets.repository import DATA_FOLDER, repository_lock
from pipeline.datasets.shards import WHOLE_INDEX_FILE, index_file, read_index, shard_file
from pipeline.datasets.versions import create_version
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.erasures import ErasedFrame


def purge_versions(store: Store, frames: set[str], progress: Progress | None = None) -> None:
    """Repack the shards that hold these erased frames, then delete them and the report pictures everywhere.

    Listings and indexes stay. They hold only hashes, and let the next run finish a killed one.
    """
    root = store.workspace.root
    with repository_lock(store.workspace):
        _count_erased(store)
        if not frames or not (root / ".dvc").exists():
            return
        with open_objects(store.workspace) as objects:
            listings = objects.listings()
            shards = _tracked_shards(objects, listings, frames) | _local_shards(root / DATA_FOLDER, frames)
            if not shards:
                return
            create_version(store, progress, allow_empty=True)  # first, so that the other frames always have a copy
            datasets = {md5 for md5, files in listings.items() if not shards.isdisjoint(files.values())}
            for md5 in (*shards, *_pages(objects, listings, frames)):
                objects.delete(md5)
            _delete_pictures(root, objects, listings, datasets)
            for folder in objects.folders().values():
                for draft in folder.glob("**/*.tmp"):  # of a killed transfer
                    draft.unlink()
            if absent := [name for name, folder in objects.folders().items() if not folder.exists()]:
                raise UserError(f"{absent[0]} is empty or not mounted. Mount it, or drop it with `dvc remote remove`.")


def _count_erased(store: Store) -> None:
    with store.read() as session:
        erased = set(session.scalars(select(ErasedFrame.id)))
    if rows := [{"id": version, "erased": count} for version, count in versions_holding(store, erased).items()]:
        with store.write() as session:
            session.execute(update(DatasetVersion), rows)


def _tracked_shards(objects: Objects, listings: dict[str, Listing], frames: set[str]) -> set[str]:
    """The MD5s of the shards that hold any of `frames`. Each shard's index is read once."""
    holds: dict[str, bool] = {}
    for files in sorted(listings.values(), key=len, reverse=True):
        whole = None
        for name, md5 in files.items():
            shard = PurePosixPath(name).stem
            if name != shard_file(shard) or md5 in holds:
                continue
            if index_file(shard) in files and (index := objects.find(files[index_file(shard)])):
                holds[md5] = not frames.isdisjoint(json.loads(index))
            elif WHOLE_INDEX_FILE in files:
                whole = whole or json.loads(objects.read(files[WHOLE_INDEX_FILE]))["shards"]
                holds[md5] = not frames.isdisjoint(whole[shard])
    return {md5 for md5, found in holds.items() if found}


def _local_shards(data: Path, frames: set[str]) -> set[str]:
    """Those of the `data` folder, which a killed `dvc add` may have copied without a listing."""
    paths = (data / shard_file(shard) for shard, members in read_index(data).items() if not frames.isdisjoint(members))
    return {hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() for path in paths if path.exists()}


def _pages(objects: Objects, listings: dict[str, Listing], frames: set[str]) -> Iterator[str]:
    for md5 in {md5 for files in listings.values() for name, md5 in files.items() if name.endswith(PAGE_SUFFIX)}:
        if (page := objects.find(md5)) and without_frames(page, frames) != page:
            yield md5


def _delete_pictures(root: Path, objects: Objects, listings: dict[str, Listing], datasets: set[str]) -> None:
    """Of every stage that ever ran on these datasets. Its entry in the run cache goes too, so it would run again."""

    def used(stage: dict[str, Any]) -> bool:
        return any(dependency.get("md5") in datasets for dependency in stage.get("deps", ()))

    runs = {where: stage for where, content in objects.runs() if used(stage := yaml.safe_load(content) or {})}
    for stage in (*runs.values(), *filter(used, _committed_stages(root))):
        for output in stage.get("outs", ()):
            files = listings.get(output["md5"], {output["path"]: output["md5"]})
            for name, md5 in files.items():
                if name.endswith(PICTURE_SUFFIX):
                    objects.delete(md5)
    for where in runs:
        objects.delete_run(*where)


def _committed_stages(root: Path) -> Iterator[dict[str, Any]]:
    for commit in git(root, "log", "--all", "--format=%H", "--diff-filter=AM", "--", "dvc.lock").split():
        yield from yaml.safe_load(git(root, "show", f"{commit}:dvc.lock"))["stages"].values()
