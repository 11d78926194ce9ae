"""The flow that starts a retrain early."""

from typing import Any

from flows.common import job, open_store
from flows.retrain import retrain
from pipeline.mining.status import drift_alerts


@job()
def drift() -> dict[str, Any]:
    """Retrain now, if a camera has drifted and enough of its frames have been labelled since."""
    cameras = [alert["camera"] for alert in drift_alerts(open_store()) if alert["retrain"]]
    if not cameras:
        return {"skipped": "No camera has both drifted and enough new labels."}
    return {"drifted": cameras, **retrain()}
