"""Running a `Production`'s loop while its flows and servers die by SIGKILL, and checking what is left."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from unittest.mock import patch

import numpy as np
import psutil
from mlflow import MlflowClient
from sqlalchemy import func, select

from pipeline.core.detections import Detections
from pipeline.datasets.history import list_versions
from pipeline.datasets.programs import git
from pipeline.datasets.restoring import restore_version
from pipeline.datasets.versions import load_samples
from pipeline.labeling.client import task_pages
from pipeline.labeling.project import open_project
from pipeline.release.decisions import approve
from pipeline.release.devices import create_enrolment
from pipeline.release.rollout import fleet_progress
from pipeline.release.tracking import HASH_TAG, MODEL_NAME
from pipeline.services.addresses import client_environment, endpoint
from pipeline.services.lifecycle import up
from pipeline.services.processes import running_pid
from pipeline.simulation.annotator import annotate
from pipeline.simulation.devices import SimulatedDevice
from pipeline.simulation.scenes import draw_scene
from pipeline.store.leases import expiry
from pipeline.store.tables.cameras import Spending
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import Opinion
from pipeline.store.tables.models import Model
from tests.support.daemons import kill_family

FLEET = "default"


@dataclass(frozen=True)
class Kill:
    victim: str
    """`flow`, a worker's name for the flow that it runs, `catalog`, `s3`, `label-studio` or `mlflow`."""
    after: str
    """`start`, for when the flow opens the catalog; a worker's name; or a lease that marks a later part."""
    seconds: float
    """From then on, at the speed of an idle machine."""


class Loop:
    def __init__(self, site):
        self.site, self.store, self.started = site, site.store, time.monotonic()
        self.kills, self.failures, self.runs, self.submitted = [], [], 0, Counter()

    def say(self, text):
        print(f"{time.monotonic() - self.started:5.0f} s  {text}".strip(), file=sys.stderr, flush=True)

    def run(self, flow, kills=()):
        """Run a flow, as a schedule would, until a run ends well. Each of `kills` strikes a run that is under way."""
        kills, spare = list(kills), 2
        while True:
            name, struck, self.runs = token_hex(4), len(self.kills), self.runs + 1
            leases = {kill.after: self._expiry(kill.after) for kill in kills}
            with self.site.start("run", flow, "--json", PGAPPNAME=name) as process:
                slowness = self._await_start(process, name)
                while kills and self._await(process, kills[0], leases[kills[0].after], slowness):
                    if self._strike(process, kill := kills.pop(0)):
                        self.kills.append((flow, kill))
                    if kill.victim == "flow":
                        break  # a run may outlive a server, and then meets the next kill too
                output, errors = process.communicate(timeout=1500)
            summary = json.loads(output) if process.returncode == 0 else None
            self.say(f"{flow} ended with {process.returncode} after {self.kills[struck:]} {errors[-300:]}")
            if summary and not summary.get("failed") and not summary.get("still_reading"):
                return summary
            if process.returncode > 0:
                self.failures.append(errors)
            spare = 2 if len(self.kills) > struck else spare - 1
            assert spare, f"{flow} does not recover: {output} {errors}"

    def annotate(self):
        def truth(task):
            self.submitted[task["frame"]] += 1
            return self.site.truths[task["frame"]]

        annotate(self.store, endpoint(self.site.hub, "label-studio"), truth)

    def retrain_on_a_full_disk(self, free_bytes):
        """Returns its error. The hub must be on its small disk."""
        disk = self.site.hub.root.parent
        assert disk.is_mount()
        with tempfile.TemporaryFile(dir=disk) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - free_bytes)
            with self.site.start("run", "retrain") as process:
                errors = process.communicate(timeout=1500)[1]
        assert process.returncode == 1, errors
        self.failures.append(errors)
        return errors

    def promote(self, retrain):
        """Approve what the gate passed, and let a simulated device take it through every stage."""
        assert retrain["gate"] == "pass", retrain
        token = create_enrolment(self.store, "edge-1", FLEET, endpoint(self.site.hub, "hub").url, by="test")
        device, random = SimulatedDevice(self.site.folder / "edge-1", token), np.random.default_rng(0)
        device.poll()
        approve(self.store, retrain["model"], FLEET, "simulated-approver", "The gate passed.")
        for _ in range(40):
            device.poll(draw_scene(0, random)[0] for _ in range(2))
            if (rollout := fleet_progress(self.store)[FLEET]["rollout"])["status"] == "done":
                return device
        raise AssertionError(rollout)

    def _await_start(self, process, name):
        """Returns how much slower than an idle machine this one is, so that kills fall as deep into the work."""
        started, spent = time.monotonic(), 1
        with self.site.postgres.connect() as catalog, suppress(psutil.Error):
            query = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s"
            while process.poll() is None and not catalog.execute(query, [name]).fetchone():
                spent = sum(psutil.Process(process.pid).cpu_times()[:2])
                time.sleep(0.05)
        return min(5, max(1, (time.monotonic() - started) / max(spent, 1)))

    def _await(self, process, kill, earlier, slowness):
        while process.poll() is None and kill.after != "start" and self._expiry(kill.after) in (None, earlier):
            time.sleep(0.05)
        deadline = time.monotonic() + kill.seconds * slowness
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        return process.poll() is None

    def _expiry(self, name):
        if name in self.site.workers:
            name = self.site.hub.site.workers.pool(None if name == "training" else name)
        return expiry(self.store, name)

    def _strike(self, process, kill):
        """Whether there was something to kill. A server is started again, as its supervisor would."""
        site = self.site
        if kill.victim == "flow":
            kill_family(process.pid)
        elif kill.victim in site.workers:
            runs = psutil.Process(site.workers[kill.victim].process.pid).children()
            for run in runs:
                kill_family(run.pid)
            return bool(runs)
        elif daemon := {"catalog": site.postgres, "s3": site.s3}.get(kill.victim):
            daemon.kill()
            daemon.start()
        else:
            kill_family(running_pid(site.servers, kill.victim))
            up(site.servers, scheduler=False)
        return True


