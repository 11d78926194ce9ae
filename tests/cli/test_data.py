import json

import pytest
from pycocotools.coco import COCO
from typer.testing import CliRunner

from pipeline.cli.data import app
from pipeline.core.errors import UserError
from pipeline.datasets.versions import load_samples
from tests.support.photos import ROW, write_files, yolo_folder


def test_import_version_diff_and_export(workspace, tmp_path, monkeypatch):
    def data(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    monkeypatch.chdir(workspace.root)
    first = yolo_folder(tmp_path / "first", {"a": 1, "b": 2}, ROW + "2 .5 .5 .5 .5", "[head, helmet, person]")
    result = json.loads(data("import", first, "--json").stdout)
    expected = {"images": 2, "boxes": {"helmet": 0, "head": 2}, "ignored": {"person": 2}, "problems": []}
    assert expected.items() <= result.items()
    assert "2 head" in data("versions", "--create").stdout
    assert "Added 1 labelled" in data("import", yolo_folder(tmp_path / "second", {"c": 3})).stdout
    old, new = json.loads(data("versions", "--create", "--json").stdout)
    assert "1 added, 0 removed, 0 relabelled" in data("diff", old["id"][:6], new["id"][:6]).stdout

    data("export", tmp_path / "out", "--format", "coco")
    exported = COCO(tmp_path / "out" / "annotations.json")
    assert [box["bbox"] for box in exported.anns.values()] == [[40, 30, 20, 40]] * 3
    assert all((tmp_path / "out" / image["file_name"]).is_file() for image in exported.imgs.values())
    with pytest.raises(UserError, match="not an empty folder"):
        data("export", first)

    data("restore", old["id"][:6], tmp_path / "old")
    assert load_samples(tmp_path / "old")[0] == old["id"]
    assert "add --yes" in data("forget", first / "images/a.jpg").stderr


def test_labels_without_images_fail_and_name_every_file(helmetloop, workspace, tmp_path):
    folder = write_files(tmp_path / "set", {"a.xml": "<annotation/>", "b.xml": "<annotation/>"})
    result = helmetloop("data", "import", folder, "--json", cwd=workspace.root, fails=True)
    assert [problem.split(":")[0] for problem in json.loads(result.stdout)["problems"]] == ["a.xml", "b.xml"]
    assert "its image 'a' is missing" in result.stderr
