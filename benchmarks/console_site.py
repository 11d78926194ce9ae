"""A made-up company for the console to show. Its pictures are simulated, and its figures are drawn at random."""

from datetime import timedelta
from itertools import islice

import cv2
import numpy as np
import yaml
from sqlalchemy import insert, update

from benchmarks.catalog import name
from pipeline.app.alarms import media_path
from pipeline.cameras.health import CAUSES
from pipeline.cameras.scenes import thumbnail
from pipeline.core.detections import HEAD
from pipeline.core.files import write_atomically
from pipeline.core.images import encode_jpeg, resize
from pipeline.core.workspace import Workspace
from pipeline.evaluation.verdict import Figures, Slice, Verdict
from pipeline.mining.notes import CAUSES as DRIFTS
from pipeline.mining.tallies import tally_labels
from pipeline.release import stages
from pipeline.release.decisions import approve
from pipeline.release.signing import publishing
from pipeline.simulation.scenes import draw_scene
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm, Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState, Drift
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, LabelProject, LabelTask, Opinion
from pipeline.store.tables.models import Model
from pipeline.store.tables.release import Device, Judgement
from pipeline.store.tables.users import AlarmMark
from tests.support.bundles import colour_bundle

PLANTS, CAMERAS_A_DEVICE, ANNOTATORS, VIEWS = 12, 4, 8, 12
ALARMS_A_CAMERA_DAY, ALARM_DAYS, ALARM_PICTURES = 5, 40, 24
FRAMES_A_CAMERA_DAY = 2
PLACES = ("gate", "turbine-hall", "boiler", "coal-yard", "switchyard")


def build(root, cameras, frames, models, catalog=None):
    """A workspace in the middle of a rollout, with one more candidate waiting."""
    root.mkdir(parents=True)
    inventory = [
        {"name": f"{PLACES[n % len(PLACES)]}-{n + 1}", "plant": f"plant-{n % PLANTS + 1}", "url": f"footage/{n}"}
        | {"zone": [[0, 0.3], [1, 0.3], [0.8, 1], [0, 1]], "masks": [[[0.8, 0], [1, 0], [1, 0.2], [0.8, 0.2]]]}
        for n in range(cameras)
    ]
    plants = {camera["plant"]: {"timezone": "Asia/Shanghai"} for camera in inventory}
    site = {"plants": plants, "cameras": inventory, "services": {"catalog": catalog}}
    (root / "site.yaml").write_text(yaml.safe_dump(site, default_flow_style=None))
    (root / "params.yaml").touch()
    store, random = Store(Workspace(root)), np.random.default_rng(0)
    scenes = [draw_scene(view, random) for view in range(VIEWS * 3)]
    add_health(store, inventory, scenes)
    add_frames(store, inventory, frames, random)
    add_alarms(store, inventory, [scene for scene in scenes if len(scene[1].named(HEAD))], random)
    add_releases(store, inventory, frames, models, random)
    tally_labels(store)  # as the hub's upkeep would have
    return store


def fill(store, table, rows):
    rows = iter(rows)
    with store.write() as session:
        if store.engine.name == "sqlite":
            session.connection().exec_driver_sql("PRAGMA cache_size=-1000000")
        while batch := list(islice(rows, 20_000)):
            session.execute(insert(table.__table__), batch)


def add_health(store, inventory, scenes):
    pictures = [cv2.imencode(".png", thumbnail(pixels))[1].tobytes() for pixels, _ in scenes[:VIEWS]]
    seen = {"reader": "", "checked_at": now(), "last_frame_at": now(), "state": "ok", "cause": ""}
    fault = {"state": "frozen", "cause": CAUSES["frozen"]}
    rows = (
        seen | {"name": camera["name"], "scene": pictures[n % VIEWS]} | (fault if n % 100 == 7 else {})
        for n, camera in enumerate(inventory)
    )
    fill(store, CameraState, rows)
    drift = {"since": now() - timedelta(days=3), "until": now(), "kind": next(iter(DRIFTS))}
    fill(store, Drift, (drift | {"camera": camera["name"]} for camera in inventory[3::50]))


