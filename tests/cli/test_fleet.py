import json

import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from tests.support.releases import hub, releases

__all__ = ["hub", "releases"]

SITE = """
fleets: [default, north]
plants: {east: {}}
cameras: [{name: door, plant: east, url: "rtsp://127.0.0.1:1/door"}]
"""


def fleet(*arguments):
    return CliRunner().invoke(app, ["fleet", *arguments], catch_exceptions=False).stdout


def test_enroll_assign_status_and_revoke(hub, releases, monkeypatch):
    monkeypatch.chdir(hub.store.workspace.root)
    (hub.store.workspace.root / "site.yaml").write_text(SITE)
    with pytest.raises(UserError, match="helmetloop up"):
        fleet("enroll", "gate-2", "--fleet", "north")
    with pytest.raises(UserError, match="cannot name"):
        fleet("enroll", "a/b", "--fleet", "north", "--hub-url", hub.url)
    assert Token.decode(fleet("enroll", "gate-2", "--fleet", "north", "--hub-url", hub.url)).hub == hub.url

    report = {"running": releases.starter.id, "poll_seconds": 600, "problems": ["Camera 4 stalled"]}
    hub.enrolled().post("/reports", json=report)
    assert "gate-1 watches door." in fleet("assign", "gate-1", "door")
    assert "gate-1: Camera 4 stalled" in fleet("status")
    fleet("revoke", "gate-2")
    rows = json.loads(fleet("status", "--json"))
    assert [(row["state"], row["cameras"]) for row in rows] == [("updated", ["door"]), ("revoked", [])]
    assert "watches no camera" in fleet("assign", "gate-1", "door", "--remove")
