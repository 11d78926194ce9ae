"""Frames in a catalog, and a person's actions in the real Label Studio."""

import itertools
import json
from datetime import UTC, datetime
from secrets import token_hex

import numpy as np
from sqlalchemy import select

from pipeline.core.detections import Detections
from pipeline.core.images import encode_jpeg
from pipeline.core.workspace import Workspace
from pipeline.labeling.annotators import add_annotator
from pipeline.labeling.client import http_client
from pipeline.labeling.project import open_project
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import to_regions
from pipeline.labeling.sync import sync_labels
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT

WIDTH, HEIGHT = 1000, 500
GUESS = Detections.of([[100, 50, 200, 150]], ["helmet"], [0.6])
HEAD_BOX = Detections.of([[300, 100, 350, 175]], ["head"])

_numbers = itertools.count()


def add_frame(store, pixels=None, **columns):
    """A new hard train frame with `GUESS` as its prediction, unless `columns` say otherwise. Returns its id."""
    noise = np.random.default_rng(next(_numbers)).integers(0, 256, (8, 16, 3), dtype=np.uint8)
    id = store.frames.put(encode_jpeg(noise if pixels is None else pixels))
    height, width = (HEIGHT, WIDTH) if pixels is None else pixels.shape[:2]
    defaults = {
        **{"width": width, "height": height, "origin": "hard", "split": "train", "group": "g", "hardness": 0.5},
        **{"plant": "north", "camera": "gate", "captured_at": datetime(2026, 3, 1, 4, 30, tzinfo=UTC)},
        **{"reason": "unsure of a head", "scored_by": "model-1", "predictions": GUESS.to_rows()},
    }
    with store.write() as session:
        session.add(Frame(id=id, **defaults | columns))
    return id


def regions(detections):
    return to_regions(detections, WIDTH, HEIGHT)


def configure(store, **settings):
    """The same catalog, with these `labeling` settings."""
    (store.workspace.root / "site.yaml").write_text(json.dumps({"labeling": settings}))
    return Store(Workspace(store.workspace.root))


def log_in(server, login, password):
    """The person's API token, or None if the login page refuses them."""
    with http_client(server) as browser:
        browser.get("/user/login/")
        form = {"email": login, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        if not browser.post("/user/login/", data=form).is_redirect:
            return None
        return browser.get("/api/current-user/token").json()["token"]


def hire(server):
    """A new annotator's `login`, `password` and `token`."""
    person = add_annotator(server, f"annotator-{token_hex(4)}")
    return person | {"token": log_in(server, **person)}


class Desk:
    """A catalog with one of its projects. `call` is the API as the page uses it, by default as the owner."""

    def __init__(self, store, server, name=PROJECT, token=None):
        self.store, self.server = store, server
        _, self.project = open_project(store, server, name)
        self.http = http_client(server)
        self.http.headers["Authorization"] = f"Token {token or server.token}"

    def call(self, method, path, json=None):
        reply = self.http.request(method, path, json=json)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def tasks(self):
        return self.call("GET", f"/api/tasks/?project={self.project}&fields=all&page_size=1000")["tasks"]

    def next_task(self):
        """What "Label All Tasks" shows, or None."""
        reply = self.http.post(f"/api/dm/actions?id=next_task&project={self.project}", json={})
        return None if reply.status_code == 404 else reply.raise_for_status().json()

    def queue(self, count=1):
        """Queue new frames. Returns a (frame, task id) for each, in order of task."""
        frames = {add_frame(self.store) for _ in range(count)}
        queue_frames(self.store, self.server)
        return [(task["data"]["frame"], task["id"]) for task in self.tasks() if task["data"].get("frame") in frames]

    def submit(self, task, result, **fields):
        return self.call("POST", f"/api/tasks/{task}/annotations/", {"result": result, **fields})["id"]

    def sync(self):
        """The parts of the summary that are not zero or empty."""
        return {key: value for key, value in sync_labels(self.store, self.server).items() if value}

    def labels(self):
        with self.store.read() as session:
            return {label.frame_id: label for label in session.scalars(select(Annotation))}
