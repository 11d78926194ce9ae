"""Erasing frames everywhere that the workspace keeps them.

The request is recorded first, which bars the frames at once. Every later step can be repeated, so a killed erasure,
or one that found a server down, is finished by the next one or by the retention flow.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pipeline.app.alarms import erase_alarm_media
from pipeline.app.backup.journal import write_journals
from pipeline.app.camera_check import default_sheet
from pipeline.app.forget_plan import Request, preview
from pipeline.app.forget_reports import erase_from_mlflow, erase_from_reports
from pipeline.app.training_worker import check_worker_is_clean
from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.datasets.importing import IMPORT_LEASE, SCRATCH_FOLDER
from pipeline.datasets.purging import purge_versions
from pipeline.datasets.removal import delete_pictures, delete_rows
from pipeline.datasets.repository import repository_lock
from pipeline.labeling.project import used_projects
from pipeline.labeling.withdraw import withdraw
from pipeline.mining.erasure import erase_pictures
from pipeline.services.addresses import endpoint
from pipeline.store.catalog import in_batches, insert, scrub
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.erasures import ErasedFrame, Erasure
from pipeline.store.tables.frames import Frame


@dataclass
class Leftovers:
    """What an erasure did not get to."""

    pending: list[str] = field(default_factory=list)
    """Steps that failed, with their causes. The next run tries them again."""
    unreached: list[str] = field(default_factory=list)
    """Copies that a person must delete."""

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A step whose failure does not stop the others."""
        try:
            yield
        except (UserError, OSError) as error:
            self.pending.append(f"{name}: {error}")


def check_finished(pending: Sequence[str]) -> None:
    """Raise `UserError` if an erasure has steps left."""
    if pending:
        fix = "Then run `helmetloop run retention`, or wait for its schedule."
        raise UserError(f"The erasure is not complete. {' '.join(pending)} {fix}")


def forget(store: Store, request: Request, progress: Progress | None = None) -> dict[str, Any]:
    """Erase what a request names. Returns its `preview`, with the steps that are still `pending`."""
    summary = preview(store, request)
    with store.write() as session:
        session.add(erasure := Erasure(camera=request.camera, since=request.since, until=request.until))
        session.flush()
        _bar(session, erasure.id, summary["frames"])
    with (noting := Leftovers()).step("The journal beside the backups"):
        write_journals(store)
    left = finish_erasures(store, progress)
    return summary | {"unreached": [*noting.pending, *left.unreached, *summary["unreached"]], "pending": left.pending}


def finish_erasures(store: Store, progress: Progress | None = None) -> Leftovers:
    """Carry out every erasure that is not yet complete."""
    left = Leftovers()
    with lease(store, "forget", wait=True):
        with store.read() as session:
            erasures = session.scalars(select(Erasure).where(Erasure.finished_at.is_(None))).all()
        if not erasures:
            return left
        frames = {frame for erasure in erasures for frame in _erase_footage(store, erasure)}
        default_sheet(store.workspace).unlink(missing_ok=True)
        # An import or a version that is under way would put them back, or miss them.
        with left.step("Frames"), lease(store, IMPORT_LEASE, wait=True), repository_lock(store.workspace):
            shutil.rmtree(store.workspace.state / SCRATCH_FOLDER, ignore_errors=True)  # of a killed import
            delete_pictures(store, frames)
        with left.step("Label Studio"):
            if frames and used_projects(store):
                withdrawal = withdraw(store, endpoint(store.workspace, "label-studio"), frames, force=True)
                left.unreached += [f"Label Studio's media folder: {path}" for path in withdrawal.left_on_disk]
            with repository_lock(store.workspace):
                delete_rows(store, frames)
        with left.step("The catalog"):
            scrub(store.engine)
        _erase_from_retrains(store, frames, left, progress)
        if not left.pending:
            with store.write() as session:
                session.execute(update(Erasure), [{"id": erasure.id, "finished_at": now()} for erasure in erasures])
    return left


def _bar(session: Session, erasure: int, frames: Sequence[str]) -> None:
    """A frame that is forgotten twice belongs to the later request, which erases it anew."""
    if frames:
        statement = insert(session, ErasedFrame).on_conflict_do_update(index_elements=["id"], set_={"erasure": erasure})
        session.execute(statement, [{"id": frame, "erasure": erasure} for frame in frames])


def _erase_footage(store: Store, erasure: Erasure) -> Sequence[str]:
    """Erase the harvest's and the alarms' pictures, and return all the frames of the request."""
    if erasure.until:
        footage = [erasure.camera] if erasure.camera else None, erasure.since, erasure.until
        cases = erase_pictures(store, *footage)
        erase_alarm_media(store, *footage)
        covered = Request(camera=erasure.camera, since=erasure.since, until=erasure.until).covers
        with store.write() as session:  # a harvest may have kept a frame since the preview
            late = session.scalars(select(Frame.id).where(*covered(Frame.camera, Frame.captured_at)))
            _bar(session, erasure.id, sorted({*cases, *late}))
    with store.read() as session:
        frames = session.scalars(select(ErasedFrame.id).where(ErasedFrame.erasure == erasure.id)).all()
    for ids in in_batches(frames):
        erase_pictures(store, frames=ids)
        erase_alarm_media(store, frames=ids)
    return frames


def _erase_from_retrains(store: Store, frames: set[str], left: Leftovers, progress: Progress | None) -> None:
    with lease(store, "retrain") as won:
        if not won:
            left.pending.append("Dataset versions: a retrain is running, and may hold a copy.")
            return
        shutil.rmtree(store.workspace.state / "runs" / "checkouts", ignore_errors=True)  # of a killed retrain
        with left.step("The training worker"):
            check_worker_is_clean(store)
        with left.step("Dataset versions"):
            purge_versions(store, frames, progress)
        with left.step("Reports"):
            erase_from_reports(store, frames)
        with left.step("MLflow"):
            erase_from_mlflow(store, frames)
