import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.release.audit import audit_log, best_earlier_champion
from pipeline.release.candidates import attempts, find_model, list_releases, pending
from pipeline.release.decisions import approve, reject
from pipeline.release.rollback import rollback
from pipeline.release.rollout import fleet_progress, roll_out
from pipeline.release.signing import publish, read_metadata
from pipeline.store.store import Store
from pipeline.store.tables.release import Judgement
from tests.support.releases import Releases


def published(store, fleet="default"):
    with store.read() as session:
        targets = json.loads(read_metadata(session, "targets"))["signed"]["targets"]
    return targets[f"{fleet}/champion/manifest.json"]["hashes"]["sha256"]


def champion(store, fleet="default"):
    progress = fleet_progress(store)[fleet]
    return progress["champion"], progress["proven"]


def test_approval_publishes_to_one_fleet_and_is_logged(releases):
    store, model = releases.store, releases.candidate(fleets=["default", "north"])
    approve(store, model[:8], "default", "ann", "better at night")
    assert champion(store) == (model, True)
    assert (published(store), published(store, "north")) == (model, releases.starter.id)
    assert [(row["by"], row["reason"], row["model"]) for row in audit_log(store)] == [("ann", "better at night", model)]
    assert [row["fleet"] for row in pending(store)] == ["north"]


@pytest.mark.parametrize("outcome", ["fail", "inconclusive"])
def test_no_pass_needs_an_override_with_a_reason_and_stays_unproven(releases, outcome):
    store, model = releases.store, releases.candidate(outcome)
    with pytest.raises(UserError, match=outcome):
        approve(store, model, "default", "ann", "looks fine")
    with pytest.raises(UserError, match="needs a reason"):
        approve(store, model, "default", "ann", " ", override=True)
    assert approve(store, model, "default", "ann", "trial", override=True)["override"]
    assert champion(store) == (model, False)


def test_pass_for_another_fleet_does_not_count(releases):
    with pytest.raises(UserError, match="not judged"):
        approve(releases.store, releases.candidate(fleets=["north"]), "default", "ann", "")


def test_later_fail_outweighs_an_earlier_pass(releases):
    bundle = releases.bundle()
    releases.candidate("pass", bundle=bundle)
    releases.candidate("fail", bundle=bundle, test_set="test-2")
    with pytest.raises(UserError, match="fail"):
        approve(releases.store, bundle.id, "default", "ann", "")


@pytest.mark.parametrize("override", [False, True])
def test_managers_at_once_get_one_winner(releases, override):
    models = [releases.candidate() for _ in range(4)]

    def attempt(model):
        with suppress(UserError):
            return approve(Store(releases.store.workspace), model, "default", "ann", "mine", override)["model"]

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(attempt, models))
    assert published(releases.store) == releases.store.champion("default") == winner
    assert [row["status"] for row in list_releases(releases.store)].count("outdated") == 3


def test_rejected_model_is_not_pending_and_needs_an_override(releases):
    store, model = releases.store, releases.candidate()
    reject(store, model, "default", "ann", "misses the railing")
    assert pending(store) == []
    with pytest.raises(UserError, match="was rejected"):
        approve(store, model, "default", "bo", "")
    approve(store, model, "default", "bo", "railing is gone", override=True)
    with pytest.raises(UserError, match="release rollback"):
        reject(store, model, "default", "ann", "")


def test_damaged_bundle_is_not_signed(releases):
    bundle = releases.bundle()
    releases.candidate(bundle=bundle)
    releases.store.artifacts.path(bundle.manifest.model_sha256).write_bytes(b"rot")
    with pytest.raises(UserError, match="damaged"):
        approve(releases.store, bundle.id, "default", "ann", "")


def test_failed_signing_undoes_the_approval(releases):
    store, model = releases.store, releases.candidate()
    publish(store)
    store.workspace.secrets.path.unlink()
    with pytest.raises(UserError, match="rotate-keys"):
        approve(store, model, "default", "ann", "")
    assert (store.champion("default"), audit_log(store)) == (releases.starter.id, [])


