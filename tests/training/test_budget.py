import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.settings.training import TrainSettings
from pipeline.training.budget import Budget


def rates(budget, durations):
    seen = []
    for seconds in itertools.cycle(durations):
        if budget.spent >= 1:
            break
        seen.append(budget.rate)
        budget.record_step(seconds)
    return seen


@given(st.lists(st.floats(0.1, 3), min_size=1, max_size=200))
def test_a_timed_run_ends_on_time_and_replays_from_its_steps(durations):
    timed = Budget(TrainSettings(minutes=1), steps_per_epoch=10)
    seen = rates(timed, durations)
    assert timed.seconds < 60 + max(durations)
    assert rates(Budget(TrainSettings(steps=timed.step, horizon=timed.horizon or 2 * timed.step), 10), [1]) == seen


def test_a_steady_timed_run_uses_its_time_and_its_whole_schedule():
    budget = Budget(TrainSettings(minutes=1), steps_per_epoch=10)
    seen = rates(budget, [0.25])
    assert budget.seconds == pytest.approx(60, abs=1)
    assert seen[-1] < max(seen) / 100


def test_epochs_count_frames():
    assert len(rates(Budget(TrainSettings(epochs=3), steps_per_epoch=12.5), [1])) == 38


def test_the_paper_s_plateau_schedule():
    budget, by_epoch = Budget(TrainSettings(schedule="plateau", learning_rate=1e-4), steps_per_epoch=1), []
    for epoch in range(120):
        by_epoch.append(budget.rate)
        budget.record_step(1)
        budget.record_validation(0, gained=epoch < 10)
    assert by_epoch == pytest.approx([0.1] * 3 + [1e-4] * 57 + [3e-5] * 50 + [9e-6] * 10)
