"""A hub and three workers in folders of their own, on real PostgreSQL and SeaweedFS. The cameras are simulated."""

import base64
import itertools
import os
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from unittest.mock import patch

import numpy as np
import yaml

from pipeline.app.workspaces import create_workspace
from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.splits import hour_group, split_of
from pipeline.core.workspace import Workspace
from pipeline.services.addresses import client_environment, endpoint
from pipeline.services.lifecycle import down, up
from pipeline.services.processes import plain_environment
from pipeline.simulation.plant import FIRST_NIGHT, NIGHT_HOURS
from pipeline.simulation.scenes import draw_scene
from pipeline.store.store import Store
from tests.support import postgres, s3
from tests.support.daemons import Daemon

PLANTS = ("north", "south")
HALLS = [(plant, f"{plant}-{number}") for plant in PLANTS for number in range(1, 5)]
GATE, GATE_PASSWORD = "north-gate", "known in the north alone"
"""A live camera, whose password only its plant's worker holds."""
STEPS = 50
HELMETLOOP = (sys.executable, "-m", "pipeline")
S3_LOGIN = {"AWS_ACCESS_KEY_ID": s3.KEY, "AWS_SECRET_ACCESS_KEY": s3.SECRET}


def environment(**more):
    """Of each machine. It holds no login: those are in each folder's own secrets."""
    threads = {name: os.environ[name] for name in ("OMP_NUM_THREADS",) if name in os.environ}
    return plain_environment() | threads | {"AWS_EC2_METADATA_DISABLED": "true"} | more


class Production:
    """`servers` is a workspace whose Prefect, MLflow and Label Studio stand for a team's existing ones."""

    def __init__(self, folder, hub_folder, servers, held):
        self.folder, self.servers, self.truths, self.filmed = folder, servers, {}, {}
        self._hours = itertools.count()
        held.enter_context(patch.dict(os.environ, environment(**S3_LOGIN)))
        (folder / "s3").mkdir()
        self.s3, client = s3.seaweed(folder / "s3")
        self.postgres = held.enter_context(postgres.postgres_server())
        held.enter_context(self.s3)
        site = self._site(client.meta.endpoint_url, held.enter_context(self._gate_camera()))
        variables = client_environment(servers)
        logins = S3_LOGIN | {
            "PGPASSWORD": postgres.PASSWORD,
            "PREFECT_API_AUTH_STRING": variables["PREFECT_API_AUTH_STRING"],
        }
        self.workers = {}
        for name, option in {**{plant: f"--plant={plant}" for plant in PLANTS}, "training": "--training"}.items():
            worker = _settle(folder / name, site, logins)
            options = {"env": environment(PREFECT_WORKER_QUERY_SECONDS="2")}
            self.workers[name] = Daemon([*HELMETLOOP, "worker", option], worker.root, **options)
        edit_camera(Workspace(folder / "north"), Entry(GATE, password=GATE_PASSWORD))
        logins |= {name: variables[name] for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")}
        _settle(hub_folder, site, logins | {"LABEL_STUDIO_API_KEY": endpoint(servers, "label-studio").token})
        self.hub = create_workspace(hub_folder)
        params = yaml.safe_load((hub_folder / "params.yaml").read_text())
        params["train"]["steps"] = STEPS
        (hub_folder / "params.yaml").write_text(yaml.safe_dump(params))
        self.store = Store(self.hub)
        for worker in self.workers.values():
            worker.ready = lambda log=worker.log: "Serving" in log.read_text()
            held.enter_context(worker)
        held.callback(down, self.hub)
        up(self.hub, scheduler=False)

    def start(self, *arguments, **variables):
        """A command on the hub."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*HELMETLOOP, *arguments], cwd=self.hub.root, env=environment(**variables), **pipes)

    def film(self, **wanted):
        """Add this many frames of each split's hours to the plants' own disks, one an hour from each camera."""
        left = Counter(wanted)
        while +left:
            hour = next(self._hours)
            moment = FIRST_NIGHT + timedelta(days=hour // NIGHT_HOURS, hours=hour % NIGHT_HOURS)
            for number, (plant, camera) in enumerate(HALLS):
                if left[split := split_of(hour_group(plant, camera, moment))] > 0:
                    pixels, truth = draw_scene(number, np.random.default_rng([hour, number]))
                    path = self.folder / plant / camera / f"{hour:05}.jpg"
                    path.parent.mkdir(exist_ok=True)
                    path.write_bytes(jpeg := encode_jpeg(pixels, 70))
                    os.utime(path, (moment.timestamp(), moment.timestamp()))
                    self.truths[hash_bytes(jpeg)], self.filmed[hash_bytes(jpeg)] = truth, split
                    left[split] -= 1

    def _site(self, s3_url, gate_url):
        cameras = [{"name": camera, "plant": plant, "url": camera} for plant, camera in HALLS]
        addresses = {n.replace("-", "_"): endpoint(self.servers, n).url for n in ("prefect", "mlflow", "label-studio")}
        return {
            "plants": {plant: {} for plant in PLANTS},
            "cameras": [*cameras, {"name": GATE, "plant": "north", "url": gate_url, "username": "viewer"}],
            "harvest": {"audit_probability": 1, "watch_seconds": 0},
            "rollout": {"people": 3, "slowdown": 20},  # one simulated device sees a few frames, on shared cores
            "services": {"catalog": self.postgres.new_database(), **addresses},
            "storage": {"bucket": f"s3://{s3.BUCKET}/site", "endpoint": s3_url},
            "workers": {"plants": list(PLANTS), "training": True, "pool_prefix": token_hex(4), "patience_seconds": 600},
        }

    @contextmanager
    def _gate_camera(self):
        login, random = base64.b64encode(f"viewer:{GATE_PASSWORD}".encode()).decode(), np.random.default_rng(0)

        def shoot():
            pixels, truth = draw_scene(len(HALLS), random)
            self.truths[hash_bytes(jpeg := encode_jpeg(pixels, 70))] = truth
            return jpeg

        class Snapshot(BaseHTTPRequestHandler):
            def do_GET(self):
                body = shoot() if self.headers["Authorization"] == f"Basic {login}" else b""
                self.send_response(200 if body else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="gate"')
                self.send_header("Content-Type", "image/jpeg")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Snapshot) as server:
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/snapshot.jpg"
            finally:
                server.shutdown()


@contextmanager
def production(folder, servers, *, small_disk):
    """Yield a `Production`. With `small_disk`, which needs root, the hub has a file system of its own."""
    with ExitStack() as held:
        (disk := folder / "hub-disk").mkdir()
        if small_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk], check=True)
            held.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        yield Production(folder, disk / "hub", servers, held)


def _settle(folder, site, logins):
    folder.mkdir()
    (folder / "site.yaml").write_text(yaml.safe_dump(site))
    Workspace(folder).secrets.update(logins)
    return Workspace(folder)
