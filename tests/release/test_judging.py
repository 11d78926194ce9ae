import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from pipeline.core.messages import Comparison, Tally, Trial
from pipeline.core.settings.rollout import Rollout
from pipeline.evaluation.verdict import Figures, Verdict
from pipeline.release import judging
from pipeline.release.judging import Judge, Pooled

USUAL = {"boxes": 2000, "heads": 20, "people": 200, "bare": 4, "latency_ms": 100, "timed": 50}
GATE = {"detections_per_frame": 0.2, "alarms_per_frame": 0.01, "false_alarms_per_frame": 0.005, "latency_ms": 40}
FLICKER = {"heads": 400, "bare": 60}

CASES = {
    "the same": ({}, {}, {}, None),
    "a few bare heads fewer": ({"heads": 0, "bare": 0}, {}, {}, None),
    "blind": ({"boxes": 0, "people": 0}, {}, {}, "breach"),
    "blind so far": ({"boxes": 0, "people": 0}, {"people": 10}, {}, "doubt"),
    "fewer boxes, as predicted": ({"people": 50}, {}, {"detections_per_frame": 0.05}, None),
    "misses bare heads": ({"heads": 0, "bare": 0}, FLICKER, {}, "breach"),
    "mends false alarms, as predicted": ({}, FLICKER, {"false_alarms_per_frame": 0.0005}, None),
    "alarms on everything": ({"heads": 5000, "bare": 300}, {}, {}, "breach"),
    "more alarms, as predicted": ({"heads": 900, "bare": 90}, {}, {"alarms_per_frame": 0.05}, None),
    "a site where everybody is bare-headed": ({"heads": 5000, "bare": 300}, {"heads": 4000, "bare": 280}, {}, None),
    "one stuck false alarm": ({"heads": 10_000, "bare": 5}, {}, {}, "doubt"),
    "sees far more people": ({"boxes": 20_000, "people": 2000}, {}, {}, "doubt"),
    "slow": ({"latency_ms": 210}, {}, {}, "breach"),
    "slow so far": ({"latency_ms": 210, "timed": 4}, {}, {}, "doubt"),
    "slow, as predicted": ({"latency_ms": 310}, {}, {"latency_ms": 120}, None),
    "slower by too little to matter": ({"latency_ms": 40}, {"latency_ms": 2}, {}, None),
}


def levels(candidate, champion, after, errors=0, frames=10_000, before=GATE, budget_ms=None):
    names = dict.fromkeys(("fleet", "candidate", "incumbent", "test_set", "settings"), "")
    figures = {"before": Figures(**before), "after": Figures(**before | after)}
    judge = Judge(Verdict(verdict="pass", reasons=[], frames=5000, **figures, **names), Rollout(), budget_ms)
    tallies = {"candidate": Tally(**USUAL | candidate), "champion": Tally(**USUAL | champion)}
    trial = Trial(stage="s", candidate="0" * 64, serving=False)
    seen = Comparison(trial=trial, frames=frames, errors=errors, **tallies)
    checks = (judge.missed_people, judge.missed_heads, judge.extra_heads, judge.extra_people)
    findings = [*judge.health(seen), *(finding for check in checks for finding in check(Pooled.of([seen])))]
    return [finding.level for finding in findings]


@pytest.mark.parametrize(("candidate", "champion", "after", "level"), CASES.values(), ids=CASES)
def test_candidate_is_judged_against_the_champion_as_scaled_by_the_gate(candidate, champion, after, level):
    assert levels(candidate, champion, after) == ([level] if level else [])


@pytest.mark.parametrize(("errors", "frames", "found"), [(1, 50, ["doubt"]), (3, 50, ["breach"]), (3, 10_000, [])])
def test_errors(errors, frames, found):
    assert levels({"boxes": 0}, {"boxes": 0}, {}, errors, frames) == found


def test_verdict_without_predictions_expects_no_change():
    assert levels({}, {}, {}, before={}) == []
    assert levels({"people": 0}, {}, {}, before={}) == ["breach"]


@pytest.mark.parametrize(("new", "old", "found"), [(140, 100, []), (160, 100, ["breach"]), (170, 160, [])])
def test_frame_budget_counts_unless_the_champion_breaks_it_as_much(new, old, found):
    assert levels({"latency_ms": new}, {"latency_ms": old}, {}, budget_ms=150) == found


@given(st.integers(0, 10**6), st.integers(-3000, 3000), st.floats(0.01, 100))
def test_the_chance_of_a_gap_is_the_binomial_tail(many, gap, ratio):
    for few, other in ((max(0, round(many * ratio) + gap), many), (abs(gap) % 9, many % 9)):
        expected = binom.cdf(few, few + other, ratio / (1 + ratio))
        assert judging._chance(few, other, ratio) == pytest.approx(expected, rel=1e-5, abs=1e-12)
