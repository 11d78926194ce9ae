"""A device and a model that fails on it, against the real hub."""

import sys

import pytest

from pipeline.edge.probation import MAX_DEATHS, Probation
from pipeline.edge.runtime import ERRORS_IN_A_ROW, WAITING_FRAMES
from pipeline.inference.bundle import MATCHER_FILE
from pipeline.release.decisions import approve
from pipeline.release.devices import device_states
from pipeline.simulation.devices import SimulatedDevice
from tests.support import trials
from tests.support.fleet import Fleet, bad_bundle, rollout, save_frames, shift
from tests.support.kills import kill_at_each_step


@pytest.fixture
def device(hub, releases, tmp_path):
    (releases.store.workspace.root / "site.yaml").write_text("fleets: [default, north]\nrollout: {people: 12}")
    device = SimulatedDevice(tmp_path / "device", hub.token())
    device.poll()
    return device


def start_rollout(releases, bundle=None):
    approve(releases.store, model := releases.candidate(bundle=bundle), "default", "ann", "")
    return model


def broken(*_):
    raise RuntimeError("out of memory")


def test_agent_killed_at_each_step_of_an_update_restarts_on_a_working_model(device, releases, tmp_path):
    model, frames, found = releases.ship(), save_frames(tmp_path / "frames", shift(1)), []
    for restarted in kill_at_each_step(device.folder.root, model, frames, tmp_path):
        (seen,) = restarted.watch(shift(1))
        found.append((seen.model, len(seen.detections)))
        assert restarted.poll(shift(1))[0].model == model
    assert set(found) == {(releases.starter.id, 4), (model, 4)}
    assert len(found) > 10


def test_champion_that_fails_on_frames_is_left_until_a_resume(hub, device, releases, tmp_path):
    model = releases.ship(bundle=bad_bundle("crashes on frames", tmp_path / "bad"))
    assert device.poll(shift(ERRORS_IN_A_ROW)) == [None] * ERRORS_IN_A_ROW
    restarted = SimulatedDevice(device.folder.root)
    assert restarted.poll(shift(1))[0].model == releases.starter.id
    (row,) = device_states(hub.store)
    assert row["state"] == "lagging"
    assert "edge resume" in row["problems"][0]
    restarted.folder.resume()
    restarted.poll()
    assert restarted.runtime.model == model


def test_frames_on_which_every_model_fails_blame_none(device, releases):
    model = releases.ship()
    device.poll()
    for _ in range(ERRORS_IN_A_ROW):
        device.runtime.observe("camera", broken, 0)
    assert device.poll(shift(1))[0].model == model


def test_canary_that_fails_goes_back_with_no_hub_and_the_hub_follows(hub, device, releases):
    model = start_rollout(releases)
    device.poll(shift())
    assert device.poll(shift(1))[0].model == model

    def look(detector, floor):
        return broken() if detector.bundle.id == model else (detector.candidates(shift(1)[0], floor), True)

    for _ in range(ERRORS_IN_A_ROW):
        device.runtime.observe("camera", look, 0)
    device.link.follow()
    assert device.watch(shift(1))[0].model == releases.starter.id
    device.poll()
    assert "could not run it: out of memory" in rollout(hub.store)["detail"]


def test_edge_rollback_in_a_canary_pins_the_champion_across_a_restart(hub, device, releases):
    start_rollout(releases)
    device.poll(shift())
    device.poll()
    device.folder.roll_back()
    assert device.poll(shift(1))[0].model == releases.starter.id
    assert SimulatedDevice(device.folder.root).poll(shift(1))[0].model == releases.starter.id
    assert rollout(hub.store)["status"] == "paused"


def test_shadow_that_lags_skips_frames_and_holds_up_none(device, releases):
    start_rollout(releases)
    device.poll()
    pixels, runtime = shift(1)[0], device.runtime
    for second in range(3 * WAITING_FRAMES):
        seen = runtime.observe("camera", lambda model, floor: (model.candidates(pixels, floor), True), second)
        assert seen.model == releases.starter.id
    for _ in range(3 * WAITING_FRAMES):
        runtime.compare()
    counts = runtime.report(False, {}, 1).comparison
    assert (counts.frames, counts.candidate.people, counts.candidate.bare) == (WAITING_FRAMES, 4, 1)


def test_candidate_that_kills_the_agent_is_dropped_but_clean_restarts_are_no_deaths(hub, device, releases):
    start_rollout(releases)
    device.poll()
    for _ in range(2 * MAX_DEATHS):
        Probation(device.folder).review(stopping=True)
        Probation(device.folder).count_start()
    for _ in range(MAX_DEATHS):
        assert device.folder.read().trial
        Probation(device.folder).count_start()
    assert SimulatedDevice(device.folder.root).poll(shift(1))[0].model == releases.starter.id
    assert "the agent died 3 times" in rollout(hub.store)["detail"]


def test_matcher_arrives_and_a_runtime_that_does_not_load_is_not_taken(device, releases, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    site = "fleets: [default, north]\nruntimes: {default: {runtime: %s}}"
    (releases.store.workspace.root / "site.yaml").write_text(site % "openvino")
    model = releases.ship(bundle=releases.bundle().with_extra(MATCHER_FILE, b"matcher", tmp_path / "both"))
    assert device.poll(shift(1))[0].bundle.read_files()[MATCHER_FILE] == b"matcher"
    assert (device.runtime.model, device.runtime.running.detector.runtime) == (model, "onnxruntime")
    (releases.store.workspace.root / "site.yaml").write_text(site % "onnxruntime-cpu")
    releases.ship()
    device.poll()
    assert device.runtime.running.detector.runtime == "onnxruntime-cpu"


@pytest.mark.parametrize(("kind", "stage", "served"), [("too slow", "shadow", 0), ("blind at dusk", "canary", 1)])
def test_bad_model_gets_no_further_than_the_canary(hub, releases, tmp_path, monkeypatch, kind, stage, served):
    if kind == "too slow":  # on any processor
        monkeypatch.setattr("pipeline.release.judging.LATENCY_SLACK_MS", 10)
    fleet = Fleet(hub, tmp_path / "fleet", simulated=2)
    fleet.poll()
    ended = trials.release(fleet, releases, bad_bundle(kind, tmp_path / "bad"), kind)
    assert (ended["status"], ended["stage"], ended["served"]) == ("rolled back", stage, served)