def test_rollback_restores_each_champion_with_its_proof_and_bars_the_bad_one(releases):
    store, good, bad = releases.store, releases.ship(), releases.ship(["default", "north"])
    assert rollback(store, "ann")["restored"] == {"default": good, "north": releases.starter.id}
    assert (champion(store), champion(store, "north")) == ((good, True), (releases.starter.id, False))
    assert published(store) == good
    with pytest.raises(UserError, match="barred"):
        approve(store, bad, "default", "bo", "please", override=True)


def test_second_rollback_for_one_fault_bars_no_good_model(releases):
    store, good, _ = releases.store, releases.ship(), releases.ship()
    rollback(store, "ann")
    with pytest.raises(UserError, match=f"ann rolled back .* release rollback {good[:12]}"):
        rollback(store, "bo")
    assert rollback(store, "bo", model=good)["restored"] == {"default": releases.starter.id}
    with pytest.raises(UserError, match=r"bo rolled back .* no earlier champion"):
        rollback(store, "cy")


def test_rollback_never_restores_a_model_barred_elsewhere(releases):
    store = releases.store
    releases.ship(["default", "north"])
    assert rollback(store, "ann", fleet="north")["still_champion_of"] == ["default"]
    releases.ship()
    assert rollback(store, "ann")["restored"] == {"default": releases.starter.id}


def test_starter_cannot_be_rolled_back(releases):
    with pytest.raises(UserError, match="nothing to roll back"):
        rollback(releases.store, "ann")
    with pytest.raises(UserError, match="no earlier champion"):
        rollback(releases.store, "ann", model=releases.starter.id)


@pytest.mark.parametrize("name", ["", "7", "%%%%%%", "______", "f" * 64])
def test_unknown_model_is_never_guessed(releases, name):
    with pytest.raises(UserError, match="release list"):
        find_model(releases.store, name)


def test_attempts_count_candidates_not_fleets_or_reruns(releases):
    bundle = releases.bundle()
    for _ in range(2):
        releases.candidate(fleets=["default", "north"], bundle=bundle)
    releases.candidate("fail")
    assert (attempts(releases.store, "test-1"), attempts(releases.store, "other")) == (2, 0)
    with releases.store.read() as session:
        assert [row.commit for row in session.query(Judgement)] == ["commit-1"] * 3


def test_small_losses_do_not_hide_the_best_earlier_champion(releases):
    def best():
        with releases.store.read() as session:
            return best_earlier_champion(session, "default")

    assert best() is None
    peak = releases.ship(recalls=(0.5, 0.7))
    assert best() is None
    releases.ship(recalls=(0.9, 0.89))  # an easier test set, on which it lost a point
    releases.ship(recalls=(0.8, 0.79))
    assert best() == peak
    releases.ship(recalls=(0.5, 0.9))
    rollback(releases.store, "ann")
    assert best() == peak


@settings(max_examples=12)
@given(st.lists(st.sampled_from(["pass", "inconclusive", "rollback", "roll_out"]), min_size=2, max_size=7))
def test_champions_behave_as_a_stack_and_the_top_is_published(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("stack")
    releases = Releases(Workspace(folder), folder)
    store, stack = releases.store, [(releases.starter.id, False)]
    assert roll_out(store)["published"] == ["default", "north"]
    for step in steps:
        if step == "roll_out":
            assert roll_out(store)["published"] == []
        elif step != "rollback":
            stack.append((releases.candidate(step), step == "pass"))
            approve(store, stack[-1][0], "default", "ann", "why not", override=True)
        elif len(stack) > 1:
            rollback(store, "ann", model=stack.pop()[0])
        assert (champion(store), published(store)) == (stack[-1], stack[-1][0])
