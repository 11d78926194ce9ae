from typer.testing import CliRunner

from pipeline.cli import connect
from pipeline.cli.main import app
from pipeline.core.workspace import Workspace


def test_a_retrain_ends_with_each_fleets_verdict_and_the_next_step(monkeypatch):
    summary = {
        "dataset": "d" * 64,
        "frames": {"train": 5, "val": 2, "test": 1},
        "model": "a" * 64,
        "mlflow_version": 3,
        "int8": {"openvino": {"kept": True}},
        "fleets": {
            "default": {"model": "a" * 64, "verdict": "inconclusive", "reasons": ["Too few heads."]},
            "small": {"model": "b" * 64, "verdict": "pass", "reasons": []},
        },
    }
    monkeypatch.setattr(Workspace, "find", lambda: None)
    monkeypatch.setattr(connect, "connect_terminal", lambda _: None)
    monkeypatch.setattr(connect, "run_flow", lambda _: summary)
    said = CliRunner().invoke(app, ["run", "retrain"]).stdout
    assert "version 3 in MLflow" in said and "INT8 openvino" in said
    assert f"Fleet default: inconclusive\n  - Too few heads.\nNext: helmetloop release show {'a' * 12}\n" in said
    assert f"Fleet small: pass\nNext: helmetloop release show {'b' * 12}\n" in said
