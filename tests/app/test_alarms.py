"""The hub's side of watching: assignments, the intake of alarms and frames, mutes, and the commands."""

import base64
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update
from typer.testing import CliRunner

from pipeline.app.alarm_marks import mark_alarm
from pipeline.app.alarms import erase_alarm_media, expire_alarm_media, find_alarm, list_alarms
from pipeline.app.assignments import assign, assignments
from pipeline.app.mutes import parse_duration
from pipeline.cameras.inventory import Entry, add_cameras, edit_camera
from pipeline.cli.alarms import app
from pipeline.core.errors import Outage, UserError
from pipeline.core.files import hash_bytes
from pipeline.core.images import decode_image, encode_jpeg
from pipeline.core.messages import Token
from pipeline.core.watching import MAX_UPLOAD_BYTES, Orders
from pipeline.core.workspace import Workspace
from pipeline.edge.orders import StandingOrders
from pipeline.release.devices import create_enrolment
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm
from pipeline.store.tables.cameras import HardCase
from pipeline.store.tables.erasures import Erasure
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.users import AlarmMark
from pipeline.web.hub import create_hub
from tests.support.bundles import scene
from tests.support.devices import an_alarm
from tests.support.footage import hours_in
from tests.support.releases import releases

__all__ = ["releases"]

JPEG = encode_jpeg(scene()[0])
MASK = [(0, 0), (0.5, 0), (0.5, 0.5)]


@pytest.fixture
def store(releases):
    root = releases.store.workspace.root
    cameras = [
        Entry("gate", "north", "rtsp://ann:p@ss@127.0.0.1/gate", timezone="Asia/Shanghai", masks=[MASK]),
        Entry("yard", "north", "rtsp://127.0.0.1/yard"),
        Entry("far", "north", "rtsp://127.0.0.1/far", fleet="north"),
    ]
    add_cameras(Workspace(root), cameras)
    return Store(Workspace(root))


@pytest.fixture
def enrol(store):
    """Gives a new device's HTTP client."""
    hub = create_hub(store)

    def enrolled(name):
        client = TestClient(hub, headers={"Authorization": f"Bearer {name.ljust(40, 'x')}"})
        secret = Token.decode(create_enrolment(store, name, "default", "http://127.0.0.1")).secret
        client.post("/enrolments", json={"secret": secret, "credential": name.ljust(40, "x")}).raise_for_status()
        return client

    return enrolled


@pytest.fixture
def alarms(store, monkeypatch):
    monkeypatch.chdir(store.workspace.root)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def orders(device):
    return Orders.model_validate_json(device.get("/orders").raise_for_status().content)


def deliver(device, /, number=1, **fields):
    alarm = an_alarm(number, frame=hash_bytes(JPEG), **fields)
    device.post("/uploads/alarms", content=alarm.model_dump_json()).raise_for_status()
    for medium, content in (("snapshot", JPEG), ("clip", b"clip")):
        device.post(f"/uploads/alarms/{alarm.id}/{medium}", content=content).raise_for_status()
    return alarm.id


def pictures(store):
    return sorted(path.name[0] + path.suffix for path in (store.workspace.state / "alarms").rglob("*.*"))


def test_device_gets_its_own_cameras_as_they_are_now_and_no_others(store, enrol):
    one, other = enrol("gate-1"), enrol("gate-2")
    assign(store, "gate-1", ["gate", "yard"])
    assert assign(store, "gate-2", ["yard"])["moved"] == {"yard": "gate-1"}
    [watched] = orders(one).cameras
    assert (watched.password, watched.timezone, watched.camera.masks) == ("p@ss", "Asia/Shanghai", [MASK])
    assert "p@ss" not in other.get("/orders").text
    edit_camera(store.workspace, Entry("gate", enabled=False))
    assert orders(one).cameras == []
    assign(store, "gate-2", ["yard"], remove=True)
    assert assignments(store) == {"gate-1": ["gate"]}
    (store.workspace.root / "site.yaml").write_text("cameras: [")
    assert one.get("/orders").status_code == 503


