"""Selection from 100,000 waiting cases, and a harvest beside a million recorded frames.

python -m benchmarks.catalog --work DIR prepare
python -m benchmarks.catalog --work DIR measure
"""

import argparse
import shutil
import time
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
from sqlalchemy import insert

from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.workspace import Workspace
from pipeline.mining.harvest import Harvest
from pipeline.simulation.scenes import draw_scene
from pipeline.store.store import Store
from pipeline.store.tables.cameras import HardCase, Likeness
from pipeline.store.tables.frames import Annotation, Frame

CAMERAS, PLANTS, READ_CAMERAS = 113, 12, 4
CANDIDATES, RECORDED = 100_000, 1_000_000
DAY = datetime(2025, 3, 1, tzinfo=UTC)
ROUNDS, STILLS = 5, 12


def new_store(root):
    root.mkdir(parents=True)
    for name in ("site.yaml", "params.yaml"):
        (root / name).touch()
    add_cameras(Workspace(root), [Entry(f"c{n}", f"p{n % PLANTS}", f"../footage/c{n}") for n in range(CAMERAS)])
    return Store(Workspace(root))


def fill(store, table, rows):
    with store.write() as session:
        while batch := list(islice(rows, 20_000)):
            session.execute(insert(table.__table__), batch)


def frame_row(number, moment):
    place = {"plant": f"p{number % CAMERAS % PLANTS}", "camera": f"c{number % CAMERAS}", "group": str(number // 3)}
    return place | {"id": name(number), "captured_at": moment, "width": 1920, "height": 1080, "night": moment.hour < 11}


def name(number):
    return hash_bytes(str(number).encode())


def prepare(work):
    """The candidates' pictures are stand-ins of a few bytes: selection opens only those that it keeps."""
    random, store = np.random.default_rng(0), new_store(work / "candidates")
    cases = [frame_row(number, DAY + timedelta(days=number / CANDIDATES)) for number in range(CANDIDATES)]
    scored = {"day": DAY.date(), "reason": "", "scored_by": "", "predictions": []}
    rows = (case | scored | {"hardness": random.random(), "jpeg": str(n).encode()} for n, case in enumerate(cases))
    fill(store, HardCase, rows)
    looks = ({key: case[key] for key in ("id", "camera", "captured_at")} for case in cases)
    places = (look | {"case_id": look["id"], "x": random.random(), "y": random.random()} for look in looks)
    fill(store, Likeness, (place | {"sketch": b""} for place in places))
    store.engine.dispose()

    new_store(work / "empty").engine.dispose()
    store, kept = new_store(work / "million"), {"origin": "hard", "split": "train", "hardness": 0.5}
    past = (frame_row(number, DAY - timedelta(minutes=5 * (RECORDED - number))) | kept for number in range(RECORDED))
    fill(store, Frame, past)
    label = {"boxes": [], "covers": [], "author": ""}
    fill(store, Annotation, ({"frame_id": id} | label for id in sorted(map(name, range(RECORDED)))))
    store.engine.dispose()


def harvest_seconds(store):
    started, run = time.perf_counter(), Harvest(store)
    for camera in run.cameras()[:READ_CAMERAS]:
        run.read(camera)
    summary = run.select()
    return time.perf_counter() - started, summary


def measure(work):
    """Once for each `prepare`, as it uses the candidates up."""
    started = time.perf_counter()
    summary = Harvest(Store(Workspace(work / "candidates"))).select()
    print(
        f"Kept {summary['hard']} of {CANDIDATES} and left {summary['waiting']}: {time.perf_counter() - started:.2f} s"
    )

    random, seconds = np.random.default_rng(0), {"empty": [], "million": []}
    for day in range(ROUNDS):
        shutil.rmtree(work / "footage", ignore_errors=True)
        for camera in range(READ_CAMERAS):
            (folder := work / "footage" / f"c{camera}").mkdir(parents=True)
            for still in range(STILLS):
                moment = DAY + timedelta(days=day, hours=2 * still)
                (folder / f"{moment:%Y%m%d%H%M%S}.jpg").write_bytes(encode_jpeg(draw_scene(camera, random)[0]))
        for size in sorted(seconds, reverse=day % 2):
            took, summary = harvest_seconds(Store(Workspace(work / size)))
            seconds[size].append(took)
            print(f"{size}: {took:.2f} s, {summary['scored']} scored, {summary['harvested']} kept")
    print({size: round(median(times), 2) for size, times in seconds.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "measure"])
    parser.add_argument("--work", type=Path, required=True, help="a new folder, for about 1 GB")
    options = parser.parse_args()
    (prepare if options.step == "prepare" else measure)(options.work)


if __name__ == "__main__":
    main()
