"""A rollout's stages, driven by made-up reports."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sqlalchemy import select, update

from pipeline.core.errors import UserError
from pipeline.core.messages import Comparison, Report, Tally
from pipeline.core.settings.rollout import Rollout as RolloutSettings
from pipeline.core.workspace import Workspace
from pipeline.release import stages
from pipeline.release.audit import audit_log, barred_models, best_earlier_champion
from pipeline.release.candidates import list_releases
from pipeline.release.controls import exclude, pause, resume
from pipeline.release.decisions import approve, reject, shadow
from pipeline.release.devices import device_states, revoke
from pipeline.release.rollback import rollback
from pipeline.release.signing import published_files
from pipeline.release.steering import steer
from pipeline.store.tables.base import now
from pipeline.store.tables.release import Device, Rollout
from tests.support.fleet import rollout
from tests.support.releases import Releases


def tally(people):
    return Tally(boxes=10 * people, people=people, latency_ms=100, timed=20)


class Site:
    """Enrolled devices, which report what a test tells them to."""

    def __init__(self, releases, names="abcd"):
        self.releases, self.store, self.names = releases, releases.store, names
        with self.store.write() as session:
            for name in names:
                secrets = {"token_hash": name, "credential_hash": name, "token_expires_at": now(), "root_version": 1}
                session.add(Device(name=name, fleet="default", **secrets))
        self.tell(names, Report(running=releases.starter.id, poll_seconds=30))

    def approve(self, **more):
        model = self.releases.candidate(**more)
        approve(self.store, model, "default", "ann", "")
        return model

    def tell(self, names, report, age=0):
        values = {"report": report.model_dump(), "reported_at": now() - timedelta(seconds=age)}
        with self.store.write() as session:
            session.execute(update(Device).where(Device.name.in_(list(names))).values(values))

    def report(self, names=None, people=200, champion=None, age=0, **fields):
        """The stage's devices, or some, report on it. Returns the rollout once the hub has acted."""
        with self.store.read() as session:
            row = session.scalars(select(Rollout).order_by(Rollout.id.desc())).first()
        trial, old = stages.trial_of(row), tally(people if champion is None else champion)
        seen = Comparison(trial=trial, frames=1000, errors=0, candidate=tally(people), champion=old)
        running = row.model if trial.serving else self.store.champion("default")
        self.tell(names or row.devices, Report(**{"running": running, **fields}, comparison=seen, poll_seconds=30), age)
        steer(self.store)
        return rollout(self.store)

    def barred(self):
        with self.store.read() as session:
            return barred_models(session)

    def signed(self):
        with self.store.read() as session:
            return published_files(session, "default")


@pytest.fixture
def site(releases):
    return Site(releases)


def test_stages_widen_from_the_busiest_device_and_only_the_last_changes_the_champion(site):
    model, starter = site.approve(), site.releases.starter.id
    site.report("c", people=900)
    assert (now := site.report("abd"))["stage"] == "canary"
    assert [row["state"] for row in device_states(site.store)] == ["waiting", "waiting", "lagging", "waiting"]
    assert {row["model"]: row["status"] for row in list_releases(site.store)}[model] == "rolling out"
    for devices in ("c", "ac", "abcd"):
        assert (now["devices"], site.store.champion("default")) == (list(devices), starter)
        now = site.report()
    assert (now["status"], site.store.champion("default")) == ("done", model)
    assert [row["action"] for row in audit_log(site.store)] == ["approve", "advance", "advance", "advance", "promote"]


def test_empty_scenes_never_advance_a_stage_and_the_count_may_be_edited_meanwhile(site):
    site.approve()
    assert "0 of 200 people" in site.report(people=0)["detail"]
    assert site.report(people=49)["stage"] == "shadow"
    (site.store.workspace.root / "site.yaml").write_text("fleets: [default, north]\nrollout: {people: 196}")
    assert site.report(people=49)["stage"] == "canary"


def test_earlier_stages_reports_and_the_wrong_hash_count_for_nothing(site):
    site.approve()
    site.report()
    steer(site.store)
    assert (rollout(site.store)["stage"], rollout(site.store)["people"]) == ("canary", 0)
    assert "Not running this stage yet: a." in site.report(running=site.releases.starter.id)["detail"]


@pytest.mark.parametrize(("cause", "trouble"), [("Silent: d.", {"age": 91}), ("Pinned: d.", {"pinned": True})])
def test_silent_or_pinned_device_pauses_until_it_is_back(site, cause, trouble):
    site.approve()
    site.report("d", **trouble)
    assert (now := site.report("abc"))["status"] == "paused"
    assert cause in now["detail"]
    assert resume(site.store, "default", "ann")["stage"] == "shadow"
    assert site.report("d")["stage"] == "canary"


