"""What a fleet's champion does for the annotators, on train frames only: pre-drawing, and doubting old labels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from label_studio_sdk import LabelStudio
from sqlalchemy import ColumnElement, exists, or_, select, update
from sqlalchemy.orm import InstrumentedAttribute

from pipeline.core.detections import UNSURE, Detections, box_area, box_intersection, box_iou
from pipeline.core.errors import UserError
from pipeline.core.images import decode_image
from pipeline.core.settings.services import Endpoint
from pipeline.inference.detector import Detector
from pipeline.labeling.agreement import mark_unsure
from pipeline.labeling.client import Json, call, explained, tasks_by_id
from pipeline.labeling.labels import ask_for_review
from pipeline.labeling.project import PRE_DRAWN, open_project
from pipeline.labeling.queue import WANTED
from pipeline.labeling.sending import regions_to_show
from pipeline.labeling.status import open_reviews
from pipeline.labeling.tasks import live
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.frames import UNLABELLED, Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, PUT_ASIDE, LabelCheck, LabelTask, Review, WithdrawnFrame
from pipeline.store.tables.models import Model

SAME_HEAD_IOU = 0.2
"""Loose, since a box that is only a little off is not worth a review."""
TRAIN_FRAME = (Frame.split.not_in(("val", "test")), WANTED, ~exists().where(WithdrawnFrame.frame_id == Frame.id))
"""Asked for `train`, SQLite would start from that index, which leads to most of the table."""


def pre_draw(store: Store, server: Endpoint) -> int:
    """Draw the champion's boxes on unlabelled train frames that have none, or an older model's. Returns how many.

    The hardest come first, and a waiting task gets the new boxes in place.
    """
    drawn: dict[str, tuple[Frame, str, Detections]] = {}
    for champion, in_fleet in _champions(store):
        older = select(Model.id).where(Model.created_at < champion.created_at)
        outdated = or_(Frame.scored_by.is_(None), Frame.scored_by.in_(older))
        wanted = select(Frame).where(*TRAIN_FRAME, UNLABELLED, in_fleet, outdated, ~PUT_ASIDE)
        limit = store.workspace.site.labeling.model_frames - len(drawn)
        with store.read() as session:
            frames = session.scalars(wanted.order_by(Frame.hardness.desc().nulls_last()).limit(limit)).all()
        drawn |= {frame.id: (frame, champion.id, found) for frame, found in _detect(store, champion, frames)}
    if not drawn:
        return 0
    with explained(server), lease(store, PROJECT, wait=True):
        client, project = open_project(store, server)
        with store.read() as session:
            waiting = select(LabelTask.id, LabelTask.frame_id).where(live(PROJECT), LabelTask.state == "waiting")
            frame_of = {id: drawn[frame] for id, frame in session.execute(waiting) if frame in drawn}
        for tasks in tasks_by_id(client, project, "total_annotations,predictions,model_version", frame_of):
            for task in tasks:
                frame, _, found = frame_of[task["id"]]
                _replace_boxes(client, task, regions_to_show(found, frame, store.workspace.params.classes))
        with store.write() as session:
            for frame, model, found in drawn.values():
                boxes = {"scored_by": model, "predictions": found.to_rows()}
                session.execute(update(Frame).where(Frame.id == frame.id).values(boxes))
    return len(drawn)


def check_labels(store: Store) -> dict[str, int]:
    """Compare train labels with a champion that was made after them, the newest labels first.

    Returns how many were `checked`, and how many it `contradicted`. Those go to review, and stay as they are meanwhile.
    """
    settings = store.workspace.site.labeling
    checked, contradicted, room = 0, 0, settings.max_reviews - open_reviews(store)
    for champion, in_fleet in _champions(store):
        unchecked = select(Frame, Annotation).join(Annotation).where(*TRAIN_FRAME, in_fleet)
        unchecked = unchecked.where(
            Annotation.updated_at < champion.created_at,
            ~exists().where(LabelCheck.frame_id == Frame.id, LabelCheck.model == champion.id),
            ~_in_review(Frame.id),
        )
        limit = settings.model_frames - checked if contradicted < room else 0
        with store.read() as session:
            labels = dict(session.execute(unchecked.order_by(Annotation.updated_at.desc()).limit(limit)).all())
        for frame, found in _detect(store, champion, list(labels)):
            contradicted += _record_check(store, labels[frame], champion.id, found)
            checked += 1
            if contradicted >= room:
                break
    return {"checked": checked, "contradicted": contradicted}


def contradictions(label: Detections, covers: Sequence[str], found: Detections, score: float) -> Detections | None:
    """The label with `unsure` where a confident detection has no box of its class, or None if there is no such place.

    A box that the model misses is no contradiction: that is a hard case, which training needs.
    """
    found = found[(found.scores >= score) & np.isin(found.labels, covers)]
    near = box_iou(found.boxes, label.boxes) >= SAME_HEAD_IOU
    confirmed = (near & (found.labels[:, None] == label.labels)).any(axis=1)
    ignored = box_intersection(found.boxes, label.named(UNSURE).boxes).sum(axis=1) > box_area(found.boxes) / 2
    against = ~confirmed & ~ignored
    return mark_unsure(label, near[against].any(axis=0), [found[against]]) if against.any() else None


def _record_check(store: Store, label: Annotation, model: str, found: Detections) -> bool:
    score = store.workspace.site.labeling.contradiction_score
    disputed = contradictions(Detections.from_rows(label.boxes), label.covers, found, score)
    unchanged = exists().where(Annotation.frame_id == label.frame_id, Annotation.updated_at == label.updated_at)
    # Meanwhile a sync may have changed the label, or another run may have doubted it.
    with store.write() as session:
        if not session.scalar(select(unchanged & ~_in_review(label.frame_id))):
            return False
        session.merge(LabelCheck(frame_id=label.frame_id, model=model))
        if disputed is not None:
            ask_for_review(session, label.frame_id, "contradiction", disputed)
    return disputed is not None


def _in_review(frame: str | InstrumentedAttribute[str]) -> ColumnElement[bool]:
    """A frame that was reviewed stays so, or every new model would send it back."""
    return exists().where(Review.frame_id == frame, Review.state != "dropped")


def _champions(store: Store) -> Iterator[tuple[Model, ColumnElement[bool]]]:
    """Each fleet's champion, and the condition for its frames. The first fleet also has those of no known camera."""
    site = store.workspace.site
    for fleet in site.fleets:
        with store.read() as session:
            champion = session.get_one(Model, store.champion(fleet))
        if fleet == site.fleets[0]:
            others = [camera.name for camera in site.cameras if camera.fleet != fleet]
            yield champion, or_(Frame.camera.is_(None), Frame.camera.not_in(others))
        else:
            yield champion, Frame.camera.in_([camera.name for camera in site.cameras if camera.fleet == fleet])


def _detect(store: Store, model: Model, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Detections]]:
    if not frames:
        return
    detector = Detector(store.bundle(model.id))
    for frame in frames:
        with suppress(UserError):  # a lost image must not hold up the others; the queue counts it
            pixels = decode_image(store.frames.get(frame.id))
            yield frame, detector.detect(pixels, detector.bundle.manifest.thresholds.at(frame.plant))


def _replace_boxes(client: LabelStudio, task: Json, regions: list[Json]) -> None:
    if task["total_annotations"]:
        return
    # Edited, not replaced: a page that is open names the prediction's id when it submits.
    if shown := [prediction["id"] for prediction in task["predictions"] if prediction["model_version"] == PRE_DRAWN]:
        call(client, "PATCH", f"api/predictions/{shown[0]}/", json={"result": regions})
    elif regions:
        prediction = {"task": task["id"], "result": regions, "model_version": PRE_DRAWN}
        call(client, "POST", "api/predictions/", json=prediction)
