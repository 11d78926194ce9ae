"""The label flow."""

from typing import Any

from flows.common import job, open_store, step
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.status import queue_state
from pipeline.labeling.sync import sync_labels
from pipeline.services.addresses import endpoint


@job()
def label() -> dict[str, Any]:
    """Fetch finished labels from Label Studio, and send it the frames that are new."""
    store = open_store()
    server = endpoint(store.workspace, "label-studio")
    # Closures keep the server's login out of the parameters that Prefect records.
    synced = step(lambda: sync_labels(store, server), name="sync")()
    queued = step(lambda: queue_frames(store, server), name="queue")()
    return {**synced, **queued, "waiting": queue_state(store)["waiting"]}
