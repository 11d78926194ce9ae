"""How long each command that needs no training takes, start-up included. All inputs are made up.

python -m benchmarks.commands --work DIR --size large prepare
python -m benchmarks.commands --work DIR --size large status     # `--help` and `status`, many times
python -m benchmarks.commands --work DIR --size large all        # each command once; it uses the inputs up

`company` is the console benchmark's workspace, whose frames are rows with no picture. Commands that read pictures run
in `lab`, on a set of small photos.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import typer

from benchmarks.catalog import name
from benchmarks.console_site import build, report_in
from pipeline.cli.main import app
from pipeline.core.detections import Detections
from pipeline.core.workspace import Workspace
from pipeline.datasets.history import list_versions
from pipeline.mining.tallies import TALLY_FILE
from pipeline.simulation.scenes import draw_scene
from pipeline.store.store import Store
from tests.support.coco import coco_results, coco_truth, sample
from tests.support.devices import webhook_receiver
from tests.support.footage import write_still
from tests.support.photos import yolo_folder

SIZES = {
    "small": {"cameras": 12, "frames": 1000, "models": 6, "photos": 100},
    "large": {"cameras": 1000, "frames": 1_000_000, "models": 72, "photos": 10_000},
}
ROUNDS, PATIENCE = 11, 300

COMPANY = """
--help
status
cameras list
cameras add new-1 ../stills --plant plant-1
cameras import ../cameras.csv
cameras edit new-1 --area hall
cameras check new-1
cameras accept gate-1
cameras disable new-1
release list
release show {newest}
release status
release log
release pause
release resume
release exclude edge-1 --reason off
release reject {rolling} --reason no
release shadow {newest}
release approve {newest}
release rollback
release rotate-keys
release replace-root-key ../root.pem
fleet status
fleet enroll new-1 --hub-url http://127.0.0.1:1
fleet assign new-1 gate-1
fleet revoke new-1
alarms list
alarms show {alarm}
alarms mute gate-1 --for 1h --reason tour
alarms mutes
alarms unmute 1
users add li --role viewer
users add wei --role viewer
users list
users role li engineer
users reset li
users remove li
notices webhook
notices list
drill gate-1 --recording ../stills
data versions
"""
LAB = """
init .
data import ../photos
data versions --create
data import ../more-photos
data versions --create
data diff {first} {last}
trace {last}
data export ../exported --format coco
data restore {first} ../old-version
backup ../backups
backup ../backups
restore ../backups ../restored
data forget ../photos/images/train/1.jpg
data forget ../photos/images/train/1.jpg --yes
detect ../photos/images/train/1.jpg
sweep --truth ../truth.json --predictions ../candidate.json
gate --truth ../truth.json --champion ../champion.json --candidate ../candidate.json
"""
SERVED = """
up
doctor
annotators add li
annotators list
annotators remove li
run harvest
run label
run rollout
run retention
down
"""


def prepare(work, size):
    if not (work / "company").exists():
        build(work / "company", size["cameras"], size["frames"], size["models"]).engine.dispose()
    count, random = size["photos"], np.random.default_rng(0)
    yolo_folder(work / "photos", {f"train/{seed}": seed for seed in range(count)})
    yolo_folder(work / "more-photos", {f"train/{seed}": seed for seed in range(count, count + count // 100)})
    for second in range(12):
        write_still(work / "stills" / f"202503011405{second:02}.jpg", draw_scene(0, random)[0])
    sheet = (f"sheet-{n},plant-1,rtsp://127.0.0.1:1/{n}\n" for n in range(size["cameras"] // 10))
    (work / "cameras.csv").write_text("name,plant,url\n" + "".join(sheet))
    corners = random.uniform(0, 150, (count, 6, 2))
    boxes, labels = np.concatenate([corners, corners + 30], axis=2), ["head", "helmet"] * 3
    truth = coco_truth([sample(Detections.of(frame, labels), number) for number, frame in enumerate(boxes)])
    (work / "truth.json").write_text(json.dumps(truth))
    for model, blur in {"champion": 6, "candidate": 4}.items():
        found = [Detections.of(frame + random.normal(0, blur, (6, 1)), labels, random.random(6)) for frame in boxes]
        (work / f"{model}.json").write_text(json.dumps(coco_results(found)))


def run(folder, line, typed=""):
    """Seconds by the clock and of CPU, and why it failed, if it did."""

    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command, started, spent = [sys.executable, "-m", "pipeline", *shlex.split(line)], time.perf_counter(), cpu()
    done = subprocess.run(command, cwd=folder, input=typed, capture_output=True, text=True, timeout=PATIENCE)
    return time.perf_counter() - started, cpu() - spent, done.stderr.strip()[-200:] if done.returncode else ""


def time_status(company):
    report_in(Store(Workspace(company)))
    (company / ".helmetloop" / TALLY_FILE).unlink(missing_ok=True)
    print(f"| `status`, with a full count of the labels | {run(company, 'status')[0]:.2f} |")
    for line in ("--help", "status", "status --json"):
        clock, cpu, errors = zip(*(run(company, line) for _ in range(ROUNDS)), strict=True)
        print(f"| `{line}` | {median(clock):.2f} | {median(cpu):.2f} | {errors[0]}")


def time_all(work, size, parts):
    if "company" in parts:
        report_in(Store(Workspace(work / "company")))
    (work / "lab").mkdir(exist_ok=True)
    facts = {"newest": size["models"], "rolling": size["models"] - 1, "alarm": name(0)[:32]}
    scripts = {"company": ("company", COMPANY), "lab": ("lab", LAB), "served": ("lab", SERVED)}
    print("| Command | Seconds | CPU seconds |\n|---|---|---|")
    with webhook_receiver() as (url, _):
        for folder, script in map(scripts.get, parts):
            for line in script.strip().splitlines():
                if "{last}" in line:
                    first, *_, last = list_versions(Store(Workspace(work / folder)))
                    facts |= {"first": first["id"], "last": last["id"]}
                clock, cpu, error = run(work / folder, line.format(**facts), typed=url)
                print(f"| `{line}` | {clock:.2f} | {cpu:.2f} | {error}", flush=True)
    timed = (COMPANY + LAB + SERVED).splitlines()
    left = [name for name in commands(typer.main.get_command(app)) if not any(line.startswith(name) for line in timed)]
    print(f"Not timed: {', '.join(left)}.")


def commands(group, path=""):
    for word, command in group.commands.items():
        yield from commands(command, f"{path}{word} ") if hasattr(command, "commands") else [path + word]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "status", "all"])
    parser.add_argument("--work", type=Path, required=True, help="a new folder, for up to 5 GB")
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--parts", nargs="+", default=["company", "lab", "served"])
    options = parser.parse_args()
    work, size = options.work.resolve(), SIZES[options.size]
    if options.step == "prepare":
        prepare(work, size)
    elif options.step == "status":
        time_status(work / "company")
    else:
        time_all(work, size, options.parts)


if __name__ == "__main__":
    main()
