"""The whole loop on a simulated plant. Only the cameras, the annotator and the approver are simulated."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.app.demo_picture import draw_before_and_after
from pipeline.app.workspaces import create_workspace
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.settings.evaluation import SweepSettings
from pipeline.core.settings.params import Params
from pipeline.core.workspace import Workspace
from pipeline.datasets.formats.read import read_samples
from pipeline.labeling.status import queue_state
from pipeline.release.decisions import approve
from pipeline.release.devices import create_enrolment, device_states
from pipeline.release.rollout import fleet_progress
from pipeline.services.addresses import endpoint
from pipeline.services.lifecycle import cause_of_death
from pipeline.services.processes import plain_environment, running_pid, start_process
from pipeline.simulation.annotator import annotate
from pipeline.simulation.plant import CAMERAS, PLANT, Footage, drawn_footage, record, replayed_footage
from pipeline.store.store import Store

FLEET = "default"
DEVICES = ("edge-1", "edge-2", "edge-3")
DEVICE_FRAMES = 6
DEVICE_SECONDS = 180
FOOTAGE_FOLDER = "simulated-cameras"

RunFlow = Callable[[str], dict[str, Any]]
Say = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    """The size of a demo. The gate keeps its default settings in all of them."""

    footage: Footage
    daily_budget: int
    steps: int
    sweep_certainty: float = SweepSettings().certainty


def plan_demo(data: Path | None, steps: int | None = None) -> Plan:
    """Drawn scenes, or the photos in `data` as night footage."""
    if data is None:
        return Plan(drawn_footage({"train": 360, "val": 130, "test": 110}), 24, steps or 100)
    samples, _ = read_samples(data, Params())
    # Public labels miss some bare heads, which then count as false alarms, so the sweep leaves more of the budget.
    # At the default certainty, about one deal of the photos in twelve breaks it.
    return Plan(replayed_footage(samples, {"train": 1200, "val": 320, "test": 320}), 40, steps or 600, 0.995)


def prepare_workspace(folder: Path, plan: Plan) -> Workspace:
    """A new workspace whose cameras are the simulated plant's."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Give the demo a new folder with --workspace.")
    root = create_workspace(folder).root
    write_atomically(root / FOOTAGE_FOLDER / ".gitignore", b"*\n")
    # The simulated cameras give one frame an hour, so the audit keeps them all.
    _edit(root / "site.yaml", "harvest", daily_budget=plan.daily_budget, audit_probability=1)
    # Each agent sees a few frames, and they share cores, which makes their times unsteady.
    _edit(root / "site.yaml", "rollout", people=3, slowdown=20)
    _edit(root / "params.yaml", "train", steps=plan.steps)
    _edit(root / "params.yaml", "sweep", certainty=plan.sweep_certainty)
    add_cameras(Workspace(root), [Entry(name, PLANT, f"{FOOTAGE_FOLDER}/{name}") for name in CAMERAS])
    return Workspace(root)


def record_footage(workspace: Workspace, plan: Plan) -> dict[str, Detections]:
    """Fill the cameras' folders, and return the truth that only the simulated annotator is told."""
    return record(plan.footage, workspace.root / FOOTAGE_FOLDER)


def run_loop(
    workspace: Workspace,
    truths: dict[str, Detections],
    run_flow: RunFlow,
    say: Say,
    wait_for_person: Callable[[], None],
) -> dict[str, Any]:
    """Go once round the loop, with the servers up. If the gate says no, nothing is approved."""
    store = Store(workspace)
    starter = store.champion(FLEET)
    say(f"Starting {len(DEVICES)} edge agents on the starter model")
    _start_agents(store)

    say(f"Harvesting from {len(CAMERAS)} simulated cameras")
    harvest = run_flow("harvest")
    say(f"Sending {harvest['hard']} hard cases and {harvest['audit']} audit frames to Label Studio")
    run_flow("label")
    wait_for_person()
    simulated = annotate(store, endpoint(workspace, "label-studio"), lambda task: truths[task["frame"]])
    say(f"The simulated annotator labelled {simulated} frames")
    run_flow("label")

    say(f"Retraining for {workspace.params.train.steps} steps, then the sweep and the gate")
    retrain = run_flow("retrain")
    if "skipped" in retrain:
        raise UserError(f"The demo has nothing to train on: {retrain['skipped']}")
    model, verdict = retrain["model"], retrain["fleets"][FLEET]
    if passed := retrain["gate"] == "pass":
        say("The gate passed; the simulated approver approves")
        approve(store, model, FLEET, "simulated-approver", "The demo approves what the gate passes.")
        _follow_rollout(store, say)
    else:
        say(f"The gate says {retrain['gate']}, so the starter model stays")
    run_flow("rollout")
    detecting = _wait_for_agents(store, model if passed else starter)
    return {
        "workspace": str(workspace.root),
        "simulated": ["cameras", "clock", *["annotator"] * bool(simulated), "approver"],
        "harvested": harvest["harvested"],
        "labelled": queue_state(store)["labelled"],
        "dataset": retrain["dataset"],
        "test_frames": retrain["frames"]["test"],
        "model": model,
        "mlflow_version": retrain["mlflow_version"],
        "gate": retrain["gate"],
        "devices_updated": detecting if passed else 0,
        **{key: verdict[key] for key in ("reasons", "before", "after")},
        "picture": str(draw_before_and_after(store, starter, model, workspace.root / "before-after.jpg")),
    }


def _edit(path: Path, section: str, **values: object) -> None:
    yaml = YAML()
    settings = yaml.load(path)
    settings[section].update(values)
    yaml.dump(settings, path)


def _start_agents(store: Store) -> None:
    workspace = store.workspace
    hub = endpoint(workspace, "hub").url
    for name, camera in zip(DEVICES, CAMERAS, strict=False):
        frames = sorted((workspace.root / FOOTAGE_FOLDER / camera).iterdir())[:DEVICE_FRAMES]
        command: list[str | Path] = [sys.executable, "-m", "pipeline", "edge", "run", "--threads", "1", "--poll", "1"]
        command += ["--state", workspace.state / "devices" / name, *(f"--source={frame}" for frame in frames)]
        token = create_enrolment(store, name, FLEET, hub, by="demo")
        start_process(workspace, name, command, environment=plain_environment() | {"HELMETLOOP_TOKEN": token})


def _follow_rollout(store: Store, say: Say) -> None:
    stage = None
    for _ in _while_agents_run(store):
        rollout = fleet_progress(store)[FLEET]["rollout"]
        if rollout["status"] == "done":
            return
        if rollout["status"] not in ("running", "paused"):
            break
        if rollout["stage"] != stage:
            stage = rollout["stage"]
            say(f"Rolling out: {stage}")
    raise UserError(f"The rollout is {rollout['status']} in {rollout['stage']}: {rollout['detail']}")


def _wait_for_agents(store: Store, model: str) -> int:
    """How many agents report frames that they examined with `model`."""
    for _ in _while_agents_run(store):
        detecting = sum(device["running"] == model and device["frames"] > 0 for device in device_states(store))
        if detecting == len(DEVICES):
            break
    return detecting


def _while_agents_run(store: Store) -> Iterator[None]:
    """Yields a few times a second, for `DEVICE_SECONDS`."""
    deadline = time.monotonic() + DEVICE_SECONDS
    while time.monotonic() < deadline:
        yield
        for name in DEVICES:
            if not running_pid(store.workspace, name):
                raise UserError(f"The agent {name} stopped: {cause_of_death(store.workspace, name)}")
        time.sleep(0.3)
