from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy import select

from pipeline.app.retrain_triggers import check_triggers, recorded_attempt
from pipeline.core.workspace import Workspace
from pipeline.mining import status
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState, Drift
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.upkeep import Retrain
from tests.support.labeling import add_frame

SITE = "plants: {north: {}}\ncameras: [{name: gate, plant: north, url: footage}]\nretrain: {new_labels: 3}"


@pytest.fixture
def store(workspace):
    (workspace.root / "site.yaml").write_text(SITE)
    return Store(Workspace(workspace.root))


def label(store, count):
    frames = [add_frame(store, captured_at=now()) for _ in range(count)]
    with store.write() as session:
        session.add_all(Annotation(frame_id=frame, boxes=[], covers=["head"], author="a") for frame in frames)


def retrain(store, fails=False):
    with suppress(ZeroDivisionError), recorded_attempt(store, "test"):
        assert 1 / (not fails)


def wait(store, **time):
    with store.write() as session:
        for attempt in session.scalars(select(Retrain)):
            attempt.started_at -= timedelta(**time)
        for annotation in session.scalars(select(Annotation)):
            annotation.updated_at -= timedelta(**time)


def test_enough_labels_start_one_retrain_and_those_that_come_during_it_count_for_the_next(store):
    label(store, 2)
    assert not check_triggers(store).due
    label(store, 1)
    assert check_triggers(store) == (True, "3 labels are new.")
    with recorded_attempt(store, "test"):
        label(store, 2)
    assert not check_triggers(store).due
    label(store, 1)
    assert check_triggers(store).due


def test_age_counts_from_the_first_label_and_then_from_the_last_retrain(store):
    label(store, 1)
    for _ in range(2):
        wait(store, days=6)
        assert not check_triggers(store).due
        wait(store, days=1)
        assert check_triggers(store) == (True, "There was no retrain for 7 days.")
        retrain(store)


def test_drift_needs_labels_from_that_camera(store, monkeypatch):
    monkeypatch.setattr(status, "RETRAIN_LABELS", 2)
    with store.write() as session:
        session.add(CameraState(name="gate", reader="r", last_frame_at=now()))
        session.add(Drift(camera="gate", since=now(), until=now(), kind="fog"))
    label(store, 1)
    assert not check_triggers(store).due
    label(store, 1)
    assert check_triggers(store) == (True, "Drifted, with new labels: gate.")


def test_a_killed_retrain_resumes_and_a_failing_one_waits_ever_longer(store):
    retrain(store, fails=True)
    assert check_triggers(store) == (True, "The last retrain did not finish.")
    for hours in (1, 3, 7, 15, 24, 24):
        retrain(store, fails=True)
        wait(store, hours=hours - 0.1)
        assert not check_triggers(store).due
        wait(store, hours=0.1)
        assert check_triggers(store).due
    retrain(store)
    assert not check_triggers(store).due
