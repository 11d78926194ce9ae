import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import httpx
import pytest

from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.release import devices
from pipeline.release.rollback import rollback
from pipeline.release.rollout import roll_out
from pipeline.store.tables.base import now
from tests.support.releases import wait_for


def enrol(hub, token, credential):
    return hub.client().post("/enrolments", json={"secret": Token.decode(token).secret, "credential": credential * 40})


def report(client, running, **more):
    return client.post("/reports", json={"running": running, "poll_seconds": 1} | more)


def states(hub):
    return {device["name"]: device["state"] for device in devices.device_states(hub.store)}


def test_server_starts_without_the_heavy_libraries(releases):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = releases.folder / "imports.log"
    command = [sys.executable, "-X", "importtime", "-m", "pipeline.web", "--port", str(port)]

    def healthy():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with log.open("w") as errors, subprocess.Popen(command, cwd=releases.store.workspace.root, stderr=errors) as server:
        try:
            wait_for(healthy)
        finally:
            server.terminate()
    imported = {line.split("|")[-1].strip() for line in log.read_text().splitlines()}
    assert "fastapi" in imported
    assert not imported & {"torch", "mlflow", "prefect", "dvc", "onnxruntime"}


def test_missing_wrong_or_revoked_credential_gets_nothing(hub, releases):
    revoked, unused = hub.enrolled(), Token.decode(hub.token("gate-2")).secret
    paths = ["/metadata/timestamp.json", "/metadata/1.root.json", f"/targets/{releases.starter.id}"]
    assert [revoked.get(path).status_code for path in paths] == [200] * 3
    devices.revoke(hub.store, "gate-1", "ann")
    for client in (hub.client(), hub.client("guess"), hub.client(unused), revoked):
        assert [client.get(path).status_code for path in paths] == [401] * 3
        assert report(client, None).status_code == 401


def test_token_has_one_winner_who_alone_can_repeat_it(hub):
    token = hub.token()
    with ThreadPoolExecutor(4) as pool:
        answers = dict(zip("abcd", pool.map(lambda key: enrol(hub, token, key).status_code, "abcd"), strict=True))
    assert sorted(answers.values()) == [200, 401, 401, 401]
    assert {key: enrol(hub, token, key).status_code for key in answers} == answers


def test_expired_replaced_or_revoked_token_is_refused(hub, monkeypatch):
    replaced, revoked = hub.token(), hub.token()
    devices.revoke(hub.store, "gate-1", "ann")
    monkeypatch.setattr(devices, "TOKEN_LIFETIME", timedelta(seconds=-1))
    assert [enrol(hub, token, "a").status_code for token in (replaced, revoked, hub.token("gate-2"))] == [401] * 3


def test_enrolled_name_is_reused_only_after_a_revocation(hub):
    old = hub.enrolled()
    with pytest.raises(UserError, match="fleet revoke gate-1"):
        hub.token()
    devices.revoke(hub.store, "gate-1", "ann")
    assert enrol(hub, hub.token(), "b").status_code == 200
    assert report(old, None).status_code == 401


def test_catalog_holds_no_token_or_credential(hub):
    token = hub.token()
    enrol(hub, token, "q").raise_for_status()
    stored = b"".join(path.read_bytes() for path in hub.store.workspace.state.glob("catalog.db*"))
    assert b"gate-1" in stored
    assert b"q" * 40 not in stored
    assert Token.decode(token).secret.encode() not in stored


def test_device_fetches_only_its_fleets_champion(hub, releases):
    client, northern, waiting = hub.enrolled(), releases.ship(["north"]), releases.candidate()
    weights = releases.starter.manifest.lineage.weights
    assert [client.get(f"/targets/{digest}").status_code for digest in (northern, waiting, weights)] == [404] * 3
    assert hub.enrolled("gate-2", "north").get(f"/targets/{northern}").status_code == 200


def test_device_reports_only_as_itself(hub, releases):
    first, _ = hub.enrolled(), hub.enrolled("gate-2")
    report(first, releases.starter.id, name="gate-2").raise_for_status()
    assert states(hub) == {"gate-1": "updated", "gate-2": "silent"}


def test_old_model_or_silence_never_counts_as_updated(hub, releases, monkeypatch):
    clients, model = [hub.enrolled(name) for name in ("new", "old", "pinned")], releases.ship()
    hub.token("unused")
    report(clients[0], model)
    report(clients[1], releases.starter.id)
    report(clients[2], releases.starter.id, pinned=True)
    assert states(hub) == {"new": "updated", "old": "lagging", "pinned": "pinned", "unused": "enrolling"}
    monkeypatch.setattr(devices, "now", lambda: now() + timedelta(seconds=31))
    fleet = roll_out(hub.store)["fleets"]["default"]
    assert (fleet["updated"], fleet["silent"]) == ([], ["new", "old", "pinned"])


def test_report_from_before_a_rollback_does_not_count(hub, releases):
    client = hub.enrolled()
    report(client, releases.starter.id)
    releases.ship()
    assert rollback(hub.store, "ann")["not_yet_reverted"] == ["gate-1"]
    report(client, releases.starter.id)
    assert states(hub) == {"gate-1": "updated"}


def test_bad_requests_are_refused_without_an_echo(hub):
    client, json = hub.enrolled(), {"Content-Type": "application/json"}
    assert client.post("/reports", content=b" " * 70_000).status_code == 413
    assert hub.enrolled("gate-2").post("/reports", content=iter([b"{}"])).status_code == 411
    for body in (b"{", b"[" * 60_000, b'{"running": null, "poll_seconds": NaN}', b'{"running": "hunter2"}'):
        answer = client.post("/reports", content=body, headers=json)
        assert answer.status_code in (400, 422)
        assert "hunter2" not in answer.text
    assert client.get(f"/metadata/{10**30}.root.json").status_code == 422


def test_reported_problem_cannot_drive_a_terminal(hub):
    report(hub.enrolled(), None, problems=["lens\x1b[2J\n脏"]).raise_for_status()
    assert devices.device_states(hub.store)[0]["problems"] == ["lens[2J脏"]


@pytest.mark.parametrize("url", ["http://hub.invalid", "hub.invalid:80", "https://", "https://a:b@hub.invalid"])
def test_token_never_names_an_unsafe_address(releases, url):
    with pytest.raises(UserError, match="https://HOST"):
        devices.create_enrolment(releases.store, "gate-1", "default", url)
