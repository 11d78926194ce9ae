from pipeline.training.standings import Limit, Score, Standings

LIMITS = {"server": Limit("onnxruntime", 100), "pole": Limit("openvino", 10), "toy": Limit("onnxruntime", 1)}
ENTRANTS = {"huge": (0.99, 500), "big": (0.9, 60), "middle": (0.8, 30), "poor": (0.1, 25), "small": (0.7, 15)}


def scores(share, names, **changes):
    return {
        name: Score(share=share, steps=1, ap50=ap50, ap=0, latency_ms={"onnxruntime": ms, "openvino": ms / 2})
        for name, (ap50, ms) in (ENTRANTS | changes).items()
        if name in names
    }


def test_each_fleet_gets_the_most_accurate_entrant_that_is_quick_enough_in_its_runtime():
    standings = Standings(contenders={fleet: [*ENTRANTS, "broken"] for fleet in LIMITS}, failures={"broken": "NaN"})
    standings.close_round(0.25, scores(0.25, ENTRANTS), LIMITS)
    assert standings.contenders == {"server": ["big", "middle"], "pole": ["small"], "toy": []}
    standings.close_round(1, scores(1, standings.alive, middle=(0.95, 30)), LIMITS)
    assert {name: standings.outcome(name, LIMITS) for name in [*ENTRANTS, "broken"]} == {
        "huge": "too slow for every fleet",
        "big": "lost",
        "middle": "won server",
        "poor": "dropped at 25% of its budget",
        "small": "won pole",
        "broken": "failed: NaN",
    }


def test_of_equals_the_quicker_wins():
    standings = Standings(contenders={"server": ["big", "middle"]})
    standings.close_round(1, scores(1, ENTRANTS, big=(0.8, 60)), {"server": LIMITS["server"]})
    assert standings.alive == ["middle"]
