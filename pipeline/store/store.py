"""A workspace's state: the catalog and the blobs."""

from contextlib import AbstractContextManager, suppress
from copy import copy
from pathlib import Path
from typing import Self

from filelock import FileLock
from sqlalchemy import select
from sqlalchemy.orm import Session, sessionmaker

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.inference.bundle import MANIFEST_FILE, Bundle, Manifest
from pipeline.inference.starter import STARTER_BUNDLE, STARTER_WEIGHTS
from pipeline.store.blobs import Blobs
from pipeline.store.bucket import Bucket
from pipeline.store.catalog import catalog_url, insert, open_catalog
from pipeline.store.tables.models import Fleet, Model


class Store:
    """Opening one applies `site.yaml`: a new fleet gets the starter model as its unproven champion."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.bucket = bucket = Bucket(workspace, url) if (url := workspace.site.storage.bucket) else None
        self.frames = Blobs(workspace.state / "blobs" / "frames", ".jpg", bucket)
        self.artifacts = Blobs(workspace.state / "blobs" / "artifacts", "", bucket)
        with FileLock(workspace.state / "catalog.lock"):  # a new SQLite file refuses a second opener, without waiting
            self.engine = open_catalog(catalog_url(workspace))
        self._writers = {
            alone: sessionmaker(self.engine.execution_options(writes=True, alone=alone), expire_on_commit=False)
            for alone in (True, False)
        }
        if not workspace.is_worker:
            self._add_new_fleets()

    def with_fresh_settings(self) -> Self:
        """The same catalog and blobs, with `site.yaml` as it is now. Raises `UserError` if that holds a mistake."""
        fresh = copy(self)
        fresh.workspace = Workspace(self.workspace.root)
        fresh.workspace.site  # noqa: B018
        return fresh

    def read(self) -> Session:
        """A session for `with`, which sees one state of the catalog and blocks nobody."""
        return Session(self.engine)

    def write(self, *, alone: bool = True) -> AbstractContextManager[Session]:
        """A transaction for `with`. It blocks other writers, so do no slow work inside.

        One that touches only rows of its own need not be `alone`. PostgreSQL then runs it beside the others.
        """
        return self._writers[alone].begin()

    def add_model(self, bundle: Bundle, weights: Path, commit: str | None = None) -> None:
        """Keep a bundle and its training weights. Adding one twice changes nothing."""
        for content in bundle.read_files().values():
            self.artifacts.put(content)
        digest = self.artifacts.put(weights.read_bytes())
        row = {"id": bundle.id, "weights": digest, "dataset": bundle.manifest.lineage.dataset, "commit": commit}
        with self.write() as session:
            session.execute(insert(session, Model).values(row).on_conflict_do_nothing())

    def bundle_files(self, model: str) -> dict[str, bytes]:
        """The files of a model's bundle by name, checked against their hashes."""
        manifest = self.artifacts.get(model)
        listed = Manifest.model_validate_json(manifest).files
        return {name: self.artifacts.get(digest) for name, digest in listed.items()} | {MANIFEST_FILE: manifest}

    def bundle(self, model: str) -> Bundle:
        """A model's bundle as a local folder, ready to run."""
        folder = self.workspace.state / "bundles" / model
        with suppress(UserError):
            if (kept := Bundle.open(folder)).id == model:
                return kept
        return Bundle.save(folder, self.bundle_files(model))

    def champion(self, fleet: str) -> str:
        """The model that a fleet should run."""
        with self.read() as session:
            if row := session.get(Fleet, fleet):
                return row.champion
        raise UserError(f"No fleet is named {fleet!r}. site.yaml has: {', '.join(self.workspace.site.fleets)}.")

    def _add_new_fleets(self) -> None:
        with self.read() as session:
            new = set(self.workspace.site.fleets) - set(session.scalars(select(Fleet.name)))
        if new:
            starter = Bundle.open(STARTER_BUNDLE)
            self.add_model(starter, STARTER_WEIGHTS)
            rows = [{"name": name, "champion": starter.id} for name in new]
            with self.write() as session:
                session.execute(insert(session, Fleet).on_conflict_do_nothing(), rows)
