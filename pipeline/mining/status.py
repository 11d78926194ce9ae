"""Each camera's health, as the harvests left it."""

from typing import Any

from sqlalchemy import select

from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState


def camera_states(store: Store) -> list[dict[str, Any]]:
    """For each camera of `site.yaml`: `name`, `plant`, `state`, `cause`, and ISO `last_frame_at` and `checked_at`.

    The state is `ok`, `disabled`, `not read yet` or a `Fault`. No camera is contacted.
    """
    with store.read() as session:
        rows = {row.name: row for row in session.scalars(select(CameraState))}
    states = []
    for camera in store.workspace.site.cameras:
        row = rows.get(camera.name) or CameraState(state="not read yet", cause="")
        states.append(
            {
                "name": camera.name,
                "plant": camera.plant,
                "state": row.state if camera.enabled else "disabled",
                "cause": row.cause if camera.enabled else "",
                "last_frame_at": row.last_frame_at and row.last_frame_at.isoformat(),
                "checked_at": row.checked_at and row.checked_at.isoformat(),
            }
        )
    return states
