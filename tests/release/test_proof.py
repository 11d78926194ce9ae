"""100 simulated devices and 3 real agent processes around one real hub. Each test leaves them on the champion."""

import pytest

from pipeline.core.workspace import Workspace
from tests.support import trials
from tests.support.fleet import Fleet, bad_bundle
from tests.support.releases import Hub, Releases, wait_for

SOME = ["device-000", "device-001"]
"""A poll of all 100 takes seconds. The benchmark makes every one of them refuse each damaged release."""
CAUSES = {
    "blind": "it saw 0 people",
    "misses bare heads": "it saw 0 bare heads",
    "alarms on everything": "it marked",
    "crashes on frames": "it failed on",
}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proof")
    releases = Releases(Workspace(folder), folder)
    # An agent reads its few frames once, so one stall of a busy machine would hold a stage for good.
    (folder / "site.yaml").write_text("rollout: {people: 50, waves: [0.1], slowdown: 100000}")
    return releases


@pytest.fixture(scope="module")
def fleet(releases):
    hub = Hub(releases.store)
    hub.start()
    fleet = Fleet(hub, releases.folder / "fleet", simulated=100, agents=3, poll=1)
    try:
        fleet.poll()
        wait_for(lambda: fleet.running() == {releases.starter.id})
        yield fleet
    finally:
        fleet.close()
        hub.stop()


def test_good_model_reaches_every_device_and_a_rollback_takes_one_poll(fleet, releases):
    ended = trials.release(fleet, releases, releases.bundle())
    assert (ended["status"], ended["stage"], ended["served"]) == ("done", "wave 2", 103)
    back = trials.roll_back(fleet, releases)
    assert (back["polls"], fleet.running(), fleet.blank_frames) == (1, {releases.starter.id}, 0)


@pytest.mark.parametrize(("kind", "cause"), CAUSES.items())
def test_bad_model_is_rolled_back_before_it_serves(fleet, releases, tmp_path, kind, cause):
    ended = trials.release(fleet, releases, bad_bundle(kind, tmp_path))
    assert (ended["status"], ended["stage"], ended["served"], fleet.blank_frames) == ("rolled back", "shadow", 0, 0)
    assert cause in ended["detail"]


@pytest.mark.parametrize("damage", ["tampered", "expired"])
def test_damaged_release_is_refused_while_the_champion_works(fleet, releases, damage):
    assert (trials.serve_damaged(fleet, releases, damage, SOME), fleet.blank_frames) == (5, 0)


def test_cut_network_stops_no_detection(fleet):
    assert (trials.cut_network(fleet, SOME), fleet.blank_frames) == (True, 0)
