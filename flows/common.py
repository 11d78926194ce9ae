"""What every flow shares."""

import logging
from functools import partial

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from pipeline.app.opening import open_store

__all__ = ["job", "open_store", "step"]

# Here, because a scheduled or delegated run has a process of its own, and Prefect sets no level for our logger.
logging.getLogger("helmetloop").setLevel(logging.INFO)

# The catalog holds the state. A cached or stored result could only skip a side effect.
job = partial(flow, persist_result=False)
step = partial(task, cache_policy=NO_CACHE, persist_result=False)
