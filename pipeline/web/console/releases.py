"""Candidates and their evidence, rollouts, and a release manager's decisions on both."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import AfterValidator
from sqlalchemy import ColumnElement, select

from pipeline.app.assignments import assignments
from pipeline.core.errors import UserError
from pipeline.evaluation.verdict import Verdict
from pipeline.release import controls, decisions
from pipeline.release.candidates import attempts, deciding_verdicts, find_model, list_releases
from pipeline.release.devices import device_states
from pipeline.release.rollback import earlier_champion, rollback
from pipeline.release.rollout import fleet_progress
from pipeline.release.stages import open_rollouts
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet, Model
from pipeline.store.tables.release import Decision, Judgement
from pipeline.web.console.access import Manager
from pipeline.web.console.answers import device_tone
from pipeline.web.console.pages import PageNumber, go_to, new_router, render
from pipeline.web.console.tools import tool_links
from pipeline.web.console.wording import by_urgency
from pipeline.web.settings import CurrentStore

router = new_router()

ROWS_SHOWN = 20
REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"

# A reason ends up on a terminal too, in `release log`.
Text = Annotated[str, Form(max_length=1000), AfterValidator(lambda text: "".join(filter(str.isprintable, text)))]


def model_names(store: Store) -> Callable[[str | None], str]:
    """What people call a model: its MLflow version, or else the start of its id."""
    with store.read() as session:
        versions = dict(session.execute(select(Model.id, Model.mlflow_version)).all())
    return lambda model: f"v{version}" if (version := versions.get(model or "")) else (model or "")[:12]


def with_evidence(store: Store, releases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows of `list_releases`, each with its `evidence`: a `Verdict`, or None for a starter model."""
    with store.read() as session:
        verdicts = deciding_verdicts(session)
    found = (verdicts.get((row["model"], row["fleet"])) for row in releases)
    return [
        row | {"evidence": verdict and Verdict.model_validate(verdict.evidence)}
        for row, verdict in zip(releases, found, strict=True)
    ]


def fleet_rows(store: Store) -> dict[str, dict[str, Any]]:
    """`fleet_progress`, with the manager it was `paused_by`. Resume cannot end a pause that a device causes."""
    with store.read() as session:
        pausers = {fleet: rollout.paused_by for fleet, rollout in open_rollouts(session).items()}
    return {name: fleet | {"paused_by": pausers.get(name)} for name, fleet in fleet_progress(store).items()}


