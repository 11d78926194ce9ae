"""The label flow."""

from typing import Any

from flows.common import job, open_store, step
from pipeline.labeling.model_checks import check_labels, pre_draw
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.review import ask_second_opinions, queue_reviews
from pipeline.labeling.status import queue_state
from pipeline.labeling.sync import sync_labels
from pipeline.labeling.withdraw import withdraw_unwanted
from pipeline.mining.tallies import tally_labels
from pipeline.services.addresses import endpoint


@job()
def label() -> dict[str, Any]:
    """Fetch finished labels from Label Studio, send it the frames that are new, and check the labels."""
    store = open_store()
    server = endpoint(store.workspace, "label-studio")
    # Closures keep the server's login out of the parameters that Prefect records.
    summary: dict[str, Any] = step(lambda: sync_labels(store, server), name="sync")()
    summary["taken_back"] = step(lambda: withdraw_unwanted(store, server), name="take back")()
    summary["drawn_anew"] = step(lambda: pre_draw(store, server), name="pre-draw")()
    summary |= step(lambda: queue_frames(store, server), name="queue")()
    summary["doubled"] = step(lambda: ask_second_opinions(store, server), name="second opinions")()
    summary |= step(lambda: check_labels(store), name="check labels")()
    summary["sent_to_review"] = step(lambda: queue_reviews(store, server), name="review")()
    step(lambda: tally_labels(store), name="count")()  # after a correction that is slow, and `status` should not wait
    state = queue_state(store)
    return summary | {"waiting": state["waiting"], "to_review": state["to_review"]}
