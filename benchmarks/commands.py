"""How long each command and flow takes, start-up included. All inputs are made up.

python -m benchmarks.commands --work DIR --size large prepare
python -m benchmarks.commands --work DIR --size large status     # `--help` and `status`, many times
python -m benchmarks.commands --work DIR --size large all        # each command once; it uses the inputs up

`company` is the console benchmark's workspace, whose frames are rows with no picture. Commands that read pictures run
in `lab`, on a set of small photos, and train for 20 steps.
"""

import argparse
import json
import math
import resource
import shlex
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import typer
import yaml
from sqlalchemy import select

from benchmarks.catalog import name
from benchmarks.command_scripts import SCRIPTS
from benchmarks.console_site import PLANTS, build, report_in
from pipeline.cli.main import app
from pipeline.core.detections import Detections
from pipeline.core.settings.presets import overlay
from pipeline.core.workspace import Workspace
from pipeline.datasets.history import list_versions
from pipeline.datasets.manifest import split_manifest
from pipeline.datasets.versions import labelled_records
from pipeline.mining.tallies import TALLY_FILE
from pipeline.simulation.scenes import draw_scene
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from tests.support.coco import coco_results, coco_truth, sample
from tests.support.devices import webhook_receiver
from tests.support.footage import write_still
from tests.support.photos import yolo_folder

SIZES = {
    "small": {"cameras": 12, "frames": 1000, "models": 6, "photos": 100},
    "large": {"cameras": 1000, "frames": 1_000_000, "models": 72, "photos": 32_000},
}
ROUNDS, PATIENCE, STILLS = 11, 900, 3
BRIEF = {"train": {"steps": 20}, "tournament": {"presets": ["cross-d1", "edge-nano"], "minutes": None}}


def prepare(work, size):
    company = build(work / "company", size["cameras"], size["frames"], size["models"])
    add_manifests(company)
    company.engine.dispose()
    count, random = size["photos"], np.random.default_rng(0)
    splits = ("val", *["train"] * 8, "test")
    yolo_folder(work / "photos", {f"{splits[seed % 10]}/{seed}": seed for seed in range(count)})
    for camera, hour in product(range(size["cameras"]), range(STILLS)):
        write_still(work / "footage" / str(camera) / f"20250301{hour:02}0000.jpg", draw_scene(camera, random)[0])
    (work / "company" / "footage").symlink_to(work / "footage")
    sheet = (f"camera-{n},plant-{n % PLANTS},../footage/{n}\n" for n in range(size["cameras"]))
    (work / "footage.csv").write_text("name,plant,url\n" + "".join(sheet))
    yolo_folder(work / "more-photos", {f"train/{seed}": seed for seed in range(count, count + count // 100)})
    for second in range(12):
        write_still(work / "stills" / f"202503011405{second:02}.jpg", draw_scene(0, random)[0])
    sheet = (f"sheet-{n},plant-1,../footage/{n}\n" for n in range(size["cameras"] // 10))
    (work / "cameras.csv").write_text("name,plant,url\n" + "".join(sheet))
    corners = random.uniform(0, 150, (count, 6, 2))
    boxes, labels = np.concatenate([corners, corners + 30], axis=2), ["head", "helmet"] * 3
    truth = coco_truth([sample(Detections.of(frame, labels), number) for number, frame in enumerate(boxes)])
    (work / "truth.json").write_text(json.dumps(truth))
    for model, blur in {"champion": 6, "candidate": 4}.items():
        found = [Detections.of(frame + random.normal(0, blur, (6, 1)), labels, random.random(6)) for frame in boxes]
        (work / f"{model}.json").write_text(json.dumps(coco_results(found)))


def add_manifests(store):
    """Each version holds the labels of the one before, and more."""
    parts = [store.artifacts.put(part) for part in split_manifest(labelled_records(store, with_twins=False))[1]]
    with store.write() as session:
        versions = session.scalars(select(DatasetVersion).order_by(DatasetVersion.created_at)).all()
        for number, version in enumerate(versions, 1):
            version.parts = parts[: math.ceil(len(parts) * number / len(versions))]


def run(folder, line, typed=""):
    """Seconds by the clock and of CPU, and the finished process."""

    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command, started, spent = [sys.executable, "-m", "pipeline", *shlex.split(line)], time.perf_counter(), cpu()
    done = subprocess.run(command, cwd=folder, input=typed, capture_output=True, text=True, timeout=PATIENCE)
    return time.perf_counter() - started, cpu() - spent, done


def failure(done):
    return " ".join((done.stderr or done.stdout).split())[-200:] if done.returncode else ""


def time_status(company):
    report_in(Store(Workspace(company)))
    (company / ".helmetloop" / TALLY_FILE).unlink(missing_ok=True)
    print(f"| `status`, with a full count of the labels | {run(company, 'status')[0]:.2f} |")
    for line in ("--help", "status", "status --json"):
        clock, cpu, done = zip(*(run(company, line) for _ in range(ROUNDS)), strict=True)
        print(f"| `{line}` | {median(clock):.2f} | {median(cpu):.2f} | {failure(done[0])}")


def time_all(work, size, parts):
    if "company" in parts:
        report_in(Store(Workspace(work / "company")))
    (work / "lab").mkdir(exist_ok=True)
    facts = {"newest": size["models"], "rolling": size["models"] - 1}
    facts |= {"alarm": name("alarm 0")[:32], "frame": name(size["frames"] - 1)}
    print("| Command | Seconds | CPU seconds |\n|---|---|---|")
    with webhook_receiver() as (url, _):
        for folder, script in map(SCRIPTS.get, parts):
            for line in script.strip().splitlines():
                if "{last}" in line:
                    versions = [version["id"] for version in list_versions(Store(Workspace(work / folder)))]
                    facts |= {"first": versions[0], "previous": versions[-2], "last": versions[-1]}
                clock, cpu, done = run(work / folder, line.format(**facts), typed=url)
                print(f"| `{line}` | {clock:.2f} | {cpu:.2f} | {failure(done)}", flush=True)
                if line.startswith("init"):
                    params = work / folder / "params.yaml"
                    params.write_text(yaml.safe_dump(overlay(yaml.safe_load(params.read_text()), BRIEF)))
    timed = [line for _, script in SCRIPTS.values() for line in script.splitlines()]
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
    parser.add_argument("--parts", nargs="+", choices=SCRIPTS, default=list(SCRIPTS))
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
