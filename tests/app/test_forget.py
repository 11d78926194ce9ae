"""Erasure and retention. The check is a search of every file for the picture's bytes."""

import base64
import os
import time
from datetime import UTC, date, datetime, timedelta

import pytest
import yaml
from PIL import ImageOps
from sqlalchemy import select, update

from pipeline.app.alarms import record_alarm, record_medium
from pipeline.app.camera_check import default_sheet
from pipeline.app.forget import finish_erasures, forget
from pipeline.app.forget_plan import preview, read_request
from pipeline.app.retention import expire_frames, sweep_spares
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.watching import AlarmMessage
from pipeline.core.workspace import Workspace
from pipeline.datasets.history import diff_versions, list_versions
from pipeline.datasets.importing import import_photos
from pipeline.datasets.programs import dvc
from pipeline.datasets.restoring import restore_version
from pipeline.datasets.versions import create_version, labelled_records, load_samples
from pipeline.inference.bundle import Bundle
from pipeline.release.registry import register_candidate
from pipeline.services.addresses import client_environment, endpoint
from pipeline.store.erased import is_erased
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState, HardCase
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.models import Model
from pipeline.store.tables.release import Judgement
from tests.support.bundles import colour_bundle
from tests.support.labeling import HEAD_BOX, Desk, add_frame, regions
from tests.support.photos import contents, encoded, photo, write_files, yolo_folder
from tests.support.releases import judged
from tests.support.servers import borrow_servers

NOON = datetime(2026, 3, 1, 4, 0, tzinfo=UTC)
"""In Shanghai."""
SITE = """
plants: {north: {timezone: Asia/Shanghai}, west: {timezone: UTC}}
cameras: [{name: gate, plant: north, url: footage}]
"""


def holders(folder, picture):
    """The files that hold a picture, as it is or as a page does."""
    forms = picture[-300:], base64.b64encode(picture)
    return [name for name, content in contents(folder).items() if any(form in content for form in forms)]


def frame_ids(store):
    with store.read() as session:
        return set(session.scalars(select(Frame.id)))


def age(store, days):
    with store.write() as session:
        session.execute(update(Frame).values(added_at=now() - timedelta(days=days)))


@pytest.fixture
def site(workspace):
    (workspace.root / "site.yaml").write_text(SITE)
    return Store(Workspace(workspace.root))


@pytest.fixture
def connected(workspace, servers):
    return Store(borrow_servers(workspace, servers))


