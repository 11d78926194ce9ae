import json
from datetime import timedelta
from secrets import token_hex

import httpx
import pytest
from sqlalchemy import select

from pipeline.app.notices import WEBHOOK_SECRET, list_notices, send_notices, set_webhook
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.release.rollback import rollback
from pipeline.services.addresses import endpoint
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState
from pipeline.store.tables.upkeep import Notice
from tests.support.devices import webhook_receiver
from tests.support.releases import releases, wait_for  # noqa: F401
from tests.support.servers import borrow_servers


class Chat:
    status = 204

    def after(self, store, minutes=0):
        """The messages of a round that many minutes later."""
        with store.write() as session:
            for notice in session.scalars(select(Notice)):
                notice.due_at -= timedelta(minutes=minutes)
        self.accepted.clear()
        send_notices(store)
        return [message for _, message in self.accepted]


@pytest.fixture
def chat(workspace):
    chat = Chat()
    with webhook_receiver(lambda _: chat.status) as (chat.url, chat.accepted):
        set_webhook(workspace, chat.url)
        yield chat


def test_an_approval_and_a_rollback_are_each_told_once(releases, chat):  # noqa: F811
    releases.ship()
    releases.candidate("fail")
    model = releases.candidate()
    [message] = chat.after(releases.store)
    assert f"{model[:12]} waits for a decision in fleet default" in message["text"]
    assert chat.after(releases.store, 60) == []
    rollback(releases.store, "ann", "<!channel> @all & so on")
    [message] = chat.after(releases.store)
    assert message["text"].endswith("&lt;!channel&gt; @\N{WORD JOINER}all &amp; so on")
    assert [notice["kind"] for notice in list_notices(releases.store)] == ["rollback"]
    assert chat.after(releases.store, 60) == []


def test_a_refused_notice_is_sent_again_later_and_no_error_shows_the_address(releases, chat):  # noqa: F811
    releases.candidate()
    chat.status = 500
    chat.after(releases.store)
    [notice] = list_notices(releases.store)
    assert (notice["sent_at"], notice["error"]) == (None, "127.0.0.1 answered 500.")
    chat.status = 204
    assert [len(chat.after(releases.store, minutes)) for minutes in (0, 1, 60)] == [0, 1, 0]


def test_dead_cameras_come_in_one_message_a_blip_in_none_and_a_relapse_again(workspace, chat):
    cameras = [{"name": f"c{number}", "plant": "north", "url": "footage"} for number in range(12)]
    (workspace.root / "site.yaml").write_text(json.dumps({"plants": {"north": {}}, "cameras": cameras}))
    store = Store(Workspace(workspace.root))

    def told_when(state, minutes):
        with store.write() as session:
            for camera in cameras:
                session.merge(CameraState(name=camera["name"], reader="r", state=state))
        return chat.after(store) + chat.after(store, minutes)

    assert told_when("unreachable", 10) == told_when("ok", 60) == []
    [message] = told_when("unreachable", 16)
    assert len(message["notices"]) == 12 and "And 2 more" in message["text"]
    assert told_when("stalled", 60) == told_when("ok", 0) == []
    assert len(told_when("frozen", 16)) == 1


def test_an_address_that_does_not_work_is_not_kept_or_shown(workspace, chat):
    chat.status = 404
    for url in (f"{chat.url}-2", "s3cret-path", ""):
        with pytest.raises(UserError, match="not kept") as refusal:
            set_webhook(workspace, url)
        assert "s3cret" not in str(refusal.value)
    assert workspace.secrets.get(WEBHOOK_SECRET) == chat.url


def test_a_failing_flow_is_told_once_even_across_an_outage_of_prefect(workspace, servers, chat):
    store, server = Store(borrow_servers(workspace, servers)), endpoint(servers, "prefect")
    name = workspace.secrets.ensure("deployment-name", token_hex)
    prefect = httpx.Client(base_url=f"{server.url}/api", auth=(server.username, server.password), trust_env=False)

    def create(path, **fields):
        def attempt():  # Prefect answers 503 while its database is busy
            return (answer := prefect.post(path, json=fields)).status_code != 503 and answer

        return wait_for(attempt).raise_for_status().json()["id"]

    deployment = create("/deployments/", name=name, flow_id=create("/flows/", name="harvest"))

    def told_after(kind, message=""):
        state = {"type": kind, "message": f"Flow run encountered an exception: {message}"}
        create(f"/deployments/{deployment}/create_flow_run", state=state)
        return [message["text"] for message in chat.after(store) + chat.after(store, 16)]

    [text] = told_after("FAILED", "UserError: The disk is full.")
    assert f"Flow harvest/{name} is failing. The disk is full." in text
    login = workspace.secrets.get("PREFECT_API_AUTH_STRING")
    workspace.secrets.update({"PREFECT_API_AUTH_STRING": "out:dated"})
    [text] = told_after("FAILED")
    assert "No flow can be checked" in text
    workspace.secrets.update({"PREFECT_API_AUTH_STRING": login})
    assert told_after("FAILED") == told_after("COMPLETED") == []
    [text] = told_after("CRASHED", "OSError: rtsp://user:hunter2@127.0.0.1")
    assert "ended as Crashed" in text and "hunter2" not in text
