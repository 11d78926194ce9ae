"""Moving rollouts on, or back, by what devices report. The hub does this as reports arrive, and the flow does too."""

from sqlalchemy.orm import Session

from pipeline.core.settings.site import Site
from pipeline.release import stages
from pipeline.release.assessment import Assessment, assess
from pipeline.release.devices import is_silent, last_report
from pipeline.release.signing import publishing
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Action, Decision, Device, Rollout

AUTOMATIC = "helmetloop"
"""Who the audit log names for a step that no person took."""


def steer(store: Store) -> None:
    """Take the step that is due in each fleet, if any."""
    with store.read() as session:
        if not (rollouts := stages.open_rollouts(session)):
            return
        site = stages.latest_site(store)
        due = [fleet for fleet, row in rollouts.items() if _is_due(session, row, assess(session, row, site))]
    for fleet in due:
        # Judged again under the lock: a manager or another report may have come first.
        with publishing(store) as session:
            if rollout := stages.open_rollouts(session).get(fleet):
                _step(session, rollout, site)


def _is_due(session: Session, rollout: Rollout, found: Assessment) -> bool:
    if found.members:
        return bool(found.breaches) or found.passed
    return not rollout.paused_by and bool(stages.eligible_devices(session, rollout))


def _step(session: Session, rollout: Rollout, site: Site) -> None:
    found = assess(session, rollout, site)
    if not _is_due(session, rollout, found):
        return
    if found.breaches:
        _withdraw(session, rollout, f"Breach in {stages.stage_name(rollout)}. {found.breaches[0]}")
        return
    devices = stages.eligible_devices(session, rollout)
    if not found.members:  # all were excluded or revoked, so others take their place
        _enter(session, rollout, min(rollout.stage, stages.CANARY), devices, site, "Its devices are gone.")
        return
    new, old = found.counts.candidate, found.counts.champion
    summary = (
        f"In {stages.stage_name(rollout)} it saw {new.people} people and {new.bare} bare heads, "
        f"and the champion {old.people} and {old.bare}."
    )
    if not rollout.approved:
        stages.close(rollout, "done", summary)
        _log(session, rollout, "finish", summary)
    elif rollout.stage != stages.SHADOW and len(found.members) == len(devices):
        stages.promote(session, rollout, summary)
        _log(session, rollout, "promote", summary)
    else:
        _enter(session, rollout, rollout.stage + 1, devices, site, summary)


def _enter(session: Session, rollout: Rollout, stage: int, devices: list[Device], site: Site, why: str) -> None:
    names = [device.name for device in sorted(devices, key=_rank)]
    if stage != stages.SHADOW:
        serving = [name for name in names if name in rollout.devices] if stage > stages.CANARY else []
        others = [name for name in names if name not in serving]
        names = [*serving, *others][: stages.next_size(site.rollout, len(serving), len(names))]
    stages.enter(rollout, stage, names)
    _log(session, rollout, "advance", f"{why} Next is {stages.stage_name(rollout)}, on {len(names)} of {len(devices)}.")


def _rank(device: Device) -> tuple[bool, int]:
    """Devices that can answer come first, and the busiest of those, so that no canary watches an empty room."""
    report = last_report(device)
    return is_silent(device, report) or report.pinned, -report.comparison.candidate.people if report.comparison else 0


def _withdraw(session: Session, rollout: Rollout, cause: str) -> None:
    if not rollout.approved:  # it never served, so a manager may still overrule this
        stages.close(rollout, "ended", cause)
        _log(session, rollout, "reject", cause)
        return
    fleet, decision = session.get_one(Fleet, rollout.fleet), _log(session, rollout, "rollback", cause)
    decision.incumbent, decision.incumbent_proven = fleet.champion, fleet.proven
    stages.close_barred(session, rollout.model, cause)


def _log(session: Session, rollout: Rollout, action: Action, reason: str) -> Decision:
    decision = Decision(action=action, by=AUTOMATIC, reason=reason, fleet=rollout.fleet, model=rollout.model)
    session.add(decision)
    return decision
