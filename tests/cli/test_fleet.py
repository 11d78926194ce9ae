import json
from functools import partial

from pipeline.core.messages import Token
from tests.support.releases import hub, releases

__all__ = ["hub", "releases"]


def test_enroll_status_and_revoke(hub, releases, helmetloop):
    fleet = partial(helmetloop, "fleet", cwd=hub.store.workspace.root)
    assert "helmetloop up" in fleet("enroll", "gate-2", "--fleet", "north", fails=True).stderr
    assert "cannot name" in fleet("enroll", "a/b", "--fleet", "north", "--hub-url", hub.url, fails=True).stderr
    assert Token.decode(fleet("enroll", "gate-2", "--fleet", "north", "--hub-url", hub.url).stdout).hub == hub.url

    report = {"running": releases.starter.id, "poll_seconds": 600, "problems": ["Camera 4 stalled"]}
    hub.enrolled().post("/reports", json=report)
    assert "gate-1: Camera 4 stalled" in fleet("status").stdout
    fleet("revoke", "gate-2")
    assert [row["state"] for row in json.loads(fleet("status", "--json").stdout)] == ["updated", "revoked"]
