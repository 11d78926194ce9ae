from collections import Counter
from datetime import timedelta
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from pipeline.mining.budget import allowance
from pipeline.mining.selection import Offer, fair_order
from tests.support.footage import FIRST_DAY

fields = st.floats(0, 1), st.sampled_from("NS"), st.sampled_from("abc"), st.booleans(), st.integers(0, 900)
offer_lists = st.lists(st.tuples(*fields), max_size=30).map(
    lambda rows: [Offer(score, str(index), *rest) for index, (score, *rest) in enumerate(rows)]
)


def best(offers, count, spent=None, **more):
    return list(islice(fair_order(offers, spent or {}, **more), count))


def many(hardness, plant, camera, night=False):
    return [Offer(hardness, f"{camera}{night}{hour}", plant, camera, night, hour * 3600) for hour in range(40)]


def test_plants_share_equally_whatever_their_size_and_no_camera_fills_its_plants_turns():
    offers = many(0.9, "big", "a") + many(0.8, "big", "b") + many(0.7, "big", "c") + many(0.2, "small", "d")
    assert Counter(offer.camera for offer in best(offers, 12)) == {"a": 3, "b": 2, "c": 1, "d": 6}
    assert {offer.plant for offer in best(offers, 5, {("big", True, "a"): 5})} == {"small"}


def test_night_gets_half_of_a_plants_turns_though_the_day_is_harder():
    offers = many(0.9, "north", "a") + many(0.2, "north", "a", night=True)
    assert Counter(offer.night for offer in best(offers, 10)) == {False: 5, True: 5}
    assert all(offer.night for offer in best(offers, 4, {("north", False, "a"): 4}))


def test_a_drifting_camera_gets_three_times_the_share_within_its_plant_and_between_plants():
    for other_plant in ("north", "south"):
        offers = many(0.5, "north", "foggy") + many(0.5, other_plant, "clear")
        assert Counter(offer.camera for offer in best(offers, 40, drifting={"foggy"})) == {"foggy": 30, "clear": 10}


def test_another_moment_or_place_beats_a_harder_frame_of_the_same_one():
    first = Offer(0.9, "first", "north", "a", False, 0, 0.5, 0.5)
    next_second, same_valve = first._replace(id="next", seconds=2, x=0.7), first._replace(id="valve", seconds=9000)
    other = Offer(0.6, "other", "north", "a", False, 5000, 0.1, 0.1)
    assert best([next_second, same_valve, other], 3, kept=[first]) == [other, same_valve, next_second]


@given(offer_lists)
def test_every_offer_gets_one_turn_and_the_hardest_goes_first(offers):
    order = best(offers, None)
    assert sorted(order) == sorted(offers) and order[:1] == sorted(offers)[-1:]


@given(offer_lists, st.integers(1, 10))
def test_dropping_the_surplus_early_changes_no_choice(offers, budget):
    assert best(best(offers, budget), budget) == best(offers, budget)


def test_the_budget_is_released_over_the_day():
    released = [allowance(240, FIRST_DAY.date(), FIRST_DAY + timedelta(hours=hour)) for hour in (-5, 0, 1, 11, 23, 900)]
    assert released == [0, 10, 20, 120, 240, 240]