def test_assignment_with_one_mistake_changes_nothing(store, enrol):
    enrol("gate-1")
    for device, camera, message in [
        ("x", "yard", "No device"),
        ("gate-1", "x", "No camera"),
        ("gate-1", "far", "fleet"),
    ]:
        with pytest.raises(UserError, match=message):
            assign(store, device, ["gate", camera])
    assert assignments(store) == {}


def test_orders_from_a_later_hub_are_read():
    camera = {"name": "gate", "plant": "north", "url": "x", "later": 1}
    assert Orders(cameras=[{"camera": camera}], settings={"later": 1, "watch_fps": 2}).settings.watch_fps == 2


def test_alarm_that_comes_twice_is_kept_once_and_only_its_device_adds_pictures(store, enrol, alarms, tmp_path):
    one, other = enrol("gate-1"), enrol("gate-2")
    for _ in range(2):
        alarm_id = deliver(one, device="somebody-else", camera="gate\x1b[2J")
    assert other.post(f"/uploads/alarms/{alarm_id}/clip", content=b"other").status_code == 422
    assert one.post(f"/uploads/alarms/{alarm_id}/snapshot", content=b"other").status_code == 422
    assert one.post("/uploads/alarms", content=b"{}").status_code == 422
    assert one.post("/uploads/alarms", content=bytes(MAX_UPLOAD_BYTES + 1)).status_code == 413
    assert one.post("/uploads/alarms", headers={"Authorization": "Bearer unknown"}).status_code == 401

    [listed] = json.loads(alarms("list", "--last", "1 Hour", "--json"))
    assert (listed["device"], listed["camera"], listed["clip"]) == ("gate-1", "gate[2J", True)
    assert "snapshot, clip" in alarms("list")
    assert "No alarms" in alarms("list", "--camera", "yard")
    alarms("show", alarm_id[:6], "--save", tmp_path / "out")
    assert (tmp_path / "out" / f"{alarm_id}.mp4").read_bytes() == b"clip"
    assert decode_image((tmp_path / "out" / f"{alarm_id}.jpg").read_bytes())[50, 32, 0] > 180  # the box


def test_alarm_is_found_by_any_start_of_its_id_that_no_other_shares(store, enrol):
    device = enrol("gate-1")
    ids = [deliver(device, number) for number in (0x9F, 0xA, 0xAF)]
    assert [find_alarm(store, start).id for start in ("9", ids[1], " AF ")] == ids
    for start, message in (("a", "Several"), ("", "Several"), ("b", "No alarm"), (ids[0] + "0", "No alarm")):
        with pytest.raises(UserError, match=message):
            find_alarm(store, start)


def test_alarm_that_was_marked_before_its_snapshot_came_is_labelled_all_the_same(store, enrol):
    device, fields = enrol("gate-1"), {"raised_at": next(hours_in("train", ("north", "gate")))}
    alarm = an_alarm(frame=hash_bytes(JPEG), **fields)
    device.post("/uploads/alarms", content=alarm.model_dump_json()).raise_for_status()
    assert mark_alarm(store, alarm.id, True, "ann") is None
    deliver(device, **fields)
    with store.read() as session:
        assert session.scalars(select(Frame.id)).all() == [session.get(AlarmMark, alarm.id).frame]


def test_erased_pictures_stay_erased_and_their_alarms_stay_on_record(store, enrol):
    device = enrol("gate-1")
    for number, camera in enumerate(["gate", "yard", "yard"], 1):
        deliver(device, number, camera=camera)
    assert erase_alarm_media(store, cameras=["gate"]) == 1
    deliver(device, 1)
    with store.write() as session:
        session.execute(
            update(Alarm).where(Alarm.id.startswith("2")).values(received_at=datetime(2020, 1, 1, tzinfo=UTC))
        )
        session.add(Erasure(camera="gate", until=datetime.now(UTC)))
    deliver(device, 4, raised_at=datetime.now(UTC) - timedelta(hours=1))  # it was still in the device's spool
    assert (expire_alarm_media(store), expire_alarm_media(store)) == (1, 0)
    assert (pictures(store), len(list_alarms(store))) == (["3.jpg", "3.mp4"], 4)
    with store.write() as session:
        session.add(AlarmMark(alarm_id=an_alarm(3).id, genuine=False, by="ann", frame="masked copy"))
    assert (erase_alarm_media(store, frames=["masked copy"]), pictures(store)) == (1, [])


