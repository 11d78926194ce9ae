import json

import av
import numpy as np
import pytest
from PIL import Image

from tests.support.bundles import colour_bundle, scene

PIXELS, _ = scene(("head", 2, 1, 1), ("helmet", 5, 3, 0.6))


@pytest.fixture
def detect(helmetloop, tmp_path):
    colour_bundle(tmp_path / "model")
    (tmp_path / "photos").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "photos" / "one.png")
    return lambda *arguments, **options: helmetloop("detect", "--model=model", *arguments, cwd=tmp_path, **options)


def test_a_line_for_each_frame(detect):
    assert json.loads(detect("photos/one.png", "--json", "--confidence=0.9").stdout) == {
        "source": "photos/one.png",
        "index": 0,
        "width": 320,
        "height": 192,
        "detections": [{"label": "head", "score": 1, "box": [64, 32, 96, 64]}],
    }


def test_a_bad_file_in_a_folder_is_named_and_the_rest_are_drawn(detect, tmp_path):
    (tmp_path / "photos" / "broken.jpg").write_text("not a photo")
    result = detect("photos", "--draw=drawn")
    assert (result.stdout, "broken.jpg" in result.stderr) == ("photos/one.png: 1 head, 1 helmet\n", True)
    assert not np.array_equal(Image.open(tmp_path / "drawn" / "one.png"), PIXELS)


def test_a_video_is_drawn_frame_for_frame(detect, tmp_path):
    with av.open(tmp_path / "clip.mp4", "w") as clip:
        stream = clip.add_stream("libx264", rate=5, width=320, height=192)
        for frame in [*(av.VideoFrame.from_ndarray(PIXELS, "rgb24") for _ in range(6)), None]:
            clip.mux(stream.encode(frame))
    lines = detect("clip.mp4", "--json", "--draw=drawn.mp4").stdout.splitlines()
    assert [json.loads(line)["index"] for line in lines] == list(range(6))
    with av.open(tmp_path / "drawn.mp4") as drawn:
        assert [frame.time for frame in drawn.decode(video=0)] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg"),
        (["photos/one.png", "--draw=photos/one.png"], "write over"),
        (["photos", "--draw=one.jpg"], "give a folder"),
        (["photos", "--model=photos"], "not a bundle"),
    ],
)
def test_mistakes_get_one_line(detect, arguments, cause):
    (line,) = detect(*arguments, fails=True).stderr.splitlines()
    assert cause in line
