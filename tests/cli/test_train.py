import json
import subprocess
import sys

from pipeline.inference.bundle import Bundle
from tests.support.samples import square_samples


def arguments(folder, steps):
    (folder / "photos").mkdir()
    square_samples(folder / "photos", count=12)
    (folder / "small.yaml").write_text("train: {batch: 4, crop: 128, degrade: 0, warm_rate: 1}")
    options = {"data": folder / "photos", "out": folder / "model", "params": folder / "small.yaml", "steps": steps}
    return ["train", "--json", "--weights=starter", *(f"--{name}={value}" for name, value in options.items())]


def test_train_learns_and_writes_a_bundle_that_detect_runs(helmetloop, tmp_path):
    command = arguments(tmp_path, steps=50)
    result = json.loads(helmetloop(*command).stdout)
    assert result["ap50"] > 0.9
    assert result["images_per_second"] > 0
    found = helmetloop("detect", tmp_path / "photos/val/images/2.png", "--model", tmp_path / "model", "--json")
    assert {row["label"] for row in json.loads(found.stdout)["detections"]} == {"head", "helmet"}
    assert "already holds a bundle" in helmetloop(*command, fails=True).stderr


def test_two_processes_train_one_model_under_torchrun(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "pipeline", *arguments(tmp_path, steps=4)]
    result = json.loads(subprocess.check_output(command, timeout=600))
    assert Bundle.open(tmp_path / "model").id == result["model"]
    assert round(result["images_per_second"] * result["seconds"]) == 2 * 4 * 4


def test_mistakes_get_one_line(helmetloop, tmp_path):
    command = arguments(tmp_path, steps=1)
    assert "choose from cross-d1" in helmetloop(*command, "--preset=yolo", fails=True).stderr
    assert "another backbone" in helmetloop(*command, "--preset=cross-d1-paper", fails=True).stderr
    assert "one of --minutes" in helmetloop(*command, "--minutes=1", fails=True).stderr
