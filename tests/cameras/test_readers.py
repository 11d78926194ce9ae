import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pipeline.cameras.deadline import within
from pipeline.cameras.files import list_files, time_in_name
from pipeline.cameras.readers import CameraError, Source, open_frames
from pipeline.cameras.video import Bookmark, recording_keyframes
from pipeline.core.detections import HEAD
from tests.support.bundles import scene
from tests.support.footage import FIRST_DAY, write_still, write_video

WALK = [scene((HEAD, step % 10, 0, 1.0), seed=step)[0] for step in range(20)]


def keyframes(path, bookmark=None):
    [file] = list_files(Source(str(path)), print)
    return [step for step in recording_keyframes(file, 60, bookmark or Bookmark(), lambda _: True) if step.frame]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a: b.MKV", "libx265"), ("a.h264", "libx264")])
def test_a_video_gives_every_frame_in_order(tmp_path, name, codec):
    frames = list(open_frames(Source(str(write_video(tmp_path / name, WALK, codec=codec)))))
    assert [frame.index for frame in frames] == list(range(20))
    assert [int(frame.pixels[16, 16::32, 0].argmax()) for frame in frames] == [step % 10 for step in range(20)]
    assert frames[-1].captured_at - frames[0].captured_at == timedelta(seconds=3.8)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "libx265"), ("a.h264", "libx264")])
def test_a_burst_is_the_second_after_its_keyframe(tmp_path, name, codec):
    keyframe = keyframes(write_video(tmp_path / name, WALK, codec=codec))[1].frame
    burst = keyframe.burst(2)
    assert [int(frame.pixels[16, 16::32, 0].argmax()) for frame in [keyframe, *burst]] == [5, 7, 9]
    assert [(frame.captured_at - keyframe.captured_at).total_seconds() for frame in burst] == pytest.approx([0.4, 0.8])
    assert burst[0].burst() == []


def test_a_rotated_video_comes_upright(tmp_path):
    path = write_video(tmp_path / "phone.mp4", WALK[:3], rotation=-90)
    for pixels in (next(open_frames(Source(str(path)))).pixels, keyframes(path)[0].frame.pixels):
        assert pixels.shape == (320, 192, 3)
        assert pixels[16, -16, 0] > 200, "a clockwise turn takes the top left corner to the top right"


@pytest.mark.parametrize("clue", ["name", "metadata", "modification time"])
def test_a_keyframe_is_timed_by_the_start_of_its_recording(tmp_path, clue):
    metadata = {"creation_time": FIRST_DAY.isoformat()} if clue == "metadata" else {}
    path = write_video(tmp_path / ("2025-03-01_00-00-00.mp4" if clue == "name" else "a.mp4"), WALK, metadata=metadata)
    if clue == "modification time":
        os.utime(path, (0, FIRST_DAY.timestamp() + 4))
    assert [step.frame.captured_at for step in keyframes(path)] == [FIRST_DAY + timedelta(seconds=s) for s in range(4)]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_a_recording_read_while_it_grows_gives_each_keyframe_once_and_whole(tmp_path, name, codec):
    path = write_video(tmp_path / name, WALK, codec=codec)
    whole, content = keyframes(path), path.read_bytes()
    steps = []
    for size in np.linspace(len(content) // 3, len(content), 15).astype(int):
        path.write_bytes(content[:size])
        steps += keyframes(path, steps[-1].bookmark if steps else None)
    assert len(steps) == len(whole) == 4
    assert all(np.array_equal(a.frame.pixels, b.frame.pixels) for a, b in zip(steps, whole, strict=True))
    assert steps[-1].time - steps[0].time == timedelta(seconds=3)


def test_another_recording_under_the_same_name_is_read_from_its_start(tmp_path):
    bookmark = keyframes(write_video(tmp_path / "latest.mp4", WALK))[-1].bookmark
    assert len(keyframes(write_video(tmp_path / "latest.mp4", WALK[::-1]), bookmark)) == 4


def test_bad_files_in_a_folder_are_named_and_the_rest_are_read(tmp_path):
    good = write_still(tmp_path / "sub" / "工地 1.v2.JPG", WALK[0])
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:2000])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("not footage")
    (tmp_path / "._hidden.jpg").touch()
    problems = []
    assert [frame.source for frame in open_frames(Source(str(tmp_path)), problems.append)] == [str(good)]
    assert [problem.split(": ")[0] for problem in problems] == [str(tmp_path / "cut.jpg"), str(tmp_path / "empty.mp4")]


@pytest.mark.parametrize(("name", "state"), [("gone.jpg", "not found"), ("", "not found"), ("a.txt", "unreadable")])
def test_a_source_without_frames_is_an_error(tmp_path, name, state):
    (tmp_path / "a.txt").write_text("FFmpeg would play this as a video.\n" * 500)
    with pytest.raises(CameraError) as caught:
        next(open_frames(Source(str(tmp_path / name))))
    assert caught.value.state == state


def test_reading_a_still_does_not_import_pyav(tmp_path):
    code = "from pipeline.cameras.readers import *; import sys; next(open_frames(Source(sys.argv[1])))"
    still = write_still(tmp_path / "a.jpg", WALK[0])
    subprocess.run([sys.executable, "-c", f"{code}; assert 'av' not in sys.modules", still], check=True)


def test_a_call_that_cannot_be_interrupted_still_meets_the_deadline():
    release = threading.Event()
    with pytest.raises(CameraError, match=r"share: no frame came within 0\.1 s"):
        list(within(0.1, "share", map(release.wait, [60])))
    release.set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gate_2025-03-01_14-30-05.jpg", "2025-03-01T06:30:05"),
        ("192.0.2.7_01_20250301143005123_TIMING.jpg", "2025-03-01T06:30:05.123"),
        ("ch1_20250301143005_20250301150000.mp4", "2025-03-01T06:30:05"),
        ("20250301T143005Z.jpg", "2025-03-01T14:30:05"),
        ("2025-03-01T14:30:05+02:00.jpg", "2025-03-01T12:30:05"),
        ("20250301_0001.jpg", None),
        ("20251341143005.jpg", None),
    ],
)
def test_timestamps_in_names_are_in_the_plants_zone(name, expected):
    moment = expected and datetime.fromisoformat(expected).replace(tzinfo=UTC)
    assert time_in_name(name, ZoneInfo("Asia/Shanghai")) == moment
