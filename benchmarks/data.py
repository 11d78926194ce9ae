"""How fast photos are imported, and dataset versions made. Each figure is a whole command, start-up included.

python -m benchmarks.data import --data hard-hat-workers --work scratch
python -m benchmarks.data first-version --data hard-hat-workers --work scratch
python -m benchmarks.data first-version-s3 --data hard-hat-workers --work scratch
python -m benchmarks.data next-version --data hard-hat-workers --work scratch

Inputs are made once and kept in `--work`. `--prepare` stops after that.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from sqlalchemy import func, insert, select

from pipeline.app.workspaces import create_workspace
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg, resize
from pipeline.core.settings.params import Params
from pipeline.core.splits import split_of
from pipeline.datasets import shards
from pipeline.datasets.formats.read import read_samples
from pipeline.datasets.programs import dvc_in_turn, git
from pipeline.datasets.repository import default_remote
from pipeline.datasets.versions import create_version
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from tests.support.s3 import BUCKET, KEY, SECRET, s3_server

HELMETLOOP = (sys.executable, "-m", "pipeline")
DVC = (sys.executable, "-m", "dvc")


def measure(folder, *command):
    """The seconds that a command takes, and the most megabytes that it and its children hold together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.1) == 0
            return {"seconds": round(time.perf_counter() - started, 2), "memory_mb": peak // 10**6}


def megabytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 10**6


def prepared(folder, make):
    """`folder`, filled by `make` unless an earlier run finished that."""
    mark = folder.with_suffix(".ready")
    if not mark.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        mark.touch()
    os.sync()
    return folder


def tenfold(data, folder):
    """Ten sets, each with every photo rolled by another amount, so that they are neither equal nor twins."""
    shutil.copy(data / "data.yaml", folder)
    for sample in read_samples(data, Params())[0]:
        path, pixels = sample.location.path, sample.pixels()
        for copy in range(10):
            target = folder / f"set{copy}" / sample.split / path.name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(encode_jpeg(np.roll(pixels, copy * sample.width // 10, axis=1), 75))
            shutil.copy(path.parents[1] / "labels" / f"{path.stem}.txt", target.parent)


def import_photos(data, work):
    large = prepared(work / "tenfold", lambda folder: tenfold(data, folder))
    yield
    for source in (data, large):
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            store = Store(create_workspace(Path(scratch)))
            result = measure(scratch, *HELMETLOOP, "data", "import", source)
            with store.read() as session:
                photos = session.scalar(select(func.count(Frame.id)))
        yield {"photos": photos, "photos_per_second": round(photos / result["seconds"]), **result}


def add_frames(store, data, count, size, quality):
    """Labelled camera frames with the val photos' boxes. A number after the end of each JPEG makes it unique."""
    samples = read_samples(data / "val", Params())[0]
    jpegs = [encode_jpeg(resize(sample.pixels(), *size), quality) for sample in samples[:50]]
    with store.read() as session:
        first = session.scalar(select(func.count(Frame.id)))
    frames, labels = [], []
    for number, (jpeg, sample) in enumerate(islice(zip(cycle(jpegs), cycle(samples)), count), first):
        frame = hash_bytes(content := jpeg + b"%d" % number)
        store.frames.path(frame).parent.mkdir(parents=True, exist_ok=True)
        store.frames.path(frame).write_bytes(content)
        place = {"plant": f"plant-{number % 12}", "camera": f"camera-{number % 113}"}
        group = f"{place['plant']}/{place['camera']}/2026-03-01T{number % 24:02}"
        shape = {"width": sample.width, "height": sample.height, "night": False}
        frames.append({"id": frame, "origin": "audit", "group": group, "split": split_of(group), **place, **shape})
        labels.append({"frame_id": frame, "boxes": sample.truth.to_rows(), "covers": sample.covers, "author": "a"})
    with store.write() as session:
        session.execute(insert(Frame), frames)
        session.execute(insert(Annotation), labels)
    os.sync()


def first_version(data, work, s3=False):
    def make(folder):
        add_frames(Store(create_workspace(folder)), data, 20_000, (256, 170), 70)

    def timed(folder, *command):
        megabytes = sum(len(file.read_bytes()) for file in (plain / "images").iterdir()) // 10**6  # into the cache
        os.sync()
        return measure(folder, *command) | {"frames_mb": megabytes}

    Store(create_workspace(template := prepared(work / "first", make))).engine.dispose()
    yield
    with tempfile.TemporaryDirectory(dir=work) as scratch, ExitStack() as cleanup:
        ours, plain = Path(scratch, "ours"), Path(scratch, "plain")
        shutil.copytree(
            template, ours, copy_function=lambda a, b: (os.link if a.endswith(".jpg") else shutil.copy)(a, b)
        )
        (plain / "images").mkdir(parents=True)
        for file in ours.rglob("*.jpg"):
            os.link(file, plain / "images" / file.name)
        git(plain, "init")
        dvc_in_turn(plain, ["init"], ["remote", "add", "--default", "storage", Path(scratch, "remote")])
        if s3:
            endpoint = cleanup.enter_context(s3_server(Path(tempfile.mkdtemp(dir=scratch)))).meta.endpoint_url
            os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, AWS_EC2_METADATA_DISABLED="true")
            for folder in (ours, plain):
                settings = ("url", f"s3://{BUCKET}/{folder.name}"), ("endpointurl", endpoint)
                dvc_in_turn(folder, *(["remote", "modify", "storage", *setting] for setting in settings))
        yield {"helmetloop": (version := timed(ours, *HELMETLOOP, "data", "versions", "--create"))}
        add, push = timed(plain, *DVC, "add", "images"), timed(plain, *DVC, "push")
        yield {"dvc add": add, "dvc push": push, "ratio": (add["seconds"] + push["seconds"]) / version["seconds"]}


def next_version(data, work):
    def make(folder):
        add_frames(store := Store(create_workspace(folder)), data, 100_000, (48, 32), 70)
        shards.SHARD_BYTES = 500_000  # as many shards as full-size frames would fill
        create_version(store)

    store = Store(create_workspace(prepared(work / "next", make)))
    yield
    remote = default_remote(store.workspace)
    frames, pushed = megabytes(store.frames.root), megabytes(remote)
    add_frames(store, data, 1000, (1920, 1080), 90)
    result = measure(store.workspace.root, *HELMETLOOP, "data", "versions", "--create")
    sizes = {"new_frames_mb": megabytes(store.frames.root) - frames, "uploaded_mb": megabytes(remote) - pushed}
    yield result | sizes | {"shards": len(shards.read_index(store.workspace.root / "data"))}


BENCHMARKS = {
    "import": import_photos,
    "first-version": first_version,
    "first-version-s3": partial(first_version, s3=True),
    "next-version": next_version,
}
"""Each yields once when its inputs are ready, and then its results."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--data", type=Path, required=True, help="A YOLO set with `train` and `val` folders.")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--prepare", action="store_true")
    options = parser.parse_args()
    results = BENCHMARKS[options.benchmark](options.data.resolve(), options.work.resolve())
    next(results)
    for result in () if options.prepare else results:
        print(json.dumps(result), flush=True)
