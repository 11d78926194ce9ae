import numpy as np
import pytest

from pipeline.app.camera_check import accept_view, check_cameras
from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.detections import HEAD
from pipeline.core.errors import UserError
from pipeline.core.images import decode_image
from pipeline.core.workspace import Workspace
from pipeline.mining.status import camera_states
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from tests.support.bundles import scene
from tests.support.footage import write_still
from tests.support.harvest import MINUTE, TRAIN, doubtful, harvest, rows, shoot
from tests.support.yards import filmed, yard


def film(store, minute, pixels):
    write_still(store.workspace.root / "gate" / f"{minute}.jpg", filmed(pixels, minute), TRAIN + minute * MINUTE)


def test_a_moved_camera_is_reported_and_not_mined_until_its_view_is_accepted(site):
    store, knocked = site(min_hardness=0), np.roll(yard(), 30, axis=1)
    for minute, pixels in {0: yard(), 5: yard(), 10: yard(), 15: knocked}.items():
        film(store, minute, pixels)
    summary = harvest(store)
    assert (summary["unhealthy"], summary["failed"][0]["state"]) == (1, "moved")
    assert rows(store)[-1].captured_at < TRAIN + 15 * MINUTE
    assert check_cameras(store)[0]["state"] == camera_states(store)[0]["state"] == "moved"

    accept_view(store, "gate")
    assert check_cameras(store)[0]["state"] == camera_states(store)[0]["state"] == "ok"
    film(store, 20, knocked)
    assert harvest(store)["scored"] == 1


def test_a_stored_frame_is_masked(site):
    workspace = site().workspace
    edit_camera(workspace, Entry("gate", masks=[[(0.5, 0), (1, 0), (1, 1), (0.5, 1)]]))
    store = Store(Workspace(workspace.root))
    shoot(store, TRAIN, doubtful(1), doubtful(8))
    harvest(store)
    [frame] = rows(store)
    assert not decode_image(store.frames.get(frame.id))[:, 160:].any() and len(frame.predictions) <= 1


@pytest.mark.parametrize(
    ("width", "squares", "expected"),
    [(640, [(HEAD, 2, 2, 1.0)], (32, False)), (1920, [(HEAD, 2, 2, 1.0)], (32, True)), (1920, [], (None, False))],
)
def test_heads_are_measured_even_where_the_model_would_miss_them(site, width, squares, expected):
    store = site()
    write_still(store.workspace.root / "gate" / "a.jpg", scene(*squares, size=(width, 192))[0])
    [result] = check_cameras(store)
    assert (result["head_pixels"], result["heads_too_small"]) == expected
    assert ("`preprocessing.size` 736" in (result["advice"] or "")) == result["heads_too_small"]


def test_labels_tell_the_size_of_heads_in_an_empty_scene(site):
    store = site()
    shoot(store, TRAIN)
    with store.write() as session:
        session.add(Frame(id="a", width=320, height=192, origin="hard", group="g", split="train", camera="gate"))
        session.flush()
        boxes = [{"label": HEAD, "box": [0, 0, 7, 8]}] * 5
        session.add(Annotation(frame_id="a", boxes=boxes, covers=[HEAD], author="test"))
    [result] = check_cameras(store)
    assert result["head_pixels"] == 8 and "main stream" in result["advice"]


def test_a_half_written_newest_file_is_passed_over_and_mistakes_are_named(site, tmp_path):
    store = site()
    shoot(store, TRAIN)
    (store.workspace.root / "gate" / "recording.mp4").write_bytes(b"\0\0\0\x18ftyp")
    assert check_cameras(store)[0]["width"] == 320
    with pytest.raises(UserError, match="No camera is named"):
        check_cameras(store, ["fence"])
    with pytest.raises(UserError, match=r"\.jpg or \.png"):
        check_cameras(store, sheet=tmp_path / "sheet.pdf")
