"""What the console's pages say, and what their forms do."""

import io
import json
import re
from datetime import timedelta
from urllib.parse import urlencode

import av
import numpy as np
import pytest
from markupsafe import escape
from sqlalchemy import select

from benchmarks.console import pages
from benchmarks.console_site import build
from pipeline.app.alarm_marks import false_alarm_rates
from pipeline.app.alarm_pictures import save_media
from pipeline.app.alarms import erase_alarm_media, find_alarm, record_medium
from pipeline.app.assignments import assign
from pipeline.app.trends import champion_verdicts, labelling_pace
from pipeline.app.users import add_user, open_session
from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.images import decode_image
from pipeline.core.workspace import Workspace
from pipeline.labeling.annotators import annotator_figures
from pipeline.release.audit import audit_log
from pipeline.release.devices import revoke
from pipeline.release.rollback import rollback
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState
from pipeline.store.tables.erasures import Erasure
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, LabelProject, LabelTask, Opinion, Review
from pipeline.store.tables.release import Judgement
from pipeline.web.console import answers
from pipeline.web.console.access import cookie_name
from tests.support.console import MARKUP
from tests.support.footage import write_video
from tests.support.postgres import PASSWORD, postgres_server
from tests.support.releases import Hub

LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


def add(store, *rows):
    with store.write() as session:
        for row in rows:
            session.merge(row)
            session.flush()


def frames(store):
    with store.read() as session:
        return session.scalars(select(Frame)).all()


def test_users_text_stays_text_on_every_page(console, releases):
    manager, model = console.log_in(), releases.candidate()
    console.device()(None, problems=[MARKUP])
    console.alarm(camera=MARKUP)
    add(console.store, CameraState(name=MARKUP, reader="", state="refused", cause=f"`{MARKUP}`"))
    manager.submit(f"/models/{model}/default/reject", reason=MARKUP)
    named = urlencode({"name": MARKUP, "search": MARKUP, "next": MARKUP})
    paths = ["/", "/cameras", "/camera", "/alarms", "/log", "/login", "/fleets/default", f"/models/{model}/default"]
    for answer in [manager.get(f"{path}?{named}") for path in paths]:
        assert (answer.status_code, MARKUP[:10] in answer.text, escape(MARKUP) in answer.text) == (200, False, True)
        assert "unsafe" not in answer.headers["content-security-policy"]
    for path in (f"/camera?name=x{named}", "/fleets/<img src=x>", "/models/1/%00", "/reports/1", "/log?page=0"):
        answer = manager.get(path)
        assert (answer.is_client_error, MARKUP[:10] in answer.text, "did not work" in answer.text) == (
            True,
            False,
            True,
        )
    with console.store.read() as session:
        report = manager.get(f"/reports/{session.scalar(select(Judgement.id))}")
    assert (report.text, report.headers["content-security-policy"][:8]) == ("<h1>pass</h1>", "sandbox;")


