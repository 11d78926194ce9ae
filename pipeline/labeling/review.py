"""Second opinions, and the queue of labels that are in doubt."""

from sqlalchemy import exists, func, select, update

from pipeline.core.detections import Detections
from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import BATCH, batches, call, explained, logins, tasks_by_id
from pipeline.labeling.project import open_project
from pipeline.labeling.sending import Brief, send_tasks
from pipeline.labeling.tasks import live, reconcile_tasks, remove_tasks
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, REVIEW, LabelProject, LabelTask, Opinion, Review, WithdrawnFrame

MAX_DOUBLED = 500
"""In one run, since each takes a request."""
CAUSES = {
    "disagreement": (0.9, "review: annotations disagree on the grey boxes"),
    "contradiction": (0.6, "review: a later model disputes the grey boxes"),
    "rushed": (0.3, "review: a model's boxes were accepted very fast; check them all"),
}
"""Each one's priority, and its reason in words."""


def ask_second_opinions(store: Store, server: Endpoint) -> int:
    """Open `double_share` of the labelled tasks to a second person, and return how many this run did.

    The frame's hash decides, so no model has a say, and the first person cannot know. It waits for two annotators.
    """
    bound = round(store.workspace.site.labeling.double_share * 0xFFFFF)
    people = select(func.count(Opinion.annotator.distinct())).where(Opinion.frame_id == LabelTask.frame_id)
    chosen = select(LabelTask.id).where(
        *(live(PROJECT), LabelTask.state == "labelled", LabelTask.doubled_at.is_(None)),
        *(LabelTask.frame_id < f"{bound:05x}", people.scalar_subquery() == 1),
    )
    with explained(server), lease(store, PROJECT, wait=True):
        client, project = open_project(store, server)
        with store.read() as session:
            ids = session.scalars(chosen.order_by(LabelTask.id.desc()).limit(MAX_DOUBLED)).all()
            active = set(session.scalars(select(Opinion.annotator).distinct()))
        if not ids or len(active | (set(logins(client).values()) - {client.users.whoami().email})) < 2:
            return 0
        present = [task["id"] for page in tasks_by_id(client, project, "updated_at", ids) for task in page]
        for id in present:
            # Label Studio then offers the task again, to anybody but its annotator, and shows nobody's boxes.
            call(client, "PATCH", f"api/tasks/{id}/", json={"overlap": 2, "is_labeled": False})
        with store.write() as session:
            session.execute(update(LabelTask).where(live(PROJECT), LabelTask.id.in_(present)).values(doubled_at=now()))
    return len(present)


def queue_reviews(store: Store, server: Endpoint) -> int:
    """Give each doubted label one task in the review project, which is made on first need. Returns how many are new.

    The task of a doubt that has since changed or gone is taken back.
    """
    with explained(server), lease(store, PROJECT, wait=True):
        _remove_outdated(store, server)
        unsent = select(Review, Annotation.covers).join(Annotation, Annotation.frame_id == Review.frame_id)
        unsent = unsent.where(
            # One that was sent and has no task lost it with its project.
            (Review.state == "due") | ((Review.state == "sent") & Review.reviewer.is_(None)),
            ~exists().where(LabelTask.project == REVIEW, LabelTask.frame_id == Review.frame_id),
            ~exists().where(WithdrawnFrame.frame_id == Review.frame_id),
        )
        with store.read() as session:
            reviews = {review.frame_id: (review, covers) for review, covers in session.execute(unsent)}
        ordered = sorted(filter(store.frames.has, reviews), key=lambda id: CAUSES[reviews[id][0].cause], reverse=True)

        def brief(frame: Frame) -> Brief:
            review, covers = reviews[frame.id]
            priority, reason = CAUSES[review.cause]
            classes = [name for name in store.workspace.params.classes if name in covers]
            return Brief(reason, priority, Detections.from_rows(review.boxes), classes)

        send_tasks(store, server, REVIEW, ordered, brief)
        with store.write() as session:
            for ids in batches(ordered, BATCH):
                session.execute(update(Review).where(Review.frame_id.in_(ids)).values(state="sent"))
    return len(ordered)


def _remove_outdated(store: Store, server: Endpoint) -> None:
    with store.read() as session:
        if not session.get(LabelProject, REVIEW):
            return
    client, project = open_project(store, server, REVIEW)
    reconcile_tasks(store, client, project, REVIEW)
    outdated = select(LabelTask.id).join(Review, Review.frame_id == LabelTask.frame_id)
    with store.read() as session:
        ids = session.scalars(outdated.where(LabelTask.project == REVIEW, Review.state != "sent")).all()
    remove_tasks(store, client, project, REVIEW, ids)
