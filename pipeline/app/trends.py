"""Whether labelling keeps up, and whether each fleet's model gets better."""

from datetime import timedelta
from typing import Any

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from pipeline.evaluation.verdict import Verdict
from pipeline.labeling.queue import WANTED
from pipeline.release.audit import barred_models
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, LabelTask, WithdrawnFrame
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision, Judgement

DAYS_SHOWN, DAYS_AVERAGED = 14, 7
_FROM_CAMERAS = Frame.origin != "import"


def labelling_pace(store: Store) -> dict[str, Any]:
    """The cameras' frames that `arrived` and were `labelled` on each of the last UTC `days`, and what is left.

    `waiting`, `skipped` and `invalid` count tasks, and `unsent` the frames that have none yet.
    `arriving` and `labelling` are frames a day over the last week, at which the `backlog` takes `days_to_clear`.
    """
    start = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS_SHOWN - 1)
    new = Frame.added_at >= start, _FROM_CAMERAS
    by_people = Annotation.updated_at >= start, ~Annotation.author.startswith("import:")
    of_frames = LabelTask.project == PROJECT, LabelTask.frame_id.is_not(None)
    with store.read() as session:
        arrived, labelled = (
            {str(day): n for day, n in session.execute(select(date, func.count()).where(*recent).group_by(date))}
            for date, recent in ((func.date(Frame.added_at), new), (func.date(Annotation.updated_at), by_people))
        )
        unsent = _count_unsent(session)
        tasks = {
            state: session.execute(select(func.count()).where(LabelTask.state == state, *of_frames)).scalar_one()
            for state in ("waiting", "skipped", "invalid")
        }
    dates = [f"{start + timedelta(days=number):%Y-%m-%d}" for number in range(DAYS_SHOWN)]
    # A young workspace is averaged over the days that it has had.
    week = [date for date in dates[-DAYS_AVERAGED:] if date >= min([*arrived, *labelled, dates[-1]])]
    elapsed = max(1.0, len(week) - 1 + (now() - start) / timedelta(days=1) % 1)
    arriving, labelling = (sum(counts.get(date, 0) for date in week) / elapsed for counts in (arrived, labelled))
    backlog = tasks["waiting"] + unsent
    return tasks | {
        "days": [{"day": date, "arrived": arrived.get(date, 0), "labelled": labelled.get(date, 0)} for date in dates],
        "unsent": unsent,
        "backlog": backlog,
        "arriving": arriving,
        "labelling": labelling,
        "days_to_clear": backlog / labelling if labelling else None,
    }


def champion_verdicts(store: Store) -> dict[str, list[Verdict]]:
    """For each fleet, the verdicts on which its champions came to reign, oldest first. Rolled back ones are left out.

    Test sets change, so only the two sides of one verdict may be compared.
    """
    query = select(Judgement.id, Judgement.fleet, Judgement.candidate, Judgement.incumbent)
    query = query.join(Decision, Decision.verdict == Judgement.id).order_by(Decision.id.desc())
    with store.read() as session:
        reigning = dict(session.execute(select(Fleet.name, Fleet.champion).order_by(Fleet.name)).all())
        lines: dict[str, list[Verdict]] = {fleet: [] for fleet in reigning}
        barred = barred_models(session)
        for verdict, fleet, candidate, incumbent in session.execute(query).all():
            if candidate == reigning[fleet]:
                reigning[fleet] = incumbent
                if candidate not in barred or not lines[fleet]:
                    lines[fleet].insert(0, Verdict.model_validate(session.get_one(Judgement, verdict).evidence))
    return lines


def _count_unsent(session: Session) -> int:
    """The label flow sends all that there is, so only frames newer than the newest that it sent need looking at."""
    sent, *others = (exists().where(table.frame_id == Frame.id) for table in (LabelTask, Annotation, WithdrawnFrame))
    newest = session.scalar(select(Frame.added_at).where(_FROM_CAMERAS, sent).order_by(Frame.added_at.desc()).limit(1))
    unsent = select(func.count()).where(_FROM_CAMERAS, WANTED, *(~other for other in others))
    return session.execute(unsent.where(Frame.added_at > newest) if newest else unsent).scalar_one()
