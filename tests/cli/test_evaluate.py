import json

import pytest

from pipeline.core.detections import HEAD, Detections
from tests.support.coco import coco_results, coco_truth, sample

TRUTH = Detections.of([[0, 0, 40, 40]], [HEAD])
TWICE = Detections.of([[0, 0, 40, 40], [0, 0, 40, 22]], [HEAD, HEAD], [0.8, 0.7])


@pytest.fixture
def folder(tmp_path):
    files = {
        "truth": coco_truth([sample(TRUTH, number, plant="[north]") for number in range(100)]),
        "raw": coco_results([TWICE] * 100),
        "old": coco_results([TRUTH] * 70),
        "new": coco_results([TRUTH] * 95),
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


def test_sweep(helmetloop, folder):
    command = "sweep", "--truth", "truth.json", "--predictions", "raw.json"
    result = json.loads(helmetloop(*command, "--json", cwd=folder).stdout)
    cells = {(cell["confidence"], cell["iou"]): cell for cell in result["grid"]}
    assert len(cells) == 99 * 41
    assert (cells[0.8, 0.5]["ap50"], cells[0.81, 0.5]["ap50"]) == (1, 0)
    assert (cells[0.3, 0.55]["false_alarms_per_frame"], cells[0.3, 0.54]["false_alarms_per_frame"]) == (1, 0)
    assert (result["chosen"]["head_recall"], result["chosen"]["provisional"]) == (1, False)
    assert result["seconds"] > 0

    shown = helmetloop(*command, "--rule", "paper", "--nms", "diou", "--plots", "plots", cwd=folder).stdout
    assert "0.30" in shown
    assert (folder / "plots/heat_map.png").is_file()


def test_gate(helmetloop, folder):
    command = "gate", "--truth", "truth.json", "--champion"
    result = json.loads(helmetloop(*command, "old.json", "--candidate", "new.json", "--json", cwd=folder).stdout)
    assert result["verdict"] == "pass"
    assert "70.0% to 95.0%" in result["reasons"][0]

    shown = helmetloop(*command, "new.json", "--candidate", "old.json", "--report", "gate.html", cwd=folder).stdout
    assert shown.startswith("Verdict: fail")
    assert "[north]" in shown
    assert "<h1>Fail</h1>" in (folder / "gate.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--truth", "absent.json"], "absent.json: No such file"),
        (["--truth", "raw.json"], "is not COCO truth"),
        (["--truth", "truth.json", "--budget", "0"], "--budget"),
    ],
)
def test_a_mistake_gets_one_line(helmetloop, folder, arguments, words):
    (line,) = helmetloop("sweep", "--predictions", "raw.json", *arguments, cwd=folder, fails=True).stderr.splitlines()
    assert words in line
