import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.core.detections import HELMET
from pipeline.core.errors import UserError
from pipeline.inference.matcher import Matcher
from pipeline.training import matcher as training
from tests.support.bundles import colour_bundle
from tests.support.footage import write_still, write_video
from tests.support.matchers import BLUE, WHITE, YELLOW, dressed

CREW = dressed((HELMET, 0.9, BLUE), (HELMET, 0.9, YELLOW), (HELMET, 0.9, WHITE))


@pytest.fixture
def train(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(workspace.root)
    model = colour_bundle(tmp_path / "model").folder

    def run(*recordings):
        arguments = ["matcher", "train", *map(str, recordings), "--model", str(model), "--json"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def test_recordings_become_the_workspace_s_matcher(train, workspace, tmp_path, monkeypatch):
    for name, value in {"MIN_PAIRS": 3, "RUN": 1, "STEPS": 20}.items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr("pipeline.app.matcher.MAX_TRACKS", 12)
    (folder := tmp_path / "recordings").mkdir()
    (folder / "a-damaged.mp4").write_bytes(b"no video")
    write_video(folder / "b.mp4", [CREW] * 50, fps=10)
    write_video(folder / "c.mp4", [CREW] * 100)

    result = train(folder, folder / "c.mp4")
    summary = json.loads(result.stdout)
    assert "Skipped" in result.stderr and "a-damaged.mp4" in result.stderr
    assert (summary["recordings"], summary["tracks"], summary["found_again"]) == (3, 12, 1)
    matcher = Matcher((workspace.root / "matcher" / "matcher.onnx").read_bytes())
    assert matcher.limits.model_dump() == summary["limits"]


def test_footage_that_teaches_nothing_leaves_the_old_matcher(train, workspace, tmp_path):
    (old := workspace.root / "matcher" / "matcher.onnx").parent.mkdir()
    old.write_bytes(b"old")
    write_video(tmp_path / "empty.mp4", [np.zeros_like(CREW)] * 3)
    write_still(tmp_path / "photo.jpg", CREW)
    for name, cause in {"empty.mp4": "Too few workers", "photo.jpg": "holds no video", "gone": "no such file"}.items():
        with pytest.raises(UserError, match=cause):
            train(tmp_path / name)
    assert old.read_bytes() == b"old"
