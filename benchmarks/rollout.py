"""A fleet of simulated devices and real agents is put through good, bad and damaged releases.

    python -m benchmarks.rollout

The hub, the signatures and the bundles are real, on loopback, and the rollout settings are the defaults. The models are
tiny networks that score coloured squares, so that it is known what each should see. It needs no data.
"""

import logging
import tempfile
import time
from itertools import chain
from pathlib import Path

import typer

from pipeline.cli.output import note, print_table
from pipeline.core.workspace import Workspace
from tests.support import trials
from tests.support.fleet import Fleet, bad_bundle, save_frames, shift
from tests.support.kills import kill_at_each_step
from tests.support.releases import Hub, Releases, wait_for

BAD_MODELS = ("blind", "misses bare heads", "alarms on everything", "too slow", "crashes on frames", "blind at dusk")


def main(simulated: int = 100, agents: int = 3, poll: float = 2):
    """Print what became of each release."""
    logging.getLogger("pipeline.edge").setLevel(logging.ERROR)
    started, rows = time.monotonic(), []
    with tempfile.TemporaryDirectory() as scratch:
        releases = Releases(Workspace(Path(scratch)), Path(scratch))
        hub = Hub(releases.store)
        hub.start()
        fleet = Fleet(hub, releases.folder / "fleet", simulated, agents, poll)
        try:
            fleet.poll()
            wait_for(lambda: fleet.running() == {releases.starter.id})
            for row in chain(faults(fleet, releases), models(fleet, releases, poll), kills(fleet, releases)):
                note(f"{time.monotonic() - started:.0f} s  {row[0]}: {row[1]}")
                rows.append(row)
        finally:
            fleet.close()
            hub.stop()
    print_table(["Trial", "Result", "Frames on which a simulated device saw nobody"], rows)
    print(f"{simulated} simulated devices and {agents} agents, {time.monotonic() - started:.0f} s")


def faults(fleet, releases):
    """The network and the files."""
    for damage in trials.DAMAGE:
        yield f"Release: {damage}", f"{trials.serve_damaged(fleet, releases, damage)} refused it", blanks(fleet)
    yield "The network is cut", f"Agents lived through it: {trials.cut_network(fleet)}", blanks(fleet)


def models(fleet, releases, poll):
    """Bad models, a good one, and its rollback."""
    for kind in BAD_MODELS:
        ended = trials.release(fleet, releases, bad_bundle(kind, releases.folder / kind), kind)
        yield f"Model: {kind}", describe(ended), blanks(fleet)
    yield "Model: good", describe(trials.release(fleet, releases, releases.bundle())), blanks(fleet)
    back = trials.roll_back(fleet, releases)
    result = f"Simulated devices: {back['polls']} poll. Agents: {back['agent_seconds'] / poll:.2f} polls of {poll:g} s"
    yield "Rollback", result, blanks(fleet)


def kills(fleet, releases):
    """One agent for each step of an update."""
    device, model = next(iter(fleet.devices.values())).folder.root, releases.ship()
    frames, working, updated, steps = save_frames(releases.folder / "one-frame", shift(1)), 0, 0, 0
    for restarted in kill_at_each_step(device, model, frames, releases.folder):
        (seen,) = restarted.watch(shift(1))
        working += seen is not None and len(seen.detections) > 0
        updated += restarted.poll(shift(1))[0].model == model
        steps += 1
    yield f"SIGKILL at {steps} steps", f"{working} had a model with no hub, {updated} then updated", steps - working


def describe(ended):
    """How a rollout ended."""
    return f"{ended['status']} in {ended['stage']}, having served on {ended['served']}. {ended['detail']}"


def blanks(fleet):
    """Since the last trial."""
    count, fleet.blank_frames = fleet.blank_frames, 0
    return count


if __name__ == "__main__":
    typer.run(main)
