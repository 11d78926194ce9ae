"""What the devices' last reports say about the present stage of a rollout."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from pipeline.core.messages import Comparison, Report
from pipeline.core.settings.site import Site
from pipeline.evaluation.verdict import Verdict
from pipeline.release.devices import is_silent, last_report
from pipeline.release.judging import MIN_TIMED, Finding, Judge, Pooled
from pipeline.release.stages import SHADOW, eligible_devices, trial_of
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Device, Judgement, Rollout

NAMES_SHOWN = 5


@dataclass
class Assessment:
    """Each list holds lines for a release manager."""

    members: list[Device]
    counts: Pooled
    breaches: list[str] = field(default_factory=list)
    pauses: list[str] = field(default_factory=list)
    """What may need a person."""
    waits: list[str] = field(default_factory=list)
    """What more frames should settle."""

    @property
    def passed(self) -> bool:
        """Whether the stage is over."""
        return not (self.breaches or self.pauses or self.waits)

    def add(self, where: str, findings: Iterable[Finding]) -> None:
        """File findings by their level."""
        for finding in findings:
            (self.breaches if finding.level == "breach" else self.waits).append(f"{where} {finding.text}.")


def assess(session: Session, rollout: Rollout, site: Site) -> Assessment:
    """Judge a stage. A device counts only for what it reported under this stage's id, with the right model loaded."""
    members = [device for device in eligible_devices(session, rollout) if device.name in rollout.devices]
    reports = {device.name: last_report(device) for device in members}
    trial = trial_of(rollout)
    expected = rollout.model if trial.serving else session.get_one(Fleet, rollout.fleet).champion
    comparisons = {
        name: report.comparison
        for name, report in reports.items()
        if report.comparison and report.comparison.trial == trial and report.running == expected
    }
    found = Assessment(members, Pooled.of(list(comparisons.values())))
    verdict, settings = Verdict.model_validate(session.get_one(Judgement, rollout.verdict).evidence), site.rollout
    judge = Judge(verdict, settings, site.runtime_of(rollout.fleet).latency_ms)

    if rollout.paused_by:
        found.pauses.append(f"{rollout.paused_by} paused it.")
    if not members:
        found.pauses.append("No device is left to judge it.")
    _check_devices(found, rollout, reports, comparisons)
    for check in (judge.missed_people, judge.missed_heads, judge.extra_heads, judge.extra_people):
        found.add("Across its devices", check(found.counts))
    for name, comparison in comparisons.items():
        found.add(f"On {name}", judge.health(comparison))
        alone = Pooled.of([comparison])
        for finding in (*judge.missed_people(alone), *judge.extra_heads(alone)):
            if finding.level == "breach":
                # In shadow it harms nobody, and at one device the champion may be the one that is wrong.
                (found.pauses if rollout.stage == SHADOW else found.breaches).append(f"On {name} {finding.text}.")
    if found.counts.candidate.people < settings.people:
        found.waits.append(f"The candidate has seen {found.counts.candidate.people} of {settings.people} people.")
    return found


def _check_devices(
    found: Assessment, rollout: Rollout, reports: dict[str, Report], comparisons: dict[str, Comparison]
) -> None:
    paused: dict[str, list[str]] = defaultdict(list)
    waiting: dict[str, list[str]] = defaultdict(list)
    for device in found.members:
        name, report, comparison = device.name, reports[device.name], comparisons.get(device.name)
        if rollout.model in report.failed:
            found.breaches.append(f"{name} could not run it: {report.failed[rollout.model]}")
        elif is_silent(device, report):
            paused["Silent"].append(name)
        elif report.pinned:
            paused["Pinned"].append(name)
        elif comparison is None:
            waiting["Not running this stage yet"].append(name)
        elif min(comparison.candidate.timed, comparison.champion.timed) < MIN_TIMED:
            waiting["Too few frames so far"].append(name)
    found.pauses += [_list(cause, names) for cause, names in paused.items()]
    found.waits += [_list(cause, names) for cause, names in waiting.items()]


def _list(cause: str, names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return f"{cause}: {', '.join(names[:NAMES_SHOWN])}{more}."