def test_device_has_its_own_password_for_a_camera_that_the_hub_has_none_for(store, enrol, tmp_path):
    device, standing = enrol("gate-1"), StandingOrders(tmp_path / "orders.json")
    hub = SimpleNamespace(get=lambda path: device.get(path).content)
    assign(store, "gate-1", ["gate", "yard"])
    (tmp_path / "secrets.json").write_text('{"camera:yard": ')
    with pytest.raises(UserError, match="It should hold"):
        standing.pull(hub)
    assert [one.password for one in standing.current.cameras] == ["p@ss", ""]
    (tmp_path / "secrets.json").write_text('{"camera:yard": "own", "camera:gate": "old"}', encoding="utf-8-sig")
    standing.pull(hub)
    (restarted := StandingOrders(tmp_path / "orders.json")).load()
    assert [one.password for one in restarted.current.cameras] == ["p@ss", "own"]


def test_mutes_reach_their_device_and_stay_on_record(store, enrol, alarms):
    device = enrol("gate-1")
    assign(store, "gate-1", ["gate"])
    alarms("mute", "--alarm", deliver(device)[:4], "--for", "7d", "--reason", "A poster", "--by", "ann")
    alarms("mute", "gate", "--for", "0.001s", "--reason", "Over at once")
    alarms("mute", "yard", "--spot", "(0.1; 0.2; 0.3; 0.4)", "--for", "1h", "--reason", "Another device's")
    [mute] = orders(device).mutes
    assert mute.spot == (0.075, 0.125, 0.225, 0.375)
    assert "lifted" in alarms("unmute", 1, "--by", "bob")
    assert orders(device).mutes == []
    record = json.loads(alarms("mutes", "--json"))
    assert [row["state"] for row in record] == ["active", "expired", "lifted"]
    assert [record[-1][key] for key in ("by", "reason", "lifted_by")] == ["ann", "A poster", "bob"]
    for arguments, message in [
        (["gaet", "--for", "1h"], "No camera"),
        (["gate", "--for", "999999999 weeks"], "up to 30 days"),
        (["gate", "--for", "90"], "number and a unit"),
        (["gate", "--for", "1h", "--spot", "100,100,200,200"], "from 0 to 1"),
        (["--for", "1h"], "either a camera"),
        (["--for", "1h", "--alarm", "%"], "No alarm"),
    ]:
        with pytest.raises(UserError, match=message):
            alarms("mute", *arguments, "--reason", "Why")


@pytest.mark.parametrize("text", ["90m", "1.5H", " 1h 30min ", "1 hour30 minutes", "5400s"])
def test_length_of_time_is_read_as_people_write_it(text):
    assert parse_duration(text) == timedelta(minutes=90)


def test_frames_of_a_devices_own_cameras_join_the_harvests_selection_once(store, enrol):
    def post(route, split, camera="yard", **more):
        start = (datetime.now(UTC) - timedelta(days=20)).replace(minute=0)
        moment = next(hours_in(split, ("north", camera), start=start)).isoformat()
        jpeg = base64.b64encode(encode_jpeg(scene(seed=len(route))[0])).decode()
        return device.post(route, json={"camera": camera, "captured_at": moment, "jpeg": jpeg} | more).status_code

    device = enrol("gate-1")
    assign(store, "gate-1", ["yard"])
    (site := store.workspace.root / "site.yaml").write_text(site.read_text() + "\nharvest: {daily_budget: 9000}\n")
    case = {"model": "a" * 64, "hardness": 0.8, "reason": "Unsure.", "predictions": []}
    assert [post("/uploads/hard-cases", "train", camera, **case) for camera in ("yard", "yard", "gate")] == [
        204,
        204,
        403,
    ]
    with patch("pipeline.web.edge.offer_audit", side_effect=Outage("The bucket does not answer.")):
        assert post("/uploads/audit-frames", "test") == 503
    assert [post("/uploads/audit-frames", "test") for _ in range(2)] == [204, 204]
    with store.read() as session:
        assert session.execute(select(HardCase.camera, HardCase.hardness)).all() == [("yard", 0.8)]
        assert session.execute(select(Frame.origin, Frame.split)).all() == [("audit", "test")]
    assert orders(device).audit_chances == {"yard": 1}
