import getpass
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.core.errors import UserError
from tests.support.releases import hub, releases

__all__ = ["hub", "releases"]


@pytest.fixture
def release(releases, monkeypatch):
    monkeypatch.chdir(releases.store.workspace.root)
    return lambda *arguments: CliRunner().invoke(app, ["release", *arguments], catch_exceptions=False).stdout


def test_review_approve_and_roll_back_with_no_server(releases, release, helmetloop):
    model, other = releases.candidate(), releases.candidate("inconclusive")
    assert "pending" in release("list")
    shown = release("show", model[:8])
    assert "0.400" in shown and "0.800" in shown
    assert Path(shown.split("Report: ")[1].strip()).read_text() == "<h1>pass</h1>"

    with pytest.raises(UserError, match="--fleet: default, north"):
        release("approve", model)
    release("reject", other, "--fleet", "default", "--by", "bo")
    release("approve", model, "--fleet", "default", "--reason", "[bold]night[/]")
    done = helmetloop("release", "rollback", "--json", cwd=releases.store.workspace.root)
    assert json.loads(done.stdout)["restored"] == {"default": releases.starter.id}
    assert "version 2" in release("rotate-keys")
    assert "version 3" in release("replace-root-key", str(releases.folder / "new.pem"))
    log = release("log")
    assert all(text in log for text in ("[bold]night[/]", getpass.getuser(), "bo", "rollback", "rotate-keys"))


def test_steer_a_rollout(hub, releases, release):
    model, fleet = releases.candidate(), ("--fleet", "default")
    for name in ("gate-1", "gate-2"):
        hub.enrolled(name)
    assert "Trial of" in release("shadow", model, *fleet)
    assert "Silent: gate-1, gate-2." in release("approve", model, *fleet)
    assert "bo paused it" in release("pause", *fleet, "--by", "bo")
    assert "bo paused it" not in release("resume", *fleet)
    assert json.loads(release("exclude", "gate-2", "--reason", "outage", "--json"))["devices"] == ["gate-1"]
    assert "paused (shadow on 1 of its devices)" in release("status")