def label_faults(loop):
    """Counts of all that went wrong between the cameras, Label Studio and the catalog."""
    site, store = loop.site, loop.store
    client, project = open_project(store, endpoint(site.hub, "label-studio"))
    tasks = [task for page in task_pages(client, project, "data,total_annotations") for task in page]
    with store.read() as session:
        frames = dict(session.execute(select(Frame.id, Frame.origin)).all())
        labels = {row.frame_id: Detections.from_rows(row.boxes) for row in session.scalars(select(Annotation))}
        opinions = Counter(session.scalars(select(Opinion.frame_id)))
        charged = session.scalar(select(func.sum(Spending.frames)))
    audit = {frame for frame, split in site.filmed.items() if split != "train"}
    list(store.frames.get_each(list(frames)))  # each is checked against its hash
    assert loop.submitted
    return {
        "audit frames lost": len(audit - frames.keys()),
        "frames charged wrongly": abs(charged - list(frames.values()).count("hard")),
        "frames never queued": len(frames.keys() - loop.submitted.keys()),
        "tasks doubled": len(tasks) - len({task["data"]["frame"] for task in tasks}),
        "labels lost": len(loop.submitted.keys() - labels.keys()),
        "labels doubled": sum(count > 1 for count in (loop.submitted | opinions).values()),
        "labels changed": sum(not _same(boxes, site.truths[frame]) for frame, boxes in labels.items()),
    }


def version_faults(loop):
    """The same of dataset versions, each fetched whole from DVC, and of models in the bucket and in MLflow."""
    site, store = loop.site, loop.store
    git(site.hub.root, "fsck", "--no-dangling")
    versions, broken = list_versions(store), 0
    for version in versions:
        with tempfile.TemporaryDirectory() as scratch:
            restore_version(site.hub, version["id"], Path(scratch, "data"))
            id, samples = load_samples(Path(scratch, "data"))
        right = sum(_same(sample.truth, site.truths[sample.frame]) for sample in samples)
        broken += (id, right) != (version["id"], sum(version["frames"].values()))
    with store.read() as session:
        models = session.scalars(select(Model).where(Model.dataset.is_not(None))).all()
    assert versions and models
    with patch.dict(os.environ, variables := client_environment(site.hub)):
        mlflow = MlflowClient(*[variables["MLFLOW_TRACKING_URI"]] * 2)
        registered = [mlflow.search_model_versions(f"tags.{HASH_TAG} = '{model.id}'") for model in models]
        champion = mlflow.get_model_version_by_alias(MODEL_NAME, f"champion-{FLEET}").tags[HASH_TAG]
    for model in models:
        store.bundle_files(model.id)
        assert git(site.hub.root, "show", f"model-{model.id[:12]}:dvc.lock")
    return {
        "dataset versions half written": broken,
        "models not once in MLflow": sum(len(found) != 1 for found in registered),
        "wrong champions in MLflow": int(champion != store.champion(FLEET)),
    }


def _same(boxes, truth):
    def rows(found):
        return sorted(zip(found.boxes.tolist(), found.labels.tolist(), strict=True))

    pairs = zip(rows(boxes), rows(truth), strict=False)
    return len(boxes) == len(truth) and all(a[1] == b[1] and np.allclose(a[0], b[0], atol=0.1) for a, b in pairs)
