"""What every flow shares."""

from functools import partial

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from pipeline.core.workspace import Workspace
from pipeline.store.store import Store

# The catalog holds the state. A cached or stored result could only skip a side effect.
job = partial(flow, persist_result=False)
step = partial(task, cache_policy=NO_CACHE, persist_result=False)


def open_store() -> Store:
    """The store of the workspace that this process runs in, with its settings as they are now."""
    return Store(Workspace.find())
