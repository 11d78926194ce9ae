from dataclasses import replace

import numpy as np
import pytest

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.settings.params import Params
from pipeline.evaluation.evidence import Run
from pipeline.evaluation.gate import judge
from pipeline.evaluation.intervals import paired_change
from pipeline.evaluation.report import render_report
from tests.support.coco import sample

TRUTH = Detections.of([[0, 0, 40, 40], [50, 0, 90, 40]], [HEAD, HELMET])
WITH_A_FALSE_HEAD = Detections.of([*TRUTH.boxes, [100, 100, 140, 140]], [HEAD, HELMET, HEAD], [0.9, 0.9, 0.5])
FRAMES = np.arange(240)
MOST, ALL, NONE = FRAMES % 5 > 0, FRAMES >= 0, FRAMES < 0


def frames(**fields):
    """One head and one helmet a frame, four frames a group. Each field is a function of the frame's number."""
    fields = {"group": lambda n: str(n // 4), "plant": lambda n: "north"} | fields
    return [sample(TRUTH, n, **{name: value(n) for name, value in fields.items()}) for n in FRAMES.tolist()]


def run(name, heads, alarms=NONE, helmets=ALL, seconds=()):
    found = [WITH_A_FALSE_HEAD[row] for row in np.column_stack([heads, helmets, alarms])]
    return Run(name, found, found, list(seconds))


def gate(old, new, samples=None, **options):
    return judge(samples or frames(), new, old, Params(), "default", **options)


@pytest.mark.parametrize(
    ("old", "new", "outcome", "words"),
    [
        (run("a", MOST), run("b", ALL), "pass", "Head recall rose from 80.0% to 100.0%"),
        (run("a", ALL), run("b", MOST), "fail", "Head recall fell"),
        (run("a", MOST), run("b", MOST), "inconclusive", "Nothing is provably better"),
        (run("a", MOST), run("b", MOST | (FRAMES == 0)), "inconclusive", "Nothing is provably better"),
        (run("a", MOST), run("b", NONE), "fail", "to 0.0%"),
        (run("a", MOST), run("b", ALL, alarms=~MOST), "fail", "over the budget"),
        (run("a", MOST, alarms=ALL), run("b", ALL, alarms=~MOST), "inconclusive", "as is the champion"),
        (run("a", MOST, alarms=~MOST), run("b", MOST), "pass", "False alarms a frame fell"),
        (run("a", NONE, alarms=ALL), run("b", NONE), "inconclusive", "found no bare head"),
        (run("a", MOST, helmets=MOST), run("b", MOST), "pass", "AP50 rose"),
        (run("a", MOST), run("b", ALL, helmets=NONE), "fail", "Recall of helmet fell"),
        (run("a", MOST, seconds=[0.1] * 240), run("b", MOST, seconds=[0.05] * 240), "pass", "50 ms instead of 100"),
        (run("a", MOST, seconds=[0.1] * 240), run("b", MOST, seconds=[0.09] * 240), "inconclusive", "Nothing"),
        (run("a", MOST, seconds=[0.1, 9, 0.1] * 80), run("b", MOST, seconds=[0.1] * 240), "inconclusive", "Nothing"),
        (run("a", MOST, seconds=[0.1] * 240), run("b", ALL, seconds=[2] * 240), "fail", "Milliseconds"),
        (run("a", MOST, seconds=[0.1] * 240), run("a", MOST, seconds=[0.01] * 240), "inconclusive", "itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(old, new, outcome, words):
    verdict = gate(old, new)
    assert verdict.verdict == outcome
    assert words in " ".join(verdict.reasons)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ({"plant": lambda n: "south" if n < 40 else "north"}, "at south fell"),
        ({"plant": lambda n: None if n < 40 else "north"}, "(frames from no plant) fell"),
        ({"night": lambda n: n < 40}, "(night) fell"),
    ],
)
def test_a_loss_in_one_slice_is_not_hidden_by_gains_elsewhere(field, words):
    even = FRAMES % 2 == 0
    verdict = gate(run("a", (FRAMES < 40) | even), run("b", (FRAMES >= 40) | even), frames(**field))
    assert verdict.after.head_recall > verdict.before.head_recall
    assert verdict.verdict == "fail"
    assert words in verdict.reasons[0]


@pytest.mark.parametrize("groups", [1, 2, 9])
def test_many_frames_of_few_groups_never_pass(groups):
    verdict = gate(run("a", NONE), run("b", ALL), frames(group=lambda n: str(n % groups)))
    assert verdict.verdict == "inconclusive"
    assert verdict.slices[0].heads_needed > 0


def test_plants_with_little_or_no_evidence_are_named_beside_the_proven():
    samples = frames(plant=lambda n: "south" if n in (1, 6, 11) else "north")
    verdict = gate(run("a", MOST), run("b", ALL), samples, plants=["west"])
    plants = {one.name: one for one in verdict.slices if one.kind == "plant"}
    assert verdict.verdict == "inconclusive"
    assert [one.state for one in plants.values()] == ["proven", "unproven", "unproven"]
    assert plants["south"].low < -0.12, "agreeing on three heads proves nothing"
    assert "at west is unknown" in " ".join(verdict.reasons)
    assert "ruled out at: north" in verdict.reasons[-1]


def test_small_losses_do_not_add_up():
    old, new = run("a", MOST, alarms=~MOST), run("b", MOST)
    assert gate(old, new).verdict == "pass"
    assert gate(old, new, earlier=run("c", ALL)).verdict == "fail"


def test_frames_weigh_the_inverse_of_their_probability():
    samples = frames(probability=lambda n: 1 if n % 5 else 0.25)
    figures = gate(run("a", MOST, alarms=~MOST), run("b", ALL), samples).before
    assert (figures.head_recall, figures.false_alarms_per_frame) == pytest.approx((0.5, 0.5))


def test_a_frame_where_heads_were_not_looked_for_says_nothing_about_them():
    samples = frames(covers=lambda n: (HELMET, HEAD) if n % 5 else (HELMET,))
    figures = gate(run("a", MOST, alarms=~MOST), run("b", ALL), samples).before
    assert (figures.head_recall, figures.false_alarms_per_frame) == (1, 0)


def test_the_variance_is_that_of_resampling_groups_and_repeating_frames_adds_nothing():
    random = np.random.default_rng(0)
    groups, weights = np.arange(800) // 8, random.uniform(1, 5, 800)
    before, after = np.ones(800), (random.random(800) < random.random(100)[groups]).astype(float)
    change = paired_change(before, after, weights, groups)
    draws = random.multinomial(100, np.full(100, 0.01), 3000)[:, groups] * weights
    assert change.variance == pytest.approx(np.var(draws @ after / draws.sum(axis=1)), rel=0.1)
    repeated = paired_change(*(np.repeat(column, 10) for column in (before, after, weights, groups)))
    assert repeated.bounds(0.05) == pytest.approx(change.bounds(0.05))


def test_the_id_binds_the_models_the_labels_and_the_settings():
    old, new, samples = run("a", MOST), run("b", ALL), frames()
    verdicts = [
        gate(old, new),
        gate(old, replace(new, id="c")),
        gate(replace(old, id="c"), new),
        gate(old, new, [replace(samples[0], truth=Detections.of()), *samples[1:]]),
        judge(samples, new, old, Params(gate={"plant_margin": 0.2}), "default"),
    ]
    assert len({one.id for one in verdicts}) == len(verdicts)
    assert gate(old, new) == verdicts[0]


def test_a_plants_name_stays_text_in_the_report():
    verdict = gate(run("a", MOST), run("b", ALL), frames(plant=lambda n: "<b>北</b> & Co"))
    page = render_report(verdict, Params(), {})
    assert "<b>北" not in page
    assert "&lt;b&gt;北&lt;/b&gt; &amp; Co" in page


def test_a_drill_counts_for_recall_as_much_as_the_audit_and_not_at_all_for_rates():
    drills = FRAMES >= 120
    samples = frames(drill=lambda n: n >= 120, probability=lambda n: 1 if n >= 120 else 0.005)
    verdict = gate(run("a", ~drills), run("b", ALL, alarms=drills, helmets=ALL), samples)
    assert (verdict.verdict, verdict.before.head_recall) == ("pass", pytest.approx(0.5))
    after = verdict.after
    assert (after.false_alarms_per_frame, after.alarms_per_frame, after.detections_per_frame) == (0, 1, 2)


@pytest.mark.parametrize("audited", [0, 19])
def test_drills_alone_cannot_show_that_false_alarms_are_rare(audited):
    verdict = gate(run("a", MOST), run("b", ALL), frames(drill=lambda n: n >= audited))
    assert verdict.verdict == "inconclusive"
    assert f"20 frames that are no drill, and there are {audited}" in verdict.reasons[0]
