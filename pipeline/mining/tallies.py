"""Exact counts of the labels, without reading a million of them each time.

The last full count is kept in a file, and labels written since are added to it. A relabelled, deleted or withheld frame
changes one of three cheap counts, which calls for a new full count.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, ValidationError
from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session

from pipeline.core.files import write_atomically
from pipeline.core.labels import HEAD
from pipeline.store.store import Store
from pipeline.store.tables.datasets import ImportedPhoto
from pipeline.store.tables.frames import UNLABELLED, Annotation, Frame
from pipeline.store.tables.labeling import LabelTask

TALLY_FILE = "tally.json"
MAX_RECENT = 2000
"""More labels than this are not counted on each call."""
NO_PLANT = ""

_TWINS = select(ImportedPhoto.frame_id).where(ImportedPhoto.twin > "")
_IN_TEST = Frame.split == "test", Frame.standing.is_distinct_from("withheld")


class Tally(BaseModel):
    """All but `labelled` are of the test frames that the gate may use, by plant."""

    labelled: dict[str, int] = {}
    """By split."""
    answered: dict[str, int] = {}
    heads: dict[str, int] = {}
    groups: dict[str, str] = {}
    """Those that hold a bare head, each after a line break. One text loads far quicker than a hundred thousand."""

    def count_groups(self, plant: str) -> int:
        """How many hold a bare head."""
        return self.groups.get(plant, "").count("\n")


class _Kept(BaseModel):
    until: datetime
    signs: list[int]
    tally: Tally


def tally_labels(store: Store) -> Tally:
    """The counts as they are now."""
    file = store.workspace.state / TALLY_FILE
    with store.read() as session:
        newest = session.scalar(select(func.max(Annotation.updated_at)))
        labels = _count(session, Annotation)
        excluded = [_count(session, Frame, Frame.standing == "withheld"), _count(session, _TWINS.subquery())]
        if newest is None or labels <= MAX_RECENT:
            return _add(session, Tally())
        with suppress(FileNotFoundError, ValidationError):
            kept = _Kept.model_validate_json(file.read_bytes())
            recent = _count(session, Annotation, Annotation.updated_at > kept.until)
            if recent <= MAX_RECENT and kept.signs == [labels - recent, *excluded]:
                frames = select(Annotation.frame_id).where(Annotation.updated_at > kept.until)
                return _add(session, kept.tally, Annotation.frame_id.in_(frames)) if recent else kept.tally
        kept = _Kept(until=newest, signs=[labels, *excluded], tally=_add(session, Tally()))
    write_atomically(file, kept.model_dump_json().encode())
    return kept.tally


def count_test_frames(store: Store) -> Counter[str]:
    """Those that the gate may use, by plant: the labelled ones, and those that nobody has skipped or deleted."""
    counts = select(Frame.plant, func.count()).where(*_IN_TEST).group_by(Frame.plant)
    given_up = select(LabelTask.frame_id).where(
        LabelTask.state.in_(("skipped", "deleted")), ~exists().where(Annotation.frame_id == LabelTask.frame_id)
    )
    with store.read() as session:
        found = Counter({plant or NO_PLANT: count for plant, count in session.execute(counts)})
        unusable = select(Frame.plant, Frame.split, Frame.standing).where(Frame.id.in_(_TWINS.union(given_up)))
        for plant, split, standing in session.execute(unusable):
            found[plant or NO_PLANT] -= split == "test" and standing != "withheld"
    return found


def _count(session: Session, table: object, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count()).select_from(table).where(*conditions)) or 0  # type: ignore[arg-type]


def _add(session: Session, tally: Tally, *which: ColumnElement[bool]) -> Tally:
    def by_split(*conditions: ColumnElement[bool]) -> Counter[str]:
        query = select(Frame.split, func.count()).where(*conditions).group_by(Frame.split)
        return Counter(dict(session.execute(query).all()))

    # Nearly all frames are labelled, so it is far quicker to take away those that are not.
    added = by_split(Annotation.frame_id == Frame.id, *which) if which else by_split() - by_split(UNLABELLED)
    tally.labelled = Counter(tally.labelled) + added
    labels = select(Frame.plant, Frame.group, Annotation.boxes, Annotation.covers).join_from(Annotation, Frame)
    usable = labels.where(*which, *_IN_TEST, Frame.id.not_in(_TWINS)).execution_options(yield_per=1000)
    groups = defaultdict(set)
    for named, group, boxes, covers in session.connection().execute(usable):
        plant = named or NO_PLANT
        tally.answered[plant] = tally.answered.get(plant, 0) + 1
        if HEAD in covers and (count := sum(box["label"] == HEAD for box in boxes)):
            tally.heads[plant] = tally.heads.get(plant, 0) + count
            groups[plant].add(group)
    for plant, found in groups.items():
        known = tally.groups.get(plant, "")
        tally.groups[plant] = known + "".join(f"\n{name}" for name in found if f"\n{name}\n" not in f"{known}\n")
    return tally
