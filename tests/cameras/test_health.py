from datetime import timedelta

import cv2
import numpy as np
import pytest

from pipeline.cameras.health import Monitor
from pipeline.cameras.readers import CameraFrame, Source, open_frames
from pipeline.core.settings.cameras import Camera
from tests.support.footage import FIRST_DAY, write_video
from tests.support.yards import filmed, yard

DAY = yard()
INFRARED = (255 - DAY[..., :1] // 2).repeat(3, axis=2) // 2
KNOCKED = np.roll(DAY, 30, axis=1)
BLURRED = cv2.GaussianBlur(DAY, (0, 0), 4)
LAMP = cv2.GaussianBlur(cv2.circle(np.zeros_like(DAY), (200, 100), 25, (255, 230, 180), -1), (0, 0), 8)
CROWD = np.concatenate([yard(1)[:, :160], DAY[:, 160:]], axis=1)
MASK = [(0.0, 0.2), (0.4, 0.2), (0.4, 0.8), (0.0, 0.8)]


class Site:
    """A camera that is visited every five minutes, each time by a new monitor."""

    def __init__(self, **settings):
        self.camera, self.saved, self.second = Camera(name="gate", plant="north", url="x", **settings), None, 0
        assert self.states(DAY, DAY, DAY) == ["ok"] * 3

    def states(self, *pictures, film=filmed):
        states = []
        for pixels in pictures:
            self.second += 300
            moment, monitor = FIRST_DAY + timedelta(seconds=self.second), Monitor(self.camera, self.saved)
            monitor.examine(CameraFrame(film(pixels, self.second), moment, 0, "", masks=self.camera.masks))
            self.saved = monitor.save()
            ailment = Monitor(self.camera, self.saved).ailment
            states.append(ailment.state if ailment else "ok")
        return states


@pytest.fixture(params=[[], [MASK]], ids=["plain", "masked"])
def site(request):
    return Site(masks=request.param)


@pytest.mark.parametrize(
    "pixels",
    [DAY, DAY // 10, INFRARED, LAMP, DAY // 4 + 150, CROWD, np.roll(DAY, 4, axis=1)],
    ids=["empty and still", "night", "infrared", "one lamp", "fog", "a crowd", "a swaying pole"],
)
def test_a_sound_camera_has_no_fault(site, pixels):
    assert site.states(*[pixels] * 4, DAY) == ["ok"] * 5


@pytest.mark.parametrize(("pixels", "state"), [(DAY * 0, "black"), (BLURRED, "blurred"), (KNOCKED, "moved")])
def test_a_fault_shows_at_once_despite_a_printed_clock_and_ends_with_its_cause(site, pixels, state):
    assert site.states(pixels, pixels, DAY) == [state, state, "ok"]


def test_a_slight_blur_counts_only_against_a_sharper_past():
    railings = DAY.copy()
    railings[:, ::12] = 255
    soft = cv2.GaussianBlur(railings, (0, 0), 2.5)
    for past, state in ((railings, "blurred"), (soft, "ok")):
        site = Site()
        site.saved = None
        assert site.states(past, soft) == ["ok", state]


def test_one_picture_repeated_is_frozen(site):
    assert site.states(*[DAY] * 3, film=lambda pixels, _: pixels) + site.states(DAY) == ["ok", "ok", "frozen", "ok"]


@pytest.mark.parametrize("frozen", [True, False])
def test_an_encoder_keeps_frozen_and_still_apart(tmp_path, frozen):
    noisy = [
        DAY + np.random.default_rng(0 if frozen else seed).integers(0, 4, DAY.shape, np.uint8) for seed in range(40)
    ]
    monitor = Monitor(Site().camera)
    for frame in open_frames(Source(str(write_video(tmp_path / "a.mp4", noisy, gop=5)))):
        if frame.picture.key_frame:
            frame.captured_at = FIRST_DAY + timedelta(minutes=frame.index)
            monitor.examine(frame)
    assert bool(monitor.ailment) == frozen


def test_another_view_must_last_to_count_unless_it_would_slip_past_a_mask():
    assert Site().states(yard(1), DAY, *[yard(1)] * 3) == ["ok", "ok", "ok", "ok", "moved"]
    assert Site(masks=[MASK]).states(yard(1), DAY) == ["moved", "ok"]


def test_a_camera_that_never_keeps_a_view_has_not_moved():
    site = Site()
    site.saved = None
    assert set(site.states(*map(yard, [1, 1, 2, 2, 3, 3, 4, 4]))) == {"ok"}


def test_a_new_view_is_adopted_after_a_day_unless_masks_were_drawn_on_the_old(site):
    assert site.states(KNOCKED, np.roll(INFRARED, 30, axis=1)) == ["moved", "moved"]
    site.second += 86_400
    assert site.states(KNOCKED) == ["moved" if site.camera.masks else "ok"]
    site.camera = site.camera.model_copy(update={"masks": [MASK[:3]]})
    assert site.states(KNOCKED) == ["ok"]