@pytest.fixture
def catalog(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with postgres_server() as server:
        yield server.new_database()


def test_every_page_works_on_postgresql(tmp_path, catalog):
    hub = Hub(store := build(tmp_path / "site", cameras=8, frames=200, models=3, catalog=catalog))
    hub.start()
    add_user(store, "rita", "release-manager")
    client = hub.client()
    client.cookies[cookie_name(store)] = open_session(store, "rita")
    texts = {title: client.get(path).raise_for_status().text for title, path in pages(store).items()}
    close_up = re.search(r"/alarms/\w+/close-up", texts["Alarms"])[0]
    for path in (
        "/alarms?shown=false&camera=gate-1",
        "/alarms?shown=unmarked",
        "/camera/thumbnail?name=gate-1",
        close_up,
    ):
        client.get(path).raise_for_status()
    hub.stop()
    store.engine.dispose()
    for answer in ("No: 1 camera down", "1 candidate", "16 frames wait", "Yes: recall +", "is rolling out to"):
        assert answer in texts["Overview"]
    assert "annotator-1" in texts["Labelling"]


def test_a_camera_that_nobody_has_read_lately_is_not_called_healthy(console):
    viewer, read = console.log_in("viewer"), {"reader": "", "state": "ok", "checked_at": now()}
    assert "2 cameras to check" in viewer.get("/").text
    add(console.store, CameraState(name="gate", **read), CameraState(name=MARKUP, **read))
    assert "Yes: 2 cameras" in viewer.get("/").text
    add(console.store, CameraState(name="gate", **read | {"checked_at": now() - timedelta(hours=2)}))
    assert "1 camera to check" in viewer.get("/").text
    assert viewer.get("/cameras?state=overdue").text.count("<article") == 1
    console.device()
    assert "No: 1 device down" in viewer.get("/").text


def test_a_page_that_is_out_of_date_cannot_override_or_bar_a_good_model(console, releases):
    manager, good, bad = console.log_in(), releases.ship(), releases.ship()
    (console.store.workspace.root / "site.yaml").write_text("cameras: [half an edit")
    assert "not valid YAML" in manager.get("/fleets/default").text
    assert [manager.submit(f"/models/{bad}/default/rollback").status_code for _ in range(2)] == [303, 409]
    assert console.store.champion("default") == good
    assert "rita rolled back" in manager.get("/").text

    doubtful = f"/models/{releases.candidate('inconclusive')}/default"
    assert "Approve anyway" in manager.get(doubtful).text
    assert manager.submit(f"{doubtful}/approve").status_code == 409
    assert manager.submit(f"{doubtful}/approve", override=True, reason=" ").status_code == 409
    assert manager.submit(f"{doubtful}/approve", override=True, reason="Why\x1b not", by="ann").is_redirect
    assert [audit_log(console.store)[-1][key] for key in ("by", "override", "reason")] == ["rita", True, "Why not"]
    assert "Unknown: shipped without proof" in manager.get("/").text


def test_the_trend_follows_the_champions_and_forgets_a_rollback(releases):
    first = releases.ship(recalls=(0.4, 0.6))
    releases.ship(recalls=(0.6, 0.9))
    rollback(releases.store, "ann")
    releases.candidate()
    last = releases.ship(recalls=(0.62, 0.61))
    lines = champion_verdicts(releases.store)
    assert {fleet: [one.candidate for one in line] for fleet, line in lines.items()} == {
        "default": [first, last],
        "north": [],
    }
    assert answers.improvement(lines["default"]).text == "It passed the gate: recall \N{MINUS SIGN}1.0 points"


def test_the_pace_leaves_out_imports_and_agreement_leaves_out_old_work(store):
    for number, (origin, author) in enumerate(
        [("hard", "li"), ("audit", None), ("import", "import:a"), ("hard", None)]
    ):
        add(store, Frame(id=str(number), width=1, height=1, origin=origin, group="", split="train"))
        if author:
            add(store, Annotation(frame_id=str(number), boxes=[], covers=[], author=author))
    pace = labelling_pace(store)
    assert [pace[key] for key in ("arriving", "labelling", "backlog", "days_to_clear")] == [3, 1, 2, 2]
    add(store, LabelProject(name=PROJECT, title="", classes=[]), LabelTask(project=PROJECT, id=1, frame_id="1"))
    assert [labelling_pace(store)[key] for key in ("waiting", "unsent")] == [1, 1]

    box = {"label": "head", "box": [0, 0, 1, 1]}
    for frame, annotator, days, boxes in (
        ("0", "li", 0, [box]),
        ("0", "wu", 0, [box]),
        ("1", "li", 9, [box]),
        ("1", "wu", 9, []),
        ("3", "li", 0, []),
    ):
        opinion = {"frame_id": frame, "annotation": ord(annotator[0]), "annotator": annotator, "rushed": not boxes}
        add(store, Opinion(**opinion, boxes=boxes, submitted_at=now() - timedelta(days=days)))
    ever, lately = (annotator_figures(store, since)[0] for since in (None, now() - timedelta(days=7)))
    assert [ever[key] for key in ("frames", "doubled", "agreement", "rushed")] == [3, 2, 0.667, 1]
    assert [lately[key] for key in ("frames", "doubled", "agreement", "rushed")] == [2, 1, 1, 1]

    add(store, Review(frame_id="0", cause="rushed", boxes=[], state="sent", reviewer="ann"))
    assert [annotator_figures(store)[0][key] for key in ("reviewed", "overruled")] == [1, 1]


@pytest.mark.parametrize(
    ("backlog", "arriving", "labelling", "text"),
    [
        (0, 0, 0, "Nothing waits"),
        (50, 10, 0, "No: nobody labelled this week"),
        (50, 101, 100, "Yes: under a day of work"),
        (500, 150, 100, "No: frames come faster than labels"),
        (900, 50, 100, "No: 9 days of work"),
    ],
)
def test_whether_labelling_keeps_up(backlog, arriving, labelling, text):
    pace = {"backlog": backlog, "arriving": arriving, "labelling": labelling}
    assert answers.labelling(pace | {"days_to_clear": backlog / labelling if labelling else None}).text == text


def test_a_marked_alarm_is_labelled_once_masked_and_never_from_a_test_hour_or_after_an_erasure(console):
    engineer, store = console.log_in("engineer"), console.store
    train, test, erased = console.alarm(), console.alarm("test", seed=1), console.alarm(camera=MARKUP, seed=2)
    edit_camera(store.workspace, Entry("gate", masks=[LEFT_HALF]))
    add(store, Erasure(camera=MARKUP, until=now()), Assignment(camera="gate", device="edge"))
    for alarm, genuine in ((train, True), (train, False), (test, False), (erased, True)):
        assert engineer.submit(f"/alarms/{alarm}/mark", genuine=genuine).is_redirect
    edit_camera(store.workspace, Entry("gate", masks=[[[0.9, 0.9], [1, 0.9], [1, 1]]]))
    engineer.submit(f"/alarms/{train}/mark", genuine=False)
    assert engineer.get("/alarms").text.count("kept for testing") == 1
    (frame,) = frames(store)
    assert (frame.camera, frame.split, frame.hardness) == ("gate", "train", 1)
    assert labelling_pace(store)["backlog"] == 1
    for jpeg in (store.frames.get(frame.id), engineer.get(f"/alarms/{train}/snapshot").content):
        assert decode_image(jpeg)[200, [100, 500], 0].tolist() == [0, 100]
    assert decode_image(engineer.get(f"/alarms/{train}/close-up").content).shape == (300, 480, 3)
    assert [engineer.get(f"/alarms?shown={one}").text.count("<article") for one in ("false", "unmarked")] == [2, 0]

    console.alarm(seed=3, moment=now() - timedelta(days=8))
    for seed in (4, 5, 6):
        console.alarm(seed=seed)
    rates = false_alarm_rates(store)
    assert [rates[key] for key in ("alarms", "true", "false", "watched", "days")] == [6, 1, 2, 2, 7]
    assert (rates["at_least"], rates["estimate"]) == pytest.approx((2 / 14, 4 / 14))
    assert [false_alarm_rates(store, "gate")[key] for key in ("alarms", "watched", "at_least")] == [5, 1, 2 / 7]


def test_a_clip_is_shown_and_saved_with_masks_that_were_drawn_after_it(console, tmp_path):
    def halves(content):
        with av.open(io.BytesIO(content)) as video:
            pictures = [(one.time, one.to_ndarray(format="gray")) for one in video.decode()]
        return [(time, pixels[30, 10] > 20, pixels[30, -10] > 20) for time, pixels in pictures]

    viewer, store, alarm, broken = console.log_in("viewer"), console.store, console.alarm(), console.alarm(seed=1)
    on_its_side = write_video(tmp_path / "clip.mp4", [np.full((96, 160, 3), 200, np.uint8)] * 3, rotation=90)
    record_medium(store, "edge", alarm, "clip", sent := on_its_side.read_bytes())
    record_medium(store, "edge", broken, "clip", sent[:100])
    clip = f"/alarms/{alarm}/clip"
    assert viewer.get(clip).content == sent

    edit_camera(store.workspace, Entry("gate", masks=[LEFT_HALF]))
    shown = viewer.get(clip).content
    assert halves(shown) == [(time, False, True) for time in (0, 0.2, 0.4)]
    for asked, status, part in (("2-5", 206, shown[2:6]), ("9-", 206, shown[9:]), ("999999-", 200, shown)):
        answer = viewer.get(clip, headers={"Range": f"bytes={asked}"})
        assert (answer.status_code, answer.content) == (status, part)
    still, video = save_media(Store(Workspace(store.workspace.root)), find_alarm(store, alarm), tmp_path / "out")
    assert (decode_image(still.read_bytes())[200, 100, 0], video.read_bytes()) == (0, shown)
    assert "cannot be masked" in viewer.get(f"/alarms/{broken}/clip").text
    erase_alarm_media(store)
    assert viewer.get(clip).status_code == 404


def test_a_camera_that_no_device_watches_is_pointed_out(console):
    viewer = console.log_in("viewer")
    console.device()(None)
    assign(Store(Workspace(console.store.workspace.root)), "edge", ["gate"])
    assert "1 camera raises no alarm" in viewer.get("/").text
    assert viewer.get("/cameras?state=unwatched").text.count("<article") == 1
    revoke(console.store, "edge", "ann")
    assert "2 cameras raise no alarm" in viewer.get("/").text
    assert "No device" in viewer.get("/camera?name=gate").text


def test_a_server_on_the_hubs_loopback_is_no_link_for_a_browser_elsewhere(console):
    viewer, workspace = console.log_in("viewer"), console.store.workspace
    with (workspace.root / "site.yaml").open("a") as site:
        site.write("\nservices: {mlflow: 'http://127.0.0.1:1', prefect: 'https://prefect.example'}\n")
    for headers in ({}, {"Host": "hub.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        page = viewer.get("/", headers=headers | {"Cookie": "=".join(*viewer.cookies.items())}).text
        assert ('href="http://127.0.0.1:1"' in page, "MLflow opens only" in page) == (not headers, bool(headers))
        assert 'href="https://prefect.example"' in page


def test_a_bad_shape_or_an_old_page_changes_no_mask(console):
    def save(masks, seen=()):
        shapes, seen = (json.dumps({"zone": None, "masks": one}) for one in (masks, seen))
        return engineer.submit("/camera/shapes?name=gate", shapes=shapes, seen=seen)

    engineer = console.log_in("engineer")
    assert save([LEFT_HALF]).status_code == 204
    assert "changed this camera" in save([]).text
    assert "crosses itself" in save([[[0, 0], [1, 0], [0, 1], [1, 1]]], [LEFT_HALF]).text
    assert save([[0, 1]], [LEFT_HALF]).status_code == 422
    assert console.camera().masks == [list(map(tuple, LEFT_HALF))]
    assert [(row["by"], row["reason"]) for row in audit_log(console.store)] == [("eng", "Camera gate: masks added.")]
