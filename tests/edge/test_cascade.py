from collections import defaultdict

import pytest

from pipeline.core.detections import HEAD, HELMET
from pipeline.core.settings.cameras import Camera
from pipeline.edge import cascade as cascade_module
from pipeline.edge.cascade import Cascade
from pipeline.inference.detector import Detector
from pipeline.inference.tracking import Tracker
from tests.support.bundles import colour_bundle
from tests.support.matchers import BLUE, TEAL, WHITE, YELLOW, cascade_bundle, dressed

DOUBTFUL, HELMETED = (HEAD, 0.6, BLUE), (HELMET, 0.9, BLUE)


class Hall:
    """Cameras `a`, `b` and `c` share an area. The leftmost worker in `a` is the one who asks."""

    def __init__(self, bundle):
        shared = {"plant": "north", "url": "clip.mp4", "area": "hall", "cascade": True}
        changes = {"a": {}, "b": {}, "c": {}, "off": {"cascade": False}, "yard": {"area": "yard"}}
        changes["south"] = {"plant": "south"}
        self.cascade = Cascade(Camera(name=name, **shared | change) for name, change in changes.items())
        self.bundle, self.detector, self.trackers, self.seconds = bundle, Detector(bundle, 1), defaultdict(Tracker), 0

    def show(self, frames=3, row=0, **views):
        for _ in range(frames):
            self.seconds += 0.2
            for camera, workers in views.items():
                pixels = dressed(*workers, row=row)
                tracks = self.trackers[camera].update(self.detector.detect(pixels), self.seconds)
                self.cascade.see(camera, pixels, tracks, self.seconds)
        return self

    def ask(self, bundle=None):
        asking = min(self.trackers["a"].tracks, key=lambda track: track.last.box[0])
        return self.cascade.clears("a", asking.id, bundle or self.bundle)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return cascade_bundle(tmp_path_factory.mktemp("cascade"))


@pytest.fixture
def hall(bundle):
    return Hall(bundle)


def test_another_view_clears_a_doubtful_worker_among_others(hall):
    hall.show(a=[DOUBTFUL, (HELMET, 0.9, WHITE)], b=[(HEAD, 0.9, YELLOW)], c=[(HELMET, 1, YELLOW), HELMETED])
    clearance = hall.ask()
    assert (clearance.camera, clearance.track) == ("c", 2)
    assert clearance.similarity > 0.98


@pytest.mark.parametrize(
    "views",
    [
        pytest.param({}, id="no other view"),
        pytest.param({"b": [(HELMET, 0.9, YELLOW)]}, id="somebody else"),
        pytest.param({"b": [(HELMET, 0.9, TEAL)]}, id="an unsure match"),
        pytest.param({"b": [(HELMET, 0.6, BLUE)]}, id="an unsure helmet"),
        pytest.param({"b": [HELMETED, (HELMET, 0.9, TEAL)]}, id="two alike in the other view"),
        pytest.param({"a": [DOUBTFUL, HELMETED], "b": [HELMETED]}, id="two alike in the own view"),
        pytest.param({"b": [HELMETED], "c": [DOUBTFUL]}, id="a third view sees a bare head too"),
        pytest.param({"a": [(HEAD, 0.8, BLUE)], "b": [HELMETED]}, id="a confident bare head"),
        pytest.param({"off": [HELMETED], "yard": [HELMETED], "south": [HELMETED]}, id="cameras that are not its own"),
    ],
)
def test_the_alarm_stands(hall, views):
    assert hall.show(**{"a": [DOUBTFUL]} | views).ask() is None
    assert not hall.cascade.cleared.total()


def test_the_alarm_stands_if_the_witness_might_be_a_neighbour(hall):
    between, beyond = (28, 28, 250), (80, 80, 250)
    assert Hall(hall.bundle).show(a=[DOUBTFUL], b=[(HELMET, 0.9, between)]).ask()
    assert hall.show(a=[DOUBTFUL, (HELMET, 0.9, beyond)], b=[(HELMET, 0.9, between)]).ask() is None


def test_a_helmet_must_be_seen_three_times_and_lately(hall):
    assert hall.show(2, a=[DOUBTFUL], b=[HELMETED]).ask() is None
    assert hall.show(1, a=[DOUBTFUL], b=[HELMETED]).ask()
    assert hall.show(11, a=[DOUBTFUL]).ask() is None


def test_a_clearance_ends_at_once_when_the_head_is_confident_and_does_not_return(hall):
    assert hall.show(a=[DOUBTFUL], b=[HELMETED]).ask()
    assert hall.show(1, a=[(HEAD, 0.9, BLUE)], b=[HELMETED]).ask() is None
    assert hall.show(a=[DOUBTFUL], b=[HELMETED]).ask() is None


def test_a_clearance_is_renewed_while_it_holds_and_counted_once(hall):
    for _ in range(5):
        assert hall.show(a=[DOUBTFUL], b=[HELMETED]).ask()
    assert hall.cascade.cleared == {"a": 1}
    assert hall.show(6, a=[DOUBTFUL], b=[DOUBTFUL]).ask() is None


def test_a_new_track_with_an_old_id_inherits_nothing(hall):
    assert hall.show(a=[DOUBTFUL], b=[HELMETED]).ask()
    hall.trackers["a"] = Tracker()
    assert hall.show(1, a=[(HEAD, 0.6, YELLOW)], b=[HELMETED]).ask() is None


@pytest.mark.parametrize("cut", ["a", "b"])
def test_a_worker_cut_off_above_the_waist_is_not_matched(hall, cut):
    for camera, worker in {"a": DOUBTFUL, "b": HELMETED}.items():
        hall.show(row=4 if camera == cut else 0, **{camera: [worker]})
    assert hall.ask() is None


def test_a_crowd_is_not_searched(hall, monkeypatch):
    monkeypatch.setattr(cascade_module, "MAX_WORKERS", 2)
    assert hall.show(a=[DOUBTFUL], b=[HELMETED, (HELMET, 0.9, WHITE)]).ask() is None


def test_a_bundle_that_lacks_a_part_clears_nobody_and_the_next_one_does(hall, tmp_path, caplog):
    hall.show(a=[DOUBTFUL], b=[HELMETED])
    no_matcher = colour_bundle(tmp_path / "plain").with_thresholds(hall.bundle.manifest.thresholds, tmp_path / "sure")
    assert hall.ask(no_matcher) is None
    assert hall.ask(cascade_bundle(tmp_path / "small val", sure=None)) is None
    broken = cascade_bundle(tmp_path / "broken", matcher=b"no network")
    assert hall.ask(broken) is hall.ask(broken) is None
    assert caplog.text.count("clears nobody") == 1
    assert hall.ask()
