import json
import os
import subprocess
import sys

from PIL import Image

from pipeline.release.devices import device_states, revoke
from tests.support.bundles import scene
from tests.support.releases import hub, releases, wait_for

__all__ = ["hub", "releases"]


def test_agent_process_updates_without_the_hubs_libraries_and_rolls_back(hub, releases, helmetloop, tmp_path):
    photo, state, output, log = (tmp_path / name for name in ("photo.png", "device", "lines", "log"))
    Image.fromarray(scene(("head", 1, 1, 1.0))[0]).save(photo)
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "edge", "run", "--state", state]
    command += ["--source", photo, "--poll", "0.2"]
    environment = os.environ | {"HELMETLOOP_TOKEN": (token := hub.token())}

    def ran(model):
        return any(row["running"] == model and row["frames"] for row in device_states(hub.store))

    with (
        output.open("w") as out,
        log.open("w") as err,
        subprocess.Popen(command, env=environment, stdout=out, stderr=err) as agent,
    ):
        try:
            wait_for(lambda: ran(releases.starter.id))
            model = releases.ship()
            wait_for(lambda: ran(model))
            assert json.loads(helmetloop("edge", "rollback", "--state", state, "--json").stdout)["pinned"]
            wait_for(lambda: ran(releases.starter.id))
        finally:
            agent.terminate()
    assert agent.returncode == 0
    lines = [json.loads(line) for line in output.read_text().splitlines()]
    assert [line["model"] for line in lines] == [releases.starter.id, model, releases.starter.id]
    assert lines[1]["detections"][0]["label"] == "head"
    imported = {line.split("|")[-1].strip() for line in log.read_text().splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "prefect", "mlflow", "dvc", "sqlalchemy"}
    assert token not in log.read_text()
    assert "follows its hub" in helmetloop("edge", "resume", "--state", state).stdout


def test_mistakes_get_one_line(hub, helmetloop, tmp_path):
    def run(*more):
        return helmetloop("edge", "run", "--state", tmp_path / "device", *more, fails=True).stderr

    token = hub.token()
    revoke(hub.store, "gate-1", "ann")
    assert "not enrolled" in run("--source", tmp_path)
    assert "does not exist" in run("--source", tmp_path / "typo.mp4", "--token", token)
    assert "Get a new token" in run("--source", tmp_path, "--token", token)
    assert "no enrolled device" in helmetloop("edge", "rollback", "--state", tmp_path / "typo", fails=True).stderr
