import json

import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.core.errors import UserError
from pipeline.core.settings import base
from pipeline.core.workspace import SITE_MEMO, Workspace
from tests.support.devices import webhook_receiver
from tests.support.labeling import add_frame


def run(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False).stdout


def test_a_webhook_and_a_frame_survive_a_backup_and_a_restore(store, tmp_path, monkeypatch):
    monkeypatch.chdir(store.workspace.root)
    add_frame(store)
    assert "No webhook is set" in run("notices", "list")
    with webhook_receiver() as (url, accepted):
        assert "s3cret" not in run("notices", "webhook", typed=f"\ufeff{url}\r\n")
    assert accepted[0][1]["notices"][0]["kind"] == "test"
    assert "1 frames" in run("backup", tmp_path / "backups")
    assert "helmetloop up" in run("restore", tmp_path / "backups", tmp_path / "new")
    monkeypatch.chdir(tmp_path / "new")
    assert json.loads(run("status", "--json"))["frames"] == 1
    assert "no notices" in run("notices", "list")
    run("notices", "webhook", "--remove")
    assert "No webhook is set" in run("notices", "list")


def test_a_large_site_is_read_from_its_memo_until_it_changes(workspace):
    def read(plant):
        cameras = [{"name": number, "plant": plant, "url": "footage"} for number in range(300)]
        (workspace.root / "site.yaml").write_text(json.dumps({"plants": {"a": {}, "b": {}}, "cameras": cameras}))
        base._checked.cache_clear()
        return Workspace(workspace.root).site

    memo = workspace.state / SITE_MEMO
    first = read("a")
    written = memo.stat().st_ino
    assert read("a") == first and memo.stat().st_ino == written
    memo.write_text("{")
    assert read("a") == first
    assert read("b").cameras[0].plant == "b"
    with pytest.raises(UserError, match="add that under `plants`"):
        read("c")
