import numpy as np
import pytest

from pipeline.core.detections import HELMET, Detections
from pipeline.core.errors import UserError
from pipeline.inference.matcher import Matcher
from pipeline.simulation.crew import film, hire_crew
from pipeline.training import matcher as training
from pipeline.training.groups import WINDOW_FRAMES, find_groups


def filmed_groups(count, uniforms):
    random, groups = np.random.default_rng(0), []
    while len(groups) < count:
        shots = film(hire_crew(4, uniforms, random), len(groups) % 3, WINDOW_FRAMES, random)
        groups += find_groups((shot.pixels, shot.detections, shot.seconds) for shot in shots)
    return groups


def test_people_are_only_told_apart_if_they_share_a_frame():
    pixels = np.zeros((200, 400, 3), dtype=np.uint8)
    pixels[:, 200:] = 200

    def groups(left, right):
        frames = []
        for frame in range(WINDOW_FRAMES):
            boxes = [[50, 10, 70, 30]] * (frame in left) + [[300, 10, 320, 30]] * (frame in right)
            frames.append((pixels, Detections.of(boxes, [HELMET] * len(boxes)), frame / 5))
        return list(find_groups(frames))

    assert groups(range(10), range(10, 20)) == []
    [group] = groups(range(11), range(8, 20))
    assert [(len(crops), crops.mean()) for crops in group] == [(11, 0), (12, 200)]


def test_too_few_pairs_are_refused_before_any_training():
    with pytest.raises(UserError, match="Give more recordings"):
        training.train_matcher(filmed_groups(1, uniforms=False) * 15)


def test_the_exported_matcher_finds_workers_again_but_not_those_it_cannot_tell_apart(monkeypatch):
    monkeypatch.setattr(training, "MIN_PAIRS", 5)
    monkeypatch.setattr(training, "STEPS", 40)
    groups = filmed_groups(15, uniforms=False)
    trained = training.train_matcher(groups)
    matcher = Matcher(trained.network)
    assert matcher.limits == trained.limits
    assert trained.found_again > 0.5
    for first, second, *_ in training.split_groups(groups)[1]:
        picture = matcher.embed(first[5:6])
        assert picture.found_in(matcher.embed(second[:5])) < trained.limits.match
        assert picture.found_in(matcher.embed(first[:5])) > picture.found_in(matcher.embed(second[:5]))

    twins = [[group[0], group[0]] for group in groups]
    assert training.train_matcher(twins).found_again == 0
