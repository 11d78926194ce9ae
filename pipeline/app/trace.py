"""Lineage: from a device or an alarm to the model, its dataset version, the frames and who labelled them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.datasets.history import version_records, versions_holding
from pipeline.datasets.manifest import Record, box_rows
from pipeline.inference.bundle import Manifest
from pipeline.release.audit import audit_log
from pipeline.release.candidates import MIN_PREFIX
from pipeline.release.devices import last_report
from pipeline.store.catalog import starts_with
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.erasures import ErasedFrame
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.models import Model
from pipeline.store.tables.release import Device

ALARM_FIELDS = ("id", "device", "camera", "plant", "raised_at", "model", "score", "box", "frame")


def trace(store: Store, name: str) -> dict[str, Any]:
    """Follow a device's name, a model's MLflow version, or the start of an alarm's, model's, version's or frame's id.

    Returns `kind` and each link that exists from there on: `device` or `alarm`, `model`, `dataset` and `frames`.
    A frame leads the other way: `frame` has the versions that hold it and the models made from those.
    """
    with store.read() as session:
        kind, key = _identify(session, name.strip())
        chain: dict[str, Any] = {"kind": kind}
        if kind == "frame":
            return chain | {"frame": _frame(store, session, key)}
        model, dataset = (key if kind == "model" else None), (key if kind == "dataset" else None)
        if kind == "alarm":
            alarm = session.get_one(Alarm, key)
            chain["alarm"], model = {field: getattr(alarm, field) for field in ALARM_FIELDS}, alarm.model
        if kind == "device":
            device = session.get_one(Device, key)
            model = last_report(device).running
            chain["device"] = {"name": key, "fleet": device.fleet, "model": model, "reported_at": device.reported_at}
        if model and (row := session.get(Model, model)):
            chain["model"], dataset = _model(store, session, row), row.dataset
        if dataset and (version := session.get(DatasetVersion, dataset)):
            chain["frames"] = _frames(session, version_records(store, dataset))
            chain["dataset"] = _dataset(version, chain["frames"])
    return chain


def _identify(session: Session, name: str) -> tuple[str, str]:
    if session.get(Device, name):
        return "device", name
    start = name.lower()
    if model := session.scalar(select(Model.id).where(Model.mlflow_version == start.removeprefix("v"))):
        return "model", model
    columns = {"alarm": Alarm.id, "model": Model.id, "dataset": DatasetVersion.id, "frame": Frame.id}
    found = [
        (kind, key)
        for kind, column in columns.items()
        if len(start) >= MIN_PREFIX
        for key in session.scalars(select(column).where(starts_with(column, start)).limit(2))
    ]
    if len(found) > 1:
        raise UserError(f"More than one id starts with {name!r}. Give more of it.")
    if not found:
        raise UserError(
            f"Nothing is called {name!r}. Give a device's name, a model's version, or at least {MIN_PREFIX} "
            "characters of the id of an alarm, a model, a dataset version or a frame."
        )
    return found[0]


def _model(store: Store, session: Session, row: Model) -> dict[str, Any]:
    lineage = Manifest.model_validate_json(store.artifacts.get(row.id)).lineage
    parents = select(Model.id).where(Model.weights == lineage.warm_start).order_by(Model.created_at)
    return {
        "id": row.id,
        "mlflow_version": row.mlflow_version,
        "preset": lineage.preset,
        "dataset": row.dataset,
        "commit": row.commit,
        "warm_start": session.scalar(parents.limit(1)),
        "decisions": [entry for entry in audit_log(store) if entry["model"] == row.id],
    }


def _dataset(version: DatasetVersion, frames: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "id": version.id,
        "commit": version.commit,
        "frames": version.frames,
        "labelled_by": dict(Counter(filter(None, (frame["labelled_by"] for frame in frames))).most_common()),
        "relabelled": sum(frame["label"] == "relabelled" for frame in frames),
        "erased": sum(frame["label"] == "erased" for frame in frames),
    }


def _frames(session: Session, records: Iterable[Record]) -> list[dict[str, Any]]:
    """The catalog knows who gave a frame its present label, so a label that has changed since names nobody."""
    query = select(Annotation.frame_id, Annotation.boxes, Annotation.author, Frame.captured_at).join(Frame)
    rows = session.connection().execute(query.execution_options(yield_per=1000))
    labels = {frame: (box_rows(boxes), author, captured_at) for frame, boxes, author, captured_at in rows}
    erased = set(session.scalars(select(ErasedFrame.id)))
    frames = []
    for record in records:
        boxes, author, captured_at = labels.pop(record["frame"], (None, None, None))
        unchanged = boxes == [tuple(box) for box in record["boxes"]]
        frames.append(
            {key: record[key] for key in ("frame", "split", "plant", "camera")}
            | {
                "captured_at": captured_at,
                "boxes": len(record["boxes"]),
                "label": "erased" if record["frame"] in erased else "unchanged" if unchanged else "relabelled",
                "labelled_by": author if unchanged else None,
            }
        )
    return frames


def _frame(store: Store, session: Session, key: str) -> dict[str, Any]:
    frame, label, versions = session.get_one(Frame, key), session.get(Annotation, key), versions_holding(store, [key])
    models = session.scalars(select(Model.id).where(Model.dataset.in_(versions)).order_by(Model.created_at))
    return {field: getattr(frame, field) for field in ("id", "origin", "split", "plant", "camera", "captured_at")} | {
        "labelled_by": label.author if label else None,
        "datasets": list(versions),
        "models": list(models),
    }
