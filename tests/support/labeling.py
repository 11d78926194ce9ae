"""Frames in a catalog, and a person's actions in the real Label Studio."""

import itertools
from datetime import UTC, datetime

import httpx
import numpy as np
from sqlalchemy import select

from pipeline.core.detections import Detections
from pipeline.core.images import encode_jpeg
from pipeline.labeling.project import open_project
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import to_regions
from pipeline.labeling.sync import sync_labels
from pipeline.store.tables.frames import Annotation, Frame

WIDTH, HEIGHT = 1000, 500
GUESS = Detections.of([[100, 50, 200, 150]], ["helmet"], [0.6])
HEAD_BOX = Detections.of([[300, 100, 350, 175]], ["head"])

_numbers = itertools.count()


def add_frame(store, **columns):
    """A new hard train frame with `GUESS` as its prediction, unless `columns` say otherwise. Returns its id."""
    noise = np.random.default_rng(next(_numbers)).integers(0, 256, (8, 16, 3), dtype=np.uint8)
    id = store.frames.put(encode_jpeg(noise))
    defaults = {
        **{"width": WIDTH, "height": HEIGHT, "origin": "hard", "split": "train", "group": "g", "hardness": 0.5},
        **{"plant": "north", "camera": "gate", "captured_at": datetime(2026, 3, 1, 4, 30, tzinfo=UTC)},
        **{"reason": "unsure of a head", "scored_by": "model-1", "predictions": GUESS.to_rows()},
    }
    with store.write() as session:
        session.add(Frame(id=id, **defaults | columns))
    return id


def regions(detections):
    return to_regions(detections, WIDTH, HEIGHT)


class Desk:
    """A catalog with its project. `call` is the API as the page uses it."""

    def __init__(self, store, server):
        self.store, self.server = store, server
        _, self.project = open_project(store, server)
        headers = {"Authorization": f"Token {server.token}"}
        self.http = httpx.Client(base_url=server.url, headers=headers, timeout=120, trust_env=False)

    def call(self, method, path, json=None):
        reply = self.http.request(method, path, json=json)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def tasks(self):
        return self.call("GET", f"/api/tasks/?project={self.project}&fields=all&page_size=1000")["tasks"]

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
