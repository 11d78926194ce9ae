"""The first page."""

from datetime import timedelta

from fastapi import Request, Response
from sqlalchemy import select

from pipeline.app.alarm_marks import false_alarm_rates
from pipeline.app.mutes import silences
from pipeline.app.trends import champion_verdicts, labelling_pace
from pipeline.release.candidates import list_releases
from pipeline.release.devices import device_states
from pipeline.store.tables.base import now
from pipeline.store.tables.release import Decision
from pipeline.web.console import answers
from pipeline.web.console.cameras import camera_rows
from pipeline.web.console.pages import new_router, render
from pipeline.web.console.releases import fleet_rows, model_names, with_evidence, worst_first
from pipeline.web.console.tools import tool_links
from pipeline.web.settings import CurrentStore

router = new_router()

ROLLBACK_SHOWN = timedelta(days=1)


@router.get("/")
def overview(request: Request, store: CurrentStore) -> Response:
    """Rollouts and rollbacks, if there are any, and then the four answers."""
    cameras, devices, pace = camera_rows(store), worst_first(device_states(store)), labelling_pace(store)
    releases, lines = list_releases(store), champion_verdicts(store)
    recent = select(Decision).where(Decision.action == "rollback", Decision.at > now() - ROLLBACK_SHOWN)
    with store.read() as session:
        rollbacks = {row.fleet: row for row in session.scalars(recent.order_by(Decision.id))}
    return render(
        request,
        "overview",
        fleets=fleet_rows(store),
        rollbacks=rollbacks,
        name_of=model_names(store),
        health=answers.health([row["tone"] for row in cameras], [row["tone"] for row in devices]),
        cameras=cameras,
        devices=devices,
        mutes=silences(store),
        labelling=answers.labelling(pace),
        pace=pace,
        pending=with_evidence(store, [row for row in releases if row["status"] == "pending"]),
        trends={fleet: (answers.improvement(verdicts), verdicts) for fleet, verdicts in lines.items()},
        false_alarms=false_alarm_rates(store),
        tools=tool_links(request, store),
    )