def test_a_versioned_frame_leaves_every_file_and_its_old_version_still_opens(connected, servers, tmp_path, monkeypatch):
    store, root = connected, connected.workspace.root
    folder = yolo_folder(tmp_path / "set", {"train/a": 1, "train/b": 2, "val/copy": ImageOps.mirror(photo(1))})
    import_photos(store, folder)
    version = create_version(store)
    gone, kept, drawn = (encoded(photo(seed)) for seed in (1, 2, 3))
    page = "".join(
        f'<img data-frame="{hash_bytes(jpeg)}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" alt="">'
        for jpeg in (gone, kept)
    )
    bundle = colour_bundle(tmp_path / "bundle", gain=3.21, dataset=version.id)
    verdict = judged(bundle, store.champion("default"), tmp_path / "made")
    write_files(tmp_path / "made", {"train/predictions.jpg": drawn, "gate/default/report.html": page})
    outputs = ["reports/train/predictions.jpg", "reports/gate"]
    stage = {"cmd": f"cp -r {tmp_path}/made/. reports", "deps": ["data"], "outs": outputs}
    (root / "dvc.yaml").write_text(yaml.safe_dump({"stages": {"train": stage}}))
    dvc(root, "repro")
    dvc(root, "push", "--run-cache")
    for name, value in client_environment(servers).items():
        monkeypatch.setenv(name, value)
    register_candidate(store, bundle, bundle.folder / "model.onnx", "c1", {}, [verdict], root / "reports")
    write_files(store.workspace.state, {"runs/checkouts/killed/data/frames.tar": gone})
    assert len(holders(root, gone)) == 9 and len(holders(root, drawn)) == 3
    assert holders(servers.state / "mlflow", gone) and holders(servers.state / "mlflow", drawn)

    request = read_request(store, [str(folder / "images/train/a.jpg")])
    planned = preview(store, request)
    assert (len(planned["frames"]), planned["versions"]) == (2, {version.id: 1})
    assert [(model["model"], model["frames"]) for model in planned["models"]] == [(bundle.id, 1)]
    assert forget(store, request) == planned | {"pending": []}

    for place in (root, servers.state / "mlflow"):
        assert holders(place, gone) == holders(place, drawn) == [] != holders(place, kept)
    assert not [name for name in contents(store.workspace.state / "dvc") if "/runs/" in name]
    with store.read() as session:
        assert base64.b64encode(kept) in store.artifacts.get(session.scalar(select(Judgement.report)))
    old, new = list_versions(store)
    assert (old["erased"], new["erased"], sum(new["frames"].values())) == (1, 0, 1)
    assert diff_versions(store, old["id"], new["id"])["erased"] == [hash_bytes(gone)]
    restored = restore_version(store.workspace, version.id, tmp_path / "old")
    assert (restored["frames"], restored["erased"]) == (1, 1)
    opened, samples = load_samples(tmp_path / "old")
    assert (opened, [sample.location.read() for sample in samples]) == (version.id, [kept])
    again = import_photos(store, folder)
    assert ["erased by `data forget`" in problem for problem in again.report.problems] == [True, True]
    assert frame_ids(store) == {hash_bytes(kept)}


def test_models_that_a_teacher_may_have_taught_the_frames_are_listed(site, tmp_path):
    def train(name, **lineage):
        plain = colour_bundle(tmp_path / name)
        lineage = plain.manifest.lineage.model_copy(update={"preset": name, "dataset": "other", **lineage})
        manifest = plain.manifest.model_copy(update={"lineage": lineage})
        bundle = Bundle.create(tmp_path / f"{name}-bundle", (plain.folder / "model.onnx").read_bytes(), manifest)
        site.add_model(bundle, write_files(tmp_path, {f"{name}.weights": name}) / f"{name}.weights")
        return bundle.id

    train("before", teacher="starter")
    frame = add_frame(site)
    train("undistilled")
    learners = [train("pupil", teacher="starter"), train("heir", warm_start=hash_bytes(b"pupil"))]
    assert [model["model"] for model in preview(site, read_request(site, [frame]))["models"]] == learners


