import json

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from pipeline.app.trace import trace
from pipeline.cli.main import app
from pipeline.core.errors import UserError
from pipeline.datasets import versions
from pipeline.datasets.importing import import_photos
from pipeline.store.tables.alarms import Alarm
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation
from tests.support.bundles import colour_bundle
from tests.support.photos import yolo_folder


def test_alarm_and_device_lead_to_the_labellers_and_a_frame_leads_back(hub, releases, tmp_path, monkeypatch):
    store = releases.store
    monkeypatch.setattr(versions, "track_and_commit", lambda *_: "commit")
    monkeypatch.chdir(store.workspace.root)
    import_photos(store, yolo_folder(tmp_path / "photos", {"train/a": 1, "train/b": 2, "val/c": 3}))
    dataset = versions.create_version(store).id
    model = releases.ship(bundle=colour_bundle(tmp_path / "trained", dataset=dataset))
    hub.enrolled().post("/reports", json={"running": model, "poll_seconds": 30})
    with store.write() as session:
        kept, changed, _ = session.scalars(select(Annotation)).all()
        kept.author, changed.author, changed.boxes = "mei", "later", []
        sizes = {"score": 0.9, "box": [0, 0, 9, 9], "width": 9, "height": 9, "held_back": 0}
        session.add(Alarm(id="a1" * 16, device="gate-1", camera="door", raised_at=now(), model=model, **sizes))

    for name, kind in (("A1A1A1", "alarm"), ("gate-1", "device"), (model[:8], "model")):
        chain = trace(store, name)
        assert (chain["kind"], chain["model"]["id"], chain["dataset"]["id"]) == (kind, model, dataset)
    frames = {row["frame"]: (row["label"], row["labelled_by"]) for row in chain["frames"]}
    assert (frames[kept.frame_id], frames[changed.frame_id]) == (("unchanged", "mei"), ("relabelled", None))
    assert trace(store, kept.frame_id)["frame"]["models"] == [model]

    def command(*arguments):
        return CliRunner().invoke(app, ["trace", *arguments], catch_exceptions=False).stdout

    assert all(text in command("gate-1", "--frames") for text in ("approve in default by ann", "mei 1", kept.frame_id))
    assert json.loads(command("a1a1a1", "--json"))["alarm"]["camera"] == "door"
    assert "not trained in this workspace" in command(releases.starter.id)
    for unknown in ("a1", "%%%%%%", "gate-2"):
        with pytest.raises(UserError, match="Nothing is called"):
            trace(store, unknown)
