from collections import Counter
from datetime import timedelta
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from pipeline.mining.budget import Offer, allowance, fair_order
from tests.support.footage import FIRST_DAY

offer_lists = st.lists(st.tuples(st.floats(0, 1), st.sampled_from("NS"), st.sampled_from("abc")), max_size=30).map(
    lambda rows: [Offer(score, str(index), plant, plant + camera) for index, (score, plant, camera) in enumerate(rows)]
)


def best(offers, count, spent=None):
    return list(islice(fair_order(offers, spent or {}), count))


def test_plants_share_equally_whatever_their_size_and_then_their_cameras():
    cameras = [("big", "a", 0.9), ("big", "b", 0.8), ("big", "c", 0.7), ("small", "d", 0.2)]
    offers = [Offer(score, f"{camera}{n}", plant, camera) for plant, camera, score in cameras for n in range(20)]
    assert Counter(offer.camera for offer in best(offers, 12)) == {"a": 2, "b": 2, "c": 2, "d": 6}
    assert {offer.plant for offer in best(offers, 5, {("big", "a"): 5})} == {"small"}


@given(offer_lists)
def test_every_offer_gets_a_turn_and_each_camera_gives_its_hardest_first(offers):
    order = best(offers, None)
    assert sorted(order) == sorted(offers)
    for camera in {offer.camera for offer in offers}:
        own = [offer for offer in order if offer.camera == camera]
        assert own == sorted(own, reverse=True)


@given(offer_lists, st.integers(1, 10))
def test_dropping_the_surplus_early_changes_no_choice(offers, budget):
    assert best(best(offers, budget), budget) == best(offers, budget)


def test_the_budget_is_released_over_the_day():
    released = [allowance(240, FIRST_DAY.date(), FIRST_DAY + timedelta(hours=hour)) for hour in (-5, 0, 1, 11, 23, 900)]
    assert released == [0, 10, 20, 120, 240, 240]