def test_a_cameras_hour_takes_its_hard_cases_scenes_and_alarms_and_cannot_return(site):
    before, inside, after = (add_frame(site, captured_at=NOON + timedelta(hours=hours)) for hours in (-0.1, 0, 1))
    other = add_frame(site, camera="yard", captured_at=NOON)
    case, scene, snapshot = (encoded(photo(seed)) for seed in (1, 2, 3))
    seen = {"camera": "gate", "plant": "north", "width": 200, "height": 100}
    with site.write() as session:
        scored = {"night": False, "hardness": 1, "reason": "", "scored_by": "m", "predictions": []}
        taken = {"day": date(2026, 3, 1), "captured_at": NOON, "group": "g"}
        session.add(HardCase(id=hash_bytes(case), jpeg=case, **seen, **scored, **taken))
        session.add_all([CameraState(name="gate", reader="", scene=scene), Assignment(camera="gate", device="box-1")])
    alarm = {"device": "box-1", "raised_at": NOON, "model": "0" * 64, "score": 1, "box": [0, 0, 9, 9], "held_back": 0}
    record_alarm(site, "box-1", AlarmMessage(id="a" * 32, frame=hash_bytes(snapshot), **seen, **alarm))
    record_medium(site, "box-1", "a" * 32, "snapshot", snapshot)
    default_sheet(site.workspace).write_bytes(scene)
    assert all(holders(site.workspace.root, picture) for picture in (case, scene, snapshot))

    result = forget(site, read_request(site, [], "gate", "2026-03-01 12:00", "1 March 2026 1pm"))

    assert (result["frames"], result["hard_cases"], result["alarms"], result["pending"]) == ([inside], 1, 1, [])
    assert result["unreached"][0].startswith("Device box-1")
    assert frame_ids(site) == site.frames.in_folder().keys() == {before, after, other}
    assert not any(holders(site.workspace.root, picture) for picture in (case, scene, snapshot))
    with site.read() as session:
        assert is_erased(session, hash_bytes(case)) and is_erased(session, "new", "gate", NOON + timedelta(minutes=59))
        assert not is_erased(session, "new", "gate", NOON + timedelta(hours=1))
        assert not is_erased(session, "new", "yard", NOON)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "Say what to forget"),
        ((["0123abcd"], "gate"), "Say what to forget"),
        ((["0123abcd"],), "holds no frame"),
        ((["0123"],), "neither an image file nor"),
        (([], ""), "No camera is named"),
        (([], "gate", "2026-03-02", "2026-03-01"), "not before"),
        (([], None, "2026-03-01 12:00"), "different time zones"),
    ],
)
def test_an_unclear_request_is_refused(site, arguments, cause):
    with pytest.raises(UserError, match=cause):
        read_request(site, *arguments)


def test_a_request_never_reaches_into_the_future(site):
    assert read_request(site, [], "gate", until="2999-01-01").until <= now()


def test_an_erasure_that_finds_label_studio_down_is_finished_later(connected, servers):
    desk = Desk(connected, endpoint(servers, "label-studio"))
    (gone, task), (kept, _) = desk.queue(2)
    desk.submit(task, regions(HEAD_BOX))
    desk.sync()
    settings = connected.workspace.root / "site.yaml"
    settings.write_text("")
    offline = Store(Workspace(connected.workspace.root))

    (pending,) = forget(offline, read_request(offline, [gone[:8]]))["pending"]
    assert "label-studio is not running" in pending
    assert not offline.frames.has(gone) and not list(labelled_records(offline, with_twins=True))

    left = finish_erasures(connected)
    assert left.pending == [] and [gone in place for place in left.unreached] == [True]
    assert frame_ids(connected) == {task["data"]["frame"] for task in desk.tasks()} == {kept}


def test_old_unlabelled_frames_expire_unless_a_label_waits_or_a_version_holds_them(connected, servers):
    desk = Desk(connected, endpoint(servers, "label-studio"))
    _, (labelled, task), (versioned, _) = desk.queue(3)
    desk.submit(task, regions(HEAD_BOX))
    with connected.write() as session:
        session.add(VersionedFrame(frame_id=versioned))
    age(connected, days=29)
    assert expire_frames(connected) == (0, [])
    age(connected, days=31)
    young = add_frame(connected)
    (connected.workspace.root / "site.yaml").write_text("")
    with pytest.raises(UserError, match="label-studio is not running"):
        expire_frames(Store(Workspace(connected.workspace.root)))

    assert expire_frames(connected)[0] == 1
    assert frame_ids(connected) == connected.frames.in_folder().keys() == {labelled, versioned, young}
    assert {task["data"]["frame"] for task in desk.tasks()} == {labelled, versioned}


def test_a_jpeg_without_a_row_is_swept_unless_it_is_new_or_older_than_the_catalog(store):
    with store.write() as session:
        session.execute(update(Model).values(created_at=now() - timedelta(days=5)))
    known = add_frame(store)
    spare, new, inherited = (store.frames.put(content) for content in (b"spare", b"new", b"inherited"))
    for frame, days in {known: 2, spare: 2, inherited: 6}.items():
        os.utime(store.frames.path(frame), (time.time() - days * 86_400,) * 2)
    assert sweep_spares(store) == 1
    assert store.frames.in_folder().keys() == {known, new, inherited}
