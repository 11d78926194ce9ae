"""The retention flow."""

from typing import Any

from flows.common import job, open_store, step
from pipeline.app.alarms import expire_alarm_media
from pipeline.app.forget import check_finished, finish_erasures
from pipeline.app.retention import expire_frames, sweep_spares


@job()
def retention() -> dict[str, Any]:
    """Finish erasures, and delete old alarm pictures and unlabelled frames."""
    store = open_store()
    left = step(lambda: finish_erasures(store), name="erasures")()
    alarms = step(lambda: expire_alarm_media(store), name="alarms")()
    spares = step(lambda: sweep_spares(store), name="spares")()
    uploaded = step(lambda: store.frames.upload_missing() + store.artifacts.upload_missing(), name="upload")()
    expired, left_on_disk = step(lambda: expire_frames(store), name="frames")()
    check_finished(left.pending)
    unreached = [*left.unreached, *left_on_disk]
    return {"expired": expired, "alarms": alarms, "spares": spares, "uploaded": uploaded, "unreached": unreached}
