import json

import pytest
from typer.testing import CliRunner

from pipeline.cli.cameras import app
from pipeline.core.errors import UserError
from pipeline.core.images import decode_image
from tests.support.bundles import scene
from tests.support.footage import write_still
from tests.support.rtsp import free_port


def test_an_engineer_imports_checks_and_mends_an_inventory(workspace, tmp_path, monkeypatch):
    def cameras(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        assert "hunter2" not in result.output + (workspace.root / "site.yaml").read_text()
        return result.stdout

    monkeypatch.chdir(workspace.root)
    write_still(workspace.root / "stills" / "a.jpg", scene()[0])
    address = f"127.0.0.1:{free_port()}/main"
    (tmp_path / "list.csv").write_text(f"Name;Plant;URL\ngate;north;rtsp://admin:hunter2@{address}\n")
    imported = cameras("import", tmp_path / "list.csv", "--timezone", "Asia/Shanghai", "--json")
    assert json.loads(imported)["added"] == ["gate"]
    cameras("add", "yard", "stills", "--plant", "north", "--mask", "0,0 50%,100%", "--zone", "0.5,0 1,0 1,1")
    with pytest.raises(UserError, match="cameras edit"):
        cameras("add", "yard", "other", "--plant", "north")

    listed = json.loads(cameras("list", "--json"))
    assert [(row["name"], row["url"]) for row in listed] == [("gate", f"rtsp://{address}"), ("yard", "stills")]
    assert listed[1]["masks"] == [[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]]
    assert [row["state"] for row in json.loads(cameras("check", "--json", exit_code=1))] == ["refused", "ok"]
    cameras("disable", "gate")
    assert "320x192" in cameras("check", "--sheet", "sheet.png")
    sheet = decode_image((workspace.root / "sheet.png").read_bytes())
    assert not sheet[:216, 20:180].any() and sheet[100:200, 200:230].all(), "the mask hides the left half"
    cameras("edit", "gate", "--url", "stills", "--enable")
    cameras("accept", "gate")
    assert [row["state"] for row in json.loads(cameras("check", "--json", "--no-heads"))] == ["ok", "ok"]
    assert workspace.site.plants["north"].timezone == "Asia/Shanghai"