def add_frames(store, inventory, count, random):
    """The newest day's wait for a label. Of the others, a tenth were labelled twice."""
    start, waiting = now(), FRAMES_A_CAMERA_DAY * len(inventory)
    ids = [name(n) for n in range(count)]
    times = [start - timedelta(days=days) for days in np.cumsum(random.exponential(1 / waiting, count)).tolist()]
    delay = start - times[waiting]

    def frame(n):
        camera, split = inventory[n % len(inventory)], ("test", "val", *["train"] * 5)[n % 7]
        row = {"id": ids[n], "camera": camera["name"], "plant": camera["plant"], "group": str(n // 7), "split": split}
        row |= {"origin": "hard" if split == "train" else "audit", "width": 1920, "height": 1080}
        return row | {"captured_at": times[n], "added_at": times[n]}

    def boxes(count):
        return [{"label": HEAD, "box": [50 * n, 0, 50 * n + 40, 40], "score": 1} for n in range(count)]

    def label(n):
        row = {"frame_id": ids[n], "boxes": boxes(n % 3), "covers": [HEAD], "author": f"annotator-{n % ANNOTATORS}"}
        return row | {"updated_at": times[n] + delay}

    def opinions(n):
        for turn in range(1 + (n % 10 == 0)):
            row = {"frame_id": ids[n], "annotation": turn, "annotator": f"annotator-{(n // 10 + turn) % ANNOTATORS}"}
            yield row | {"boxes": boxes(3 - turn * (n % 70 == 0)), "rushed": False, "submitted_at": times[n] + delay}

    fill(store, Frame, map(frame, reversed(range(count))))
    fill(store, Annotation, map(label, reversed(range(waiting, count))))
    fill(store, Opinion, (row for n in reversed(range(waiting, count)) for row in opinions(n)))
    fill(store, LabelProject, [{"name": PROJECT, "title": PROJECT, "classes": [HEAD]}])
    tasks = (
        {"id": count - n, "frame_id": ids[n], "state": "labelled" if n >= waiting else "waiting"}
        for n in reversed(range(count))
    )
    fill(store, LabelTask, (task | {"project": PROJECT} for task in tasks))


def add_alarms(store, inventory, scenes, random):
    """The newest have 1080p snapshots, and a fifth of all are marked."""
    start, daily, rows = now(), ALARMS_A_CAMERA_DAY * len(inventory), []
    for n, number in enumerate(random.integers(len(inventory), size=daily * ALARM_DAYS)):
        camera, (pixels, truth) = inventory[number], scenes[n % len(scenes)]
        box = truth.named(HEAD).boxes[0] * ((1920 / pixels.shape[1], 1080 / pixels.shape[0]) * 2)
        row = {"id": name(f"alarm {n}")[:32], "device": "edge-1", "model": ""}
        row |= {"camera": camera["name"], "plant": camera["plant"]}
        row |= {"raised_at": start - timedelta(days=n / daily), "score": random.uniform(0.5, 1), "held_back": 0}
        rows.append(row | {"box": box.tolist(), "width": 1920, "height": 1080, "snapshot": n < ALARM_PICTURES})
        if n < ALARM_PICTURES:
            write_atomically(media_path(store, row["id"], "snapshot"), encode_jpeg(resize(pixels, 1920, 1080), 85))
    fill(store, Alarm, reversed(rows))
    fill(
        store,
        AlarmMark,
        ({"alarm_id": row["id"], "genuine": random.random() > 0.1, "by": "admin"} for row in rows[14::5]),
    )


def add_releases(store, inventory, frames, count, random):
    """A version and a candidate a week, of which every fourth was shipped."""
    weights, recall = store.workspace.state / "weights", 0.6
    weights.write_bytes(b"made up")
    for n in range(count):
        made, held = now() - timedelta(weeks=count - n - 1, hours=3), frames * (n + 1) // count
        version = {"id": name(-n), "commit": "", "created_at": made, "boxes": {HEAD: held // 9, "helmet": held}}
        version["frames"] = {"train": held * 5 // 7, "val": held // 7, "test": held // 7}
        version["plants"] = {
            camera["plant"]: int(held / PLANTS * random.uniform(0.5, 1.5)) for camera in inventory[:PLANTS]
        }
        fill(store, DatasetVersion, [version])
        bundle = colour_bundle(store.workspace.state / "made" / str(n), gain=1 + n / 1000, dataset=version["id"])
        store.add_model(bundle, weights)
        better = recall + (0.97 - recall) * random.uniform(0.15, 0.3)
        verdict = made_up_verdict(bundle.id, store.champion("default"), recall, better, version["plants"], random)
        row = verdict.model_dump(include={"id", "fleet", "candidate", "incumbent", "test_set", "verdict"})
        row |= {"evidence": verdict.model_dump(mode="json"), "report": store.artifacts.put(b"Made up."), "commit": ""}
        fill(store, Judgement, [row])
        with store.write() as session:
            session.execute(
                update(Model).where(Model.id == bundle.id).values(mlflow_version=str(n + 1), created_at=made)
            )
        if n == count - 2:
            add_devices(store, inventory)
        if (count - n) % 4 == 3 or n == count - 2:
            approve(store, bundle.id, "default", "admin", "")
            recall = recall if n == count - 2 else better
    with publishing(store) as session:
        rollout = stages.open_rollouts(session)["default"]
        stages.enter(rollout, stages.CANARY + 1, rollout.devices[: len(rollout.devices) // 4 + 1])
    report_in(store)


def made_up_verdict(candidate, incumbent, before, after, plants, random):
    def part(kind, title, heads):
        old, new = np.minimum(1, np.array([before, after]) + random.normal(0, 0.01 * (kind == "plant"), 2))
        bounds = {"low": new - old - heads**-0.5 / 4, "high": new - old + heads**-0.5 / 4}
        shown = {"heads": heads, "groups": heads // 4, "state": "proven", "better": True}
        return Slice(kind=kind, name=title, before=old, after=new, **bounds, **shown)

    return Verdict(
        verdict="pass",
        reasons=["These figures are made up."],
        fleet="default",
        candidate=candidate,
        incumbent=incumbent,
        test_set=candidate,
        settings="",
        frames=4000,
        before=Figures(ap50=before, head_recall=before, false_alarms_per_frame=0.012, latency_ms=48),
        after=Figures(ap50=after, head_recall=after, false_alarms_per_frame=0.011, latency_ms=47),
        slices=[part("overall", "overall", 960), *(part("plant", plant, 80) for plant in plants)],
    )


def add_devices(store, inventory):
    watching = {camera["name"]: f"edge-{n // CAMERAS_A_DEVICE + 1}" for n, camera in enumerate(inventory)}
    enrolled = {"fleet": "default", "token_expires_at": now(), "root_version": 1}
    names = sorted(set(watching.values()))
    fill(store, Device, (enrolled | {"name": one, "token_hash": one, "credential_hash": one} for one in names))
    fill(store, Assignment, ({"camera": camera, "device": device} for camera, device in watching.items()))


def report_in(store):
    """Every device reports now, in the middle of the stage."""
    champion = store.champion("default")
    with store.write() as session:
        rollout = stages.open_rollouts(session)["default"]
        tally = {"boxes": 90, "heads": 2, "people": 120 // len(rollout.devices), "latency_ms": 48, "timed": 50}
        trial = {"trial": stages.trial_of(rollout).model_dump(), "frames": 900, "errors": 0}
        serving = {"running": rollout.model, "comparison": trial | {"candidate": tally, "champion": tally}}
        for device in stages.eligible_devices(session, rollout):
            part = serving if device.name in rollout.devices else {"running": champion}
            device.report, device.reported_at = part | {"poll_seconds": 3600}, now()
