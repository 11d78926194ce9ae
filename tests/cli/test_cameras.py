import json

from tests.support.bundles import scene
from tests.support.footage import write_still
from tests.support.rtsp import free_port


def test_an_engineer_imports_checks_and_mends_an_inventory(helmetloop, workspace, tmp_path):
    def cameras(*arguments, **options):
        result = helmetloop("cameras", *arguments, cwd=workspace.root, **options)
        assert "hunter2" not in result.stdout + result.stderr + (workspace.root / "site.yaml").read_text()
        return result

    write_still(workspace.root / "stills" / "a.jpg", scene()[0])
    address = f"127.0.0.1:{free_port()}/main"
    (tmp_path / "list.csv").write_text(f"Name;Plant;URL\ngate;north;rtsp://admin:hunter2@{address}\n")
    imported = cameras("import", tmp_path / "list.csv", "--timezone", "Asia/Shanghai", "--json")
    assert json.loads(imported.stdout)["added"] == ["gate"]
    cameras("add", "yard", "stills", "--plant", "north")
    assert "cameras edit" in cameras("add", "yard", "other", "--plant", "north", fails=True).stderr

    listed = json.loads(cameras("list", "--json").stdout)
    assert [(row["name"], row["url"]) for row in listed] == [("gate", f"rtsp://{address}"), ("yard", "stills")]
    assert [row["state"] for row in json.loads(cameras("check", "--json", fails=True).stdout)] == ["refused", "ok"]
    cameras("disable", "gate")
    assert "320x192" in cameras("check").stdout
    cameras("edit", "gate", "--url", "stills", "--enable")
    assert [row["state"] for row in json.loads(cameras("check", "--json").stdout)] == ["ok", "ok"]
    assert workspace.site.plants["north"].timezone == "Asia/Shanghai"