def worst_first(devices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows of `device_states`, each with its `tone`. After the faults come those that take part in a rollout."""
    taking_part_first = sorted(devices, key=lambda device: device["part"] is None)
    return by_urgency([device | {"tone": device_tone(device)} for device in taking_part_first])


@router.get("/releases")
def releases(request: Request, store: CurrentStore, page: PageNumber = 1) -> Response:
    """Each fleet, and every model that was judged."""
    rows = list_releases(store)[(page - 1) * ROWS_SHOWN :]
    return render(
        request,
        "releases",
        fleets=fleet_rows(store),
        releases=with_evidence(store, rows[:ROWS_SHOWN]),
        name_of=model_names(store),
        page=page,
        more=len(rows) > ROWS_SHOWN,
    )


@router.get("/log")
def log(request: Request, store: CurrentStore, page: PageNumber = 1) -> Response:
    """The audit log, newest first."""
    entries = _decisions(store, page=page)
    more = len(entries) == ROWS_SHOWN
    return render(request, "log", entries=entries, name_of=model_names(store), page=page, more=more)


@router.get("/models/{model}/{fleet}")
def candidate(request: Request, store: CurrentStore, model: str, fleet: str) -> Response:
    """The evidence on one model for one fleet."""
    model = find_model(store, model)
    rows = [row for row in list_releases(store) if row["model"] == model]
    own = [row for row in rows if row["fleet"] == fleet]
    if not own:
        raise HTTPException(404, f"Model {model[:12]} was not judged for fleet {fleet!r}.")
    (release,) = with_evidence(store, own)
    return render(
        request,
        "candidate",
        release=release,
        elsewhere=[row for row in rows if row not in own],
        attempts=release["evidence"] and attempts(store, release["evidence"].test_set),
        fleet=fleet_rows(store)[fleet],
        entries=_decisions(store, Decision.model == model, Decision.fleet == fleet),
        name_of=model_names(store),
        tools=tool_links(request, store),
    )


@router.get("/reports/{verdict}")
def report(store: CurrentStore, verdict: str) -> Response:
    """The gate's own page, which holds its style and pictures, in a sandbox."""
    with store.read() as session:
        digest = session.scalar(select(Judgement.report).where(Judgement.id == verdict))
    if digest is None:
        raise HTTPException(404, "There is no such verdict.")
    return HTMLResponse(store.artifacts.get(digest), headers={"Content-Security-Policy": REPORT_POLICY})


@router.get("/fleets/{fleet}")
def fleet_page(request: Request, store: CurrentStore, fleet: str) -> Response:
    """One fleet's rollout and devices."""
    store.champion(fleet)
    predecessor = None
    with store.read() as session, suppress(UserError):
        predecessor, _ = earlier_champion(session, session.get_one(Fleet, fleet))
    return render(
        request,
        "fleet",
        name=fleet,
        fleet=fleet_rows(store)[fleet],
        predecessor=predecessor,
        devices=worst_first([device for device in device_states(store) if device["fleet"] == fleet]),
        cameras=assignments(store),
        entries=_decisions(store, Decision.fleet == fleet, Decision.action != "enroll"),
        name_of=model_names(store),
    )


@router.post("/models/{model}/{fleet}/approve")
def approve(
    store: CurrentStore,
    user: Manager,
    model: str,
    fleet: str,
    reason: Text = "",
    override: Annotated[bool, Form()] = False,
) -> Response:
    """Start the rollout, and follow it."""
    decisions.approve(store, model, fleet, user.name, reason, override)
    return go_to(f"/fleets/{fleet}?done=approved")


@router.post("/models/{model}/{fleet}/shadow")
def shadow(store: CurrentStore, user: Manager, model: str, fleet: str, reason: Text = "") -> Response:
    """Try a candidate beside the champion."""
    decisions.shadow(store, model, fleet, user.name, reason)
    return go_to(f"/fleets/{fleet}?done=shadow")


@router.post("/models/{model}/{fleet}/reject")
def reject(store: CurrentStore, user: Manager, model: str, fleet: str, reason: Text = "") -> Response:
    """Turn a candidate down."""
    decisions.reject(store, model, fleet, user.name, reason)
    return go_to(f"/models/{model}/{fleet}?done=rejected")


@router.post("/models/{model}/{fleet}/rollback")
def roll_back(store: CurrentStore, user: Manager, model: str, fleet: str, reason: Text = "") -> Response:
    """It names the model, so a second click, or a page that is out of date, cannot bar a good one."""
    rollback(store, user.name, reason, fleet, model)
    return go_to(f"/fleets/{fleet}?done=rollback")


@router.post("/fleets/{fleet}/pause")
def pause(store: CurrentStore, user: Manager, fleet: str) -> Response:
    """Keep the rollout in its stage."""
    controls.pause(store, fleet, user.name)
    return go_to(f"/fleets/{fleet}")


@router.post("/fleets/{fleet}/resume")
def resume(store: CurrentStore, user: Manager, fleet: str) -> Response:
    """End a manager's pause."""
    controls.resume(store, fleet, user.name)
    return go_to(f"/fleets/{fleet}")


@router.post("/devices/{device}/exclude")
def exclude(store: CurrentStore, user: Manager, device: str, reason: Text) -> Response:
    """Let the rollout go on without a device."""
    return go_to(f"/fleets/{controls.exclude(store, [device], user.name, reason)['fleet']}")


def _decisions(store: Store, *conditions: ColumnElement[bool], page: int = 1) -> list[Decision]:
    query = select(Decision).where(*conditions).order_by(Decision.id.desc())
    with store.read() as session:
        return list(session.scalars(query.offset((page - 1) * ROWS_SHOWN).limit(ROWS_SHOWN)))
