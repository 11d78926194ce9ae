"""What one read of a camera has found, saved in the same transaction as how far it got."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from pipeline.core.settings.cameras import Camera
from pipeline.mining.champions import Champions
from pipeline.mining.examiner import Examiner
from pipeline.mining.rows import Row
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState, FileCursor

SAVE_SECONDS = 5
SAVE_BYTES = 4_000_000
"""Pictures held in memory per camera before they are saved."""

# A hundred cameras waiting to write would each hold a connection, and the catalog's pool would run dry.
_one_writer = threading.Lock()


class Superseded(Exception):
    """A newer harvest reads this camera now, and goes on from the last save."""


class Progress:
    """Making one takes the camera over from any earlier read, running or killed."""

    def __init__(self, store: Store, camera: Camera, champions: Champions) -> None:
        self._store, self._camera, self._reader = store, camera.name, uuid.uuid4().hex
        self.cursors: dict[str, Row] = {}
        self._saved_at = time.monotonic()
        with _one_writer, store.write(alone=False) as session:
            claim = insert(session, CameraState).values(name=camera.name, reader=self._reader)
            session.execute(claim.on_conflict_do_update(index_elements=["name"], set_={"reader": self._reader}))
        self.examiner = Examiner(store, camera, champions)  # after the claim, so that no later save is missed

    def finished_files(self) -> dict[str, tuple[int, float] | None]:
        """For each file with a cursor, the size and time at which it was read to its end, if it was."""
        columns = FileCursor.path, FileCursor.finished, FileCursor.size, FileCursor.modified
        with self._store.read() as session:
            rows = session.execute(select(*columns).where(FileCursor.camera == self._camera))
            return {path: (size, modified) if finished else None for path, finished, size, modified in rows}

    def cursor(self, path: str) -> FileCursor | None:
        """The saved cursor of one file."""
        with self._store.read() as session:
            return session.get(FileCursor, (self._camera, path))

    def forget_files(self, paths: list[str]) -> None:
        """Drop the cursors of deleted files, so that the table stays as small as the folder."""
        for start in range(0, len(paths), 500):
            with self._transaction({}) as session:
                gone = FileCursor.path.in_(paths[start : start + 500])
                session.execute(delete(FileCursor).where(FileCursor.camera == self._camera, gone))

    def save_if_due(self, unread_from: datetime | None) -> None:
        """Save often enough to bound both memory and the work that a kill repeats."""
        if self.examiner.held_bytes > SAVE_BYTES or time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save(unread_from=unread_from)

    def save(self, **state: object) -> None:
        """Commit frames, cursors and these columns of `CameraState` together."""
        with self._transaction(state) as session:
            self.examiner.save(session)
            if rows := [{"camera": self._camera, "path": path, **row} for path, row in self.cursors.items()]:
                upsert = insert(session, FileCursor)
                newer = {column: upsert.excluded[column] for column in rows[0]}
                session.execute(upsert.on_conflict_do_update(index_elements=["camera", "path"], set_=newer), rows)
        self.cursors, self._saved_at = {}, time.monotonic()

    @contextmanager
    def _transaction(self, state: Row) -> Iterator[Session]:
        mine = update(CameraState).where(CameraState.name == self._camera, CameraState.reader == self._reader)
        # Without pictures only this camera's rows change, so a plant on a slow link need not hold up the others.
        with _one_writer, self._store.write(alone=self.examiner.holds_pictures) as session:
            if not session.scalar(mine.values(reader=self._reader, **state).returning(CameraState.name)):
                raise Superseded
            yield session
