"""Alarms, and marking them true or false."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.app.alarm_marks import Filter, false_alarm_rates, mark_alarm, marked_alarms
from pipeline.app.mutes import silences
from pipeline.core.watching import AlarmId
from pipeline.web.console.access import Engineer
from pipeline.web.console.pages import PageNumber, go_to, new_router, render
from pipeline.web.settings import CurrentStore

router = new_router()

ALARMS_SHOWN = 12


@router.get("/alarms")
def alarms(
    request: Request, store: CurrentStore, shown: Filter = "all", camera: str = "", page: PageNumber = 1
) -> Response:
    """The newest alarms, and the week's false alarms per camera-day."""
    rows = marked_alarms(store, shown, camera, (page - 1) * ALARMS_SHOWN, ALARMS_SHOWN + 1)
    return render(
        request,
        "alarms",
        alarms=rows[:ALARMS_SHOWN],
        rates=false_alarm_rates(store, camera),
        mutes=[mute for mute in silences(store) if camera in ("", mute.camera)],
        zones={name: plant.timezone for name, plant in store.workspace.site.plants.items()},
        shown=shown,
        camera=camera,
        page=page,
        more=len(rows) > ALARMS_SHOWN,
    )


@router.post("/alarms/{alarm}/mark")
def mark(
    request: Request, store: CurrentStore, user: Engineer, alarm: AlarmId, genuine: Annotated[bool, Form()]
) -> Response:
    """The query is that of the list, to which the browser goes back."""
    mark_alarm(store, alarm, genuine, user.name)
    return go_to(f"/alarms?{request.url.query}#alarm-{alarm}")
