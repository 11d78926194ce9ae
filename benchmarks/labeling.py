"""Queueing 1,000 tasks, and syncing 100 changes, in a Label Studio project of 20,000 tasks.

    python -m benchmarks.labeling --data PATH [--workspace DIR] [--rounds 3]

PATH holds labelled photos. Their boxes stand in for a model's and for the annotators'. The first run fills the
workspace, which takes about ten minutes; `--rounds 0` does only that.
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from secrets import token_bytes

from sqlalchemy import func, select

from pipeline.core.images import encode_jpeg
from pipeline.core.settings.params import Params
from pipeline.core.workspace import Workspace
from pipeline.datasets.formats.read import read_samples
from pipeline.labeling.client import BATCH, batches, call, tasks_by_id
from pipeline.labeling.project import PRE_DRAWN, open_project
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import to_regions
from pipeline.labeling.sync import OVERLAP, sync_labels
from pipeline.services.addresses import endpoint
from pipeline.services.lifecycle import down, up
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import LabelTask

PROJECT_TASKS, QUEUED, PHOTOS = 20_000, 1_000, 200


def add_frames(store, photos, count, stored=True):
    """Bytes after a JPEG's end make each frame a new one."""
    frames = []
    for number, (sample, jpeg) in enumerate(islice(cycle(photos), count)):
        id = store.frames.put(jpeg + token_bytes(16)) if stored else token_bytes(32).hex()
        size = {"width": sample.width, "height": sample.height}
        scored = {"hardness": number / count, "scored_by": "benchmark", "predictions": sample.truth.to_rows()}
        frames.append(Frame(id=id, origin="hard", split="train", group="g", plant="north", **size, **scored))
    with store.write() as session:
        session.add_all(frames)
    return [(frame, sample) for frame, (sample, _) in zip(frames, cycle(photos))]


def fill(store, server, photos):
    """A project's history: tasks that are pre-drawn, labelled and synced. Nothing reads their images."""
    client, project = open_project(store, server)
    with store.read() as session:
        missing = PROJECT_TASKS - session.scalar(select(func.count()).select_from(LabelTask))
    owner = client.users.whoami().id
    for batch in batches(add_frames(store, photos, max(missing, 0), stored=False), BATCH):
        rows = []
        for frame, sample in batch:
            result = to_regions(sample.truth, frame.width, frame.height)
            data = {"image": "/none.jpg", "caption": "north", "frame": frame.id, "classes": "helmet,head"}
            drawn = {"predictions": [{"model_version": PRE_DRAWN, "result": result}]}
            rows.append({"data": data, "annotations": [{"result": result, "completed_by": owner}], **drawn})
        call(client, "POST", f"api/projects/{project}/import", json=rows)
    if missing > 0:
        # A sync looks again at the minutes before the last change. No team labels a whole history within those.
        time.sleep(OVERLAP.total_seconds())
        add_frames(store, photos, 1)
        queue_frames(store, server)
        sync_labels(store, server)


def change_100(store, server):
    """70 submissions, 10 skips and 20 edits of old labels, one request each, as the page makes them."""
    client, project = open_project(store, server)

    def pick(state, count):
        with store.read() as session:
            query = select(LabelTask.id).where(LabelTask.state == state).order_by(func.random()).limit(count)
            ids = session.scalars(query).all()
        return [task for page in tasks_by_id(client, project, "annotations,predictions,result", ids) for task in page]

    for number, task in enumerate(pick("waiting", 80)):
        result = task["predictions"][0]["result"]
        annotation = {"result": result, "lead_time": 20, "was_cancelled": number < 10}
        call(client, "POST", f"api/tasks/{task['id']}/annotations/", json=annotation)
    for task in pick("labelled", 20):
        [annotation] = task["annotations"]
        annotation["result"][0]["value"]["width"] *= 0.9
        call(client, "PATCH", f"api/annotations/{annotation['id']}/", json={"result": annotation["result"]})


def timed(job, *arguments):
    started = time.perf_counter()
    return job(*arguments), time.perf_counter() - started


def measure(store, server, photos, rounds):
    seconds = {"queue": [], "sync": [], "queue with uploads": []}
    for _ in range(rounds):
        add_frames(store, photos, QUEUED)
        summary, taken = timed(queue_frames, store, server)
        assert summary["queued"] == QUEUED, summary
        seconds["queue"].append(taken)
        change_100(store, server)
        summary, taken = timed(sync_labels, store, server)
        assert (summary["labelled"], summary["skipped"], summary["edited"]) == (70, 10, 20), summary
        seconds["sync"].append(taken)
    if rounds:
        add_frames(store, photos, QUEUED)
        seconds["queue with uploads"].append(timed(queue_frames, store, replace(server, files=None))[1])
    return {
        name: {"median": round(statistics.median(runs), 2), "runs": [round(run, 2) for run in runs]}
        for name, runs in seconds.items()
        if runs
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--workspace", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    samples = [sample for sample in read_samples(options.data, Params())[0] if len(sample.truth)][:PHOTOS]
    photos = [(sample, encode_jpeg(sample.pixels())) for sample in samples]
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(options.workspace or Path(scratch))
        workspace.root.mkdir(exist_ok=True)
        for name in ("site.yaml", "params.yaml"):
            (workspace.root / name).touch()
        try:
            up(workspace, scheduler=False)
            store, server = Store(workspace), endpoint(workspace, "label-studio")
            fill(store, server, photos)
            print(json.dumps(measure(store, server, photos, options.rounds)))
        finally:
            down(workspace)


if __name__ == "__main__":
    main()
