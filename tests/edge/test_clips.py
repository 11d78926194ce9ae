"""Clips of copied packets, and the pace at which a video is decoded."""

import io

import av
import numpy as np
import pytest

from pipeline.cameras.readers import Source, open_frames
from pipeline.edge import clips
from pipeline.edge.pace import Pace
from tests.support.bundles import scene
from tests.support.footage import write_video

PICTURES = [scene(("head", index % 10, index // 10, 1.0))[0] for index in range(60)]


def record(path, alarm_at, jump=0):
    """The frames of a video, and those of the clip of an alarm, written once the video is closed."""

    def on_packet(packet):
        if packet.size and len(originals) >= alarm_at - 5:
            packet.pts += round(jump / packet.time_base)
        recorder.add_packet(packet)

    writers, originals = [], []
    recorder = clips.Recorder(lambda _, write: writers.append(write), lambda: 1)
    for frame in open_frames(Source(str(path)), on_packet=on_packet):
        originals.append(frame.pixels)
        if frame.index == alarm_at:
            recorder.record("alarm")
    recorder.end()
    [write] = writers
    (clip := path.with_name("clip.mp4")).write_bytes(content := write())
    with av.open(io.BytesIO(content)) as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert times == sorted(times) or jump
    assert max(times) < 6
    places = {original.tobytes(): index for index, original in enumerate(originals)}
    return [places[frame.pixels.tobytes()] for frame in open_frames(Source(str(clip)))]


@pytest.mark.parametrize(("name", "codec", "rotation"), [("a.mp4", "libx264", 90), ("a.ts", "libx265", 0)])
def test_clip_is_the_cameras_own_frames_from_a_keyframe_before_the_alarm(tmp_path, name, codec, rotation):
    shown = record(write_video(tmp_path / name, PICTURES, fps=10, gop=10, codec=codec, rotation=rotation), 35)
    assert shown[:34] == list(range(10, 44))
    assert 45 <= shown[-1] < 55


@pytest.mark.parametrize("jump", [-3600, -1.4, -0.5, 3600])
def test_camera_whose_clock_is_set_still_gives_a_whole_clip(tmp_path, jump):
    assert set(record(write_video(tmp_path / "a.mp4", PICTURES, fps=10, gop=10), 35, jump)) >= set(range(25, 44))


def test_clip_ends_early_with_its_camera_and_memory_is_capped(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", PICTURES, fps=10, gop=10)
    monkeypatch.setattr(clips, "MAX_BEFORE_BYTES", video.stat().st_size // 4)
    assert record(video, 57) == list(range(50, 60))


@pytest.mark.parametrize("fps", [3, 12, 30])
def test_pace_gives_five_unharmed_frames_a_second_and_decodes_fewer(tmp_path, fps):
    source, pace = Source(str(write_video(tmp_path / "a.mp4", PICTURES, fps=fps, gop=30))), Pace(lambda: 5)
    everything = {frame.seconds: frame.pixels for frame in open_frames(source)}
    decoded = list(open_frames(source, on_packet=pace.before_decoding))
    taken = [frame for frame in decoded if pace.takes(frame.seconds)]
    assert len(taken) == min(60, 60 * 5 // fps)
    assert all(np.array_equal(frame.pixels, everything[frame.seconds]) for frame in taken)
    assert (len(decoded) < 50) == (fps > 5)


def test_camera_whose_clock_is_stuck_is_still_examined():
    pace = Pace(lambda: 5)
    assert sum(pace.takes(7.0) for _ in range(200)) == 4
