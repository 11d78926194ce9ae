"""What the proof puts a fleet through. The tests assert on the results, and the benchmark prints them."""

import time
from datetime import timedelta
from unittest.mock import patch

from pipeline.release import signing, stages
from pipeline.release.decisions import approve, reject
from pipeline.release.judging import MIN_TIMED, TIMED_FOR_PROOF
from pipeline.release.rollback import rollback
from tests.support.fleet import rollout, shift
from tests.support.releases import wait_for

DAMAGE = ("tampered", "truncated", "replayed", "expired")
MAX_PASSES = 20


def release(fleet, releases, bundle, kind="good"):
    """Approve a bundle and poll until its rollout ends. For one `kind`, the light fades after the shadow."""
    store, polled = releases.store, set()
    approve(store, releases.candidate(bundle=bundle), "default", "ann", "")
    for _ in range(MAX_PASSES):
        if (stage := _open(store)) is None:
            break
        dusk = kind == "blind at dusk" and stage.stage != stages.SHADOW
        frames = shift(TIMED_FOR_PROOF if kind == "too slow" else MIN_TIMED, 0.7 if dusk else 1)
        for name in filter(fleet.devices.__contains__, stage.devices):
            fleet.poll(frames, [name])
            polled.add(name)
            if _moved_on(store, stage):
                break
        wait_for(lambda stage=stage: _moved_on(store, stage) or _agents_have_reported(fleet, stage))
    fleet.poll(names=sorted(polled))
    wait_for(lambda: fleet.running() == {store.champion("default")})
    served = len(fleet.served.get(bundle.id, ())) + sum(bundle.id in agent.served() for agent in fleet.agents.values())
    return rollout(store) | {"served": served}


def roll_back(fleet, releases):
    """The polls that it takes the simulated devices to go back, and the seconds that it takes the agents."""
    started, done = time.monotonic(), rollback(releases.store, "ann")
    restored = done["restored"]["default"]
    wait_for(lambda: all(report.running == restored for report in fleet.reports(fleet.agents)))
    seconds, polls = time.monotonic() - started, 0
    while fleet.running() != {restored} and polls < MAX_PASSES:
        fleet.poll(shift(1))
        polls += 1
    return {"polls": polls, "agent_seconds": seconds}


def serve_damaged(fleet, releases, damage, names=None):
    """How many devices and agents refuse a damaged release and say so."""
    hub, store, bundle = fleet.hub, releases.store, releases.bundle()
    names, network = names or list(fleet.devices), bundle.read_files()["model.onnx"]
    if damage == "replayed":
        with store.read() as session:
            old = signing.read_metadata(session, "timestamp")
        signing.publish(store)
        fleet.poll(names=names)
        wait_for(lambda: all(agent.timestamp() != old for agent in fleet.agents.values()))
        hub.swap["/metadata/timestamp.json"] = old
    elif damage != "expired":
        damaged = network[:-1] + b"?" if damage == "tampered" else network[: len(network) // 2]
        hub.swap[f"/targets/{bundle.manifest.model_sha256}"] = damaged
    with patch.object(signing, "ONLINE_LIFETIME", timedelta(days=-1 if damage == "expired" else 7)):
        approve(store, releases.candidate(bundle=bundle), "default", "ann", "")
    fleet.poll(shift(1), names)
    wait_for(lambda: all(map(_refuses, fleet.reports(fleet.agents))))
    refused = sum(map(_refuses, fleet.reports([*fleet.devices, *fleet.agents])))
    reject(store, bundle.id, "default", "ann", "")
    hub.swap.clear()
    wait_for(lambda: not any(map(_refuses, fleet.reports(fleet.agents))))
    return refused


def cut_network(fleet, names=None):
    """Devices poll a hub that is gone, and then one that is back. Returns whether the agents lived through it."""
    fleet.hub.stop()
    fleet.poll(shift(1), names)
    wait_for(lambda: all("no answer from the hub" in agent.log.read_text() for agent in fleet.agents.values()))
    fleet.hub.start()
    return all(agent.process.poll() is None for agent in fleet.agents.values())


def _open(store):
    with store.read() as session:
        return stages.open_rollouts(session).get("default")


def _moved_on(store, stage):
    return getattr(_open(store), "stage_id", None) != stage.stage_id


def _agents_have_reported(fleet, stage):
    comparisons = [report.comparison for report in fleet.reports(fleet.agents.keys() & stage.devices)]
    return all(seen and seen.trial.stage == stage.stage_id and seen.frames >= MIN_TIMED for seen in comparisons)


def _refuses(report):
    return not report.comparison and any(problem.startswith("Updates") for problem in report.problems)
