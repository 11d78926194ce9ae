"""The files that DVC keeps, by their MD5, in a workspace's cache and remotes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.datasets.repository import default_remote

Listing = dict[str, str]
"""A tracked folder: the MD5 of each file, by its path inside."""


class Objects:
    """Use `open_objects`. `places` are DVC's own object databases by name, the cache first."""

    def __init__(self, places: dict[str, Any]) -> None:
        self.places = places

    def find(self, md5: str) -> bytes | None:
        """An object, from the first place that has it whole. Raises `UserError` if every copy is corrupted."""
        corrupted = []
        for name, place in self.places.items():
            with _blaming(name), suppress(FileNotFoundError):
                content = bytes(place.fs.cat_file(place.oid_to_path(md5)))
                if hashlib.md5(content, usedforsecurity=False).hexdigest() == md5.removesuffix(".dir"):
                    return content
                corrupted.append(f"{place.oid_to_path(md5)} in {name}")
        if corrupted:
            raise UserError(f"{corrupted[0]} is corrupted. Delete it, then `dvc push` from a machine that has it.")
        return None

    def read(self, md5: str) -> bytes:
        """An object that must exist."""
        if (content := self.find(md5)) is None:
            fix = (
                "Point DVC at the remote with `dvc remote modify --local storage url URL`; after an erasure, `git pull`"
            )
            raise UserError(f"Object {md5} is in none of {', '.join(self.places)}. {fix}.")
        return content

    def listing(self, md5: str) -> Listing:
        """A tracked folder's files."""
        return {entry["relpath"]: entry["md5"] for entry in json.loads(self.read(md5))}

    def names(self) -> set[str]:
        """The MD5 of every object in any place."""
        found = set()
        for name, place in self.places.items():
            with _blaming(name):
                found |= set(place.all())
        return found

    def listings(self) -> dict[str, Listing]:
        """Every state of every tracked folder, whether or not a commit names it."""
        return {md5: self.listing(md5) for md5 in self.names() if md5.endswith(".dir")}

    def push_all(self) -> None:
        """Give the default remote all that the cache has, whether or not a commit names it."""
        (_, cache), *remotes = self.places.items()
        for name, remote in remotes[:1]:
            with _blaming(name):
                if lacking := sorted(set(cache.all()) - set(remote.all())):
                    remote.add([cache.oid_to_path(md5) for md5 in lacking], cache.fs, lacking)

    def runs(self) -> Iterator[tuple[tuple[str, str], bytes]]:
        """The entries of the run cache: where each lies, for `delete_run`, and its YAML."""
        for name, place in self.places.items():
            with _blaming(name):
                for path in place.fs.find(place.fs.join(place.fs.parent(place.fs.parent(place.path)), "runs")):
                    yield (name, path), place.fs.cat_file(path)

    def delete_run(self, name: str, path: str) -> None:
        """Remove an entry of the run cache."""
        with _blaming(name):
            self.places[name].fs.remove(path)

    def delete(self, md5: str) -> None:
        """Remove an object from every place."""
        for name, place in self.places.items():
            with _blaming(name):
                if place.exists(md5):
                    place.delete(md5)

    def folders(self) -> dict[str, Path]:
        """The places that are folders on this machine."""
        return {name: Path(place.path) for name, place in self.places.items() if place.fs.protocol == "local"}


@contextmanager
def open_objects(workspace: Workspace) -> Iterator[Objects]:
    """The cache, each remote, and the default remote's folder if it is still there after a move."""
    from dvc.repo import Repo
    from dvc_data.hashfile.db import get_odb

    with _blaming("DVC"):
        repository = Repo(str(workspace.root))
    with repository:
        cache, first = repository.cache.local, repository.config["core"].get("remote")
        places = {"DVC's cache": cache}
        for name in sorted(repository.config["remote"], key=lambda name: name != first):
            with _blaming(title := f"DVC's remote {name!r}"):
                places[title] = repository.cloud.get_remote_odb(name)
        former = default_remote(workspace) / "files" / "md5"
        if former.exists() and str(former) not in (place.path for place in places.values()):
            places["DVC's former remote"] = get_odb(cache.fs, str(former))
        yield Objects(places)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each kind of remote has its own
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{place} failed ({cause}). Check its address and login with `dvc config --list`.") from None
