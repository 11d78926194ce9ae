import random

from sqlalchemy import delete, update

from pipeline.mining import tallies
from pipeline.mining.status import evidence
from pipeline.store.tables.base import now
from pipeline.store.tables.datasets import ImportedPhoto
from pipeline.store.tables.frames import Annotation, Frame


def test_the_kept_count_equals_a_full_one_after_any_change(store, monkeypatch):
    draw, frames = random.Random(0), []

    def change(session, kind):
        if kind == "add":
            frames.append(str(len(frames)))
            place = {"split": draw.choice(["train", "test"]), "plant": draw.choice([None, "north"])}
            session.add(Frame(id=frames[-1], width=1, height=1, origin="audit", group=draw.choice("abc"), **place))
            session.flush()
        frame = frames[-1] if kind == "add" else draw.choice(frames)
        if kind in ("add", "relabel"):
            boxes = [{"label": "head"}] * draw.randrange(3)
            session.merge(Annotation(frame_id=frame, boxes=boxes, covers=["head"], author="a", updated_at=now()))
        elif kind == "unlabel":
            session.execute(delete(Annotation).where(Annotation.frame_id == frame))
        elif kind == "withhold":
            session.execute(update(Frame).where(Frame.id == frame).values(standing="withheld"))
        else:
            session.merge(ImportedPhoto(frame_id=frame, name="", thumbnail=b"", twin="0"))

    for kind in ["add"] * 8 + draw.choices(["add", "relabel", "unlabel", "withhold", "twin"], [6, 1, 1, 1, 1], k=50):
        with store.write() as session:
            change(session, kind)
        counts = []
        for most in (4, 1000):
            monkeypatch.setattr(tallies, "MAX_RECENT", most)
            counts.append((tallies.tally_labels(store).labelled, evidence(store)))
        assert counts[0] == counts[1]
    assert counts[0][1]["heads"] and (store.workspace.state / tallies.TALLY_FILE).exists()
