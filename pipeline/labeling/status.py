"""How the labelling queue stands, from the catalog alone."""

from sqlalchemy import func, select

from pipeline.store.store import Store
from pipeline.store.tables.labeling import LabelTask


def queue_state(store: Store) -> dict[str, int]:
    """How many tasks were `waiting`, `labelled`, `skipped` and `invalid` at the last sync."""
    by_state = select(LabelTask.state, func.count()).where(LabelTask.frame_id.is_not(None)).group_by(LabelTask.state)
    with store.read() as session:
        counts: dict[str, int] = dict(session.execute(by_state).all())
    return {state: counts.get(state, 0) for state in ("waiting", "labelled", "skipped", "invalid")}