def test_excluded_canary_is_replaced_and_a_rollout_never_ends_on_no_evidence(site):
    site.approve()
    assert site.report()["devices"] == ["a"]
    with pytest.raises(UserError, match="needs a reason"):
        exclude(site.store, ["a"], "ann", " ")
    now = exclude(site.store, ["a"], "ann", "flooded")
    assert (now["stage"], now["devices"]) == ("canary", ["b"])
    revoke(site.store, "b", "ann")
    assert "No device is left" in exclude(site.store, ["c", "d"], "ann", "outage")["detail"]
    assert site.store.champion("default") == site.releases.starter.id
    assert [row["device"] for row in audit_log(site.store) if row["action"] == "exclude"] == ["a", "c", "d"]


def test_pause_holds_a_stage_but_not_a_breach_even_with_a_broken_site_file(site):
    model = site.approve()
    pause(site.store, "default", "ann", "weekend")
    assert site.report()["stage"] == "shadow"
    assert resume(site.store, "default", "bo")["stage"] == "canary"
    pause(site.store, "default", "ann")
    (site.store.workspace.root / "site.yaml").write_text("fleets: [")
    assert site.report(people=0, champion=40)["status"] == "rolled back"
    assert (site.barred(), model in site.signed()) == ({model}, False)
    with pytest.raises(UserError, match="helmetloop rolled back"):
        rollback(site.store, "ann")


def test_one_blind_device_pauses_the_shadow_and_rolls_back_a_wave(site):
    site.approve()
    site.report("abc")
    assert "On d it saw 0 people" in site.report("d", people=0, champion=40)["detail"]
    assert rollout(site.store)["status"] == "paused"
    for _ in range(3):
        site.report()
    site.report("abc")
    assert site.report("d", people=0, champion=40)["status"] == "rolled back"


def test_breach_in_one_fleet_ends_the_models_rollout_in_the_other(site):
    with site.store.write() as session:
        session.get_one(Device, "d").fleet = "north"
    model = site.releases.candidate(fleets=["default", "north"])
    for fleet in ("north", "default"):
        approve(site.store, model, fleet, "ann", "")
    assert "could not run it: no memory" in site.report("a", failed={model: "no memory"})["detail"]
    assert rollout(site.store, "north")["status"] == "rolled back"


def test_inconclusive_candidate_runs_in_shadow_and_no_further(site):
    model = site.releases.candidate("inconclusive")
    shadow(site.store, model, "default", "ann")
    assert model in site.signed()
    assert "800 people" in site.report()["detail"]
    assert (model in site.signed(), site.store.champion("default")) == (False, site.releases.starter.id)
    shadow(site.store, model, "default", "ann")
    assert (site.report(people=0, champion=40)["status"], site.barred()) == ("ended", set())
    for unfit in (model, site.releases.candidate("fail")):
        with pytest.raises(UserError, match="failed the gate or was rejected"):
            shadow(site.store, unfit, "default", "ann")


def test_managers_at_once_start_one_rollout_which_a_rejection_ends(site):
    models = [site.releases.candidate() for _ in range(3)]
    shadow(site.store, models[0], "default", "ann")

    def attempt(model):
        with suppress(UserError):
            return approve(site.store, model, "default", "ann", "")["model"]

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(attempt, models))
    assert site.signed() & set(models) == {winner}
    with site.store.read() as session:
        assert best_earlier_champion(session, "default") is None
    reject(site.store, winner, "default", "bo", "wrong one")
    assert (site.signed() & set(models), site.barred()) == (set(), set())
    with pytest.raises(UserError, match="withdrawn already"):
        rollback(site.store, "ann")


def test_rollback_undoes_a_rollout_first_and_a_named_champion_ends_its_rival(site):
    good, bad = site.releases.ship(), site.approve()
    done = rollback(site.store, "ann")
    assert (done["barred"], done["restored"], done["not_yet_reverted"]) == (bad, {"default": good}, list("abcd"))
    rival = site.approve()
    rollback(site.store, "ann", model=good)
    assert (rollout(site.store)["status"], rival in site.signed(), site.barred()) == ("ended", False, {good, bad})


@given(st.integers(1, 3000), st.floats(0.0001, 1), st.lists(st.floats(0.0001, 1), max_size=4))
def test_any_shares_grow_to_the_whole_fleet(total, canary, waves):
    plan, sizes = RolloutSettings(canary=canary, waves=waves), [0]
    while sizes[-1] < total:
        sizes.append(stages.next_size(plan, sizes[-1], total))
        assert sizes[-2] < sizes[-1] <= total
    assert sizes[1] < canary * total + 1


@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.sampled_from(["good"] * 4 + ["empty", "blind", "pause", "resume"]), min_size=3, max_size=8))
def test_champion_changes_only_after_every_stage_had_good_reports(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("stages")
    site = Site(Releases(Workspace(folder), folder), "ab")
    model, passed, paused, ready = site.approve(), 0, False, False
    for step in steps:
        if step in ("pause", "resume"):
            (pause if (paused := step == "pause") else resume)(site.store, "default", "ann")
        else:
            site.report(people=200 * (ready := step == "good"), champion=0 if step == "empty" else 200)
        if ready and not paused:
            passed, ready = passed + 1, False
        assert (site.store.champion("default") == model, model in site.barred()) == (passed == 3, step == "blind")
        if passed == 3 or step == "blind":
            break
