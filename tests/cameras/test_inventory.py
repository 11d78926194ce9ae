import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cameras.inventory import Entry, add_cameras, edit_camera
from pipeline.cameras.sources import Source
from pipeline.core.errors import UserError
from pipeline.core.settings.cameras import split_login
from pipeline.core.workspace import Workspace

COMMENTED = """\
# Our plants.
plants: {}
fleets: [default]  # one for now

# One entry a camera.
cameras: []

# What is kept.
harvest:
  daily_budget: 50  # two annotators
"""


def source(workspace, index=0):
    fresh = Workspace(workspace.root)
    return Source.of(fresh, fresh.site.cameras[index])


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://admin:a@b#c/d@cam:554/main", ("rtsp://cam:554/main", "admin", "a@b#c/d")),
        ("rtsp://admin:a%23b@cam/main?x=1", ("rtsp://cam/main?x=1", "admin", "a#b")),
        ("rtsp://admin@cam:554/main", ("rtsp://cam:554/main", "admin", None)),
        ("admin:secret@cam/main", ("cam/main", "admin", "secret")),
        ("rtsp://cam:554/user=a&password=b@c&ch=1", ("rtsp://cam:554/user=a&password={password}&ch=1", None, "b@c")),
        ("rtsp://cam:554/main?bypass=1", ("rtsp://cam:554/main?bypass=1", None, None)),
        ("/mnt/10:30/gate@2x", ("/mnt/10:30/gate@2x", None, None)),
    ],
)
def test_a_login_is_taken_out_of_an_address(url, expected):
    assert split_login(url) == expected
    assert split_login(expected[0]).password is None


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_password_survives_being_put_into_an_address(password):
    source = Source("rtsp://cam:554/main", "admin", password)
    assert split_login(source.address_with_login()) == ("rtsp://cam:554/main", "admin", password)


@pytest.mark.parametrize("original", [COMMENTED, "# Nothing but a comment."])
def test_adding_keeps_comments_and_adds_plants_and_fleets(workspace, original):
    path = workspace.root / "site.yaml"
    path.write_text(original)
    entries = [Entry("gate", "North", "clips", fleet="pi", timezone="Asia/Shanghai"), Entry("yard", "north", "/y")]
    assert add_cameras(workspace, entries)["new_plants"] == ["North"]
    assert all(line.partition("#")[2] in path.read_text() for line in original.splitlines())
    assert workspace.site.fleets == ["default", "pi"]
    assert (source(workspace).url, str(source(workspace, 1).zone)) == (str(workspace.root / "clips"), "Asia/Shanghai")


@given(
    st.sampled_from(["no", "12:30", "010", "1_0", "null", "=", "a: b", "#1", "锅炉"]) | st.text("a1:#-'\"", min_size=1)
)
def test_a_name_stays_the_text_it_was(name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "site.yaml").touch()
        workspace = Workspace(Path(folder))
        for outcome in ("added", "unchanged"):
            assert add_cameras(workspace, [Entry(name, name, "clips", area=name)])[outcome] == [name]
        [camera] = workspace.site.cameras
        assert (camera.name, camera.plant, camera.area) == (name, name, name)


def test_a_plant_or_an_area_typed_in_another_way_is_the_same_one(workspace):
    places = [("Café", "Gate"), ("CAFE\u0301", "gate"), ("\uff43af\u00e9 ", "GATE"), ("south", "gate")]
    add_cameras(workspace, [Entry(f"c{n}", plant, "clips", area=area) for n, (plant, area) in enumerate(places)])
    assert [(one.plant, one.area) for one in workspace.site.cameras] == [("Café", "Gate")] * 3 + [("south", "gate")]


def test_updating_keeps_what_is_not_given(workspace):
    add_cameras(workspace, [Entry("gate", "north", f"rtsp://admin:{quote('p#ss')}@cam/1", area="door")])
    assert add_cameras(workspace, [Entry("gate", url="rtsp://cam/2")])["updated"] == ["gate"]
    assert source(workspace).address_with_login() == "rtsp://admin:p%23ss@cam/2"
    assert add_cameras(workspace, [Entry("gate", password="new")])["updated"] == ["gate"]
    edit_camera(workspace, Entry("gate", area=""))
    assert (workspace.site.cameras[0].area, source(workspace).password) == (None, "new")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (Entry("b", "north"), "url"),
        (Entry("b", "north", "clips\0"), "control character"),
        (Entry("b", "north", "x", fleet="two words"), "fleet"),
        (Entry("b", "north", "x", timezone="Mars/Olympus"), "Asia/Shanghai"),
    ],
)
def test_one_bad_entry_changes_nothing(workspace, entry, cause):
    with pytest.raises(UserError, match=cause):
        add_cameras(workspace, [Entry("a", "north", "rtsp://u:secret@cam/1"), entry])
    assert (workspace.root / "site.yaml").read_text() == ""
    assert not workspace.secrets.path.exists()


def test_a_password_typed_into_the_file_is_refused_until_it_is_moved(workspace):
    path = workspace.root / "site.yaml"
    path.write_text("plants: {north: {}}\ncameras:\n- {name: gate, plant: north, url: 'rtsp://u:secret@cam/1'}\n")
    with pytest.raises(UserError, match="cameras edit 'gate'") as caught:
        source(workspace)
    assert "u:secret" not in str(caught.value)
    edit_camera(workspace, Entry("gate"))
    assert "secret" not in path.read_text() and source(workspace).password == "secret"


@pytest.mark.parametrize("text", ["cameras: [url: 'rtsp://u:hunter2@cam", "cameras: 3", "- a", "plants: [a]"])
def test_a_broken_file_is_explained_and_left_alone(workspace, text):
    (workspace.root / "site.yaml").write_text(text)
    with pytest.raises(UserError, match=r"site\.yaml") as caught:
        add_cameras(workspace, [Entry("a", "north", "x")])
    assert "hunter2" not in str(caught.value) and (workspace.root / "site.yaml").read_text() == text


def test_concurrent_additions_all_arrive(workspace):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: add_cameras(workspace, [Entry(name, "north", "x")]), "abcdef"))
    assert sorted(camera.name for camera in workspace.site.cameras) == list("abcdef")


def test_a_new_mask_never_uncovers_an_old_one(workspace):
    left, right = [(0, 0), (0.5, 0), (0, 1)], [(1, 0), (1, 1), (0.5, 1)]
    add_cameras(workspace, [Entry("gate", "north", "stills", masks=[left], zone=right)])
    assert add_cameras(workspace, [Entry("gate", "north", "stills", masks=[left])])["unchanged"] == ["gate"]
    edit_camera(workspace, Entry("gate", masks=[right], zone=[], transport="UDP"))
    assert (source(workspace).masks, source(workspace).transport) == ([left, right], "udp")
    edit_camera(workspace, Entry("gate", masks=[right], unmask=True))
    assert (source(workspace).masks, workspace.site.cameras[0].zone) == ([right], None)
