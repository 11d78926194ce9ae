"""Keeping the annotators' queue bounded. Only hard cases are ever evicted: never the audit, and never a drill."""

from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import exists, or_, update

from pipeline.mining.budget import BATCH, drifting_cameras, read_offers
from pipeline.mining.selection import fair_order
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PUT_ASIDE


def trim_queue(store: Store) -> int:
    """Evict the unlabelled hard cases past `max_queue`, keeping the best, fairly. Returns how many went."""
    limit, queued = store.workspace.site.harvest.max_queue, Frame.standing == "queued"
    labelled = exists().where(Annotation.frame_id == Frame.id)
    with store.write() as session:
        session.execute(update(Frame).where(queued, or_(labelled, PUT_ASIDE)).values(standing=None))
        offers = read_offers(session, Frame, queued)
        if len(offers) <= limit:
            return 0
        latest = datetime.fromtimestamp(max(offer.seconds for offer in offers), UTC)
        order = fair_order(offers, {}, drifting=drifting_cameras(session, latest, latest))
        evicted = [offer.id for offer in islice(order, limit, None)]
        for start in range(0, len(evicted), BATCH):
            batch = Frame.id.in_(evicted[start : start + BATCH])
            session.execute(update(Frame).where(queued, batch).values(standing="evicted"))
    return len(evicted)
