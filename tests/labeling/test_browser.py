"""An annotator's day, in Chromium. Screenshots are left in each test's temporary folder."""

import socket
import sys
import time
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pipeline.app.workspaces import create_workspace
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import decode_image
from pipeline.core.workspace import Workspace
from pipeline.datasets.versions import create_version, load_samples
from pipeline.labeling.queue import queue_frames
from pipeline.services import lifecycle
from pipeline.services.addresses import endpoint
from pipeline.services.lifecycle import down, up
from pipeline.store.store import Store
from tests.support.labeling import Desk, add_frame, hire
from tests.support.programs import require
from tests.support.servers import borrow_servers

WIDTH = 640
PEOPLE = Detections.of([[120, 80, 180, 140], [420, 120, 480, 180]], ["helmet", "head"], [0.9, 0.8])
PAINT = {"helmet": (255, 255, 0), "head": (0, 0, 255)}
OUTLINE = {"helmet": (0, 200, 120), "head": (255, 60, 60)}


def picture(seed):
    pixels = np.full((360, WIDTH, 3), 110 + seed, np.uint8)
    for label, (left, top, right, bottom) in zip(PEOPLE.labels, PEOPLE.boxes.astype(int).tolist(), strict=True):
        cv2.rectangle(pixels, (left - 15, bottom + 5), (right + 15, bottom + 150), (40, 40, 40), cv2.FILLED)
        cv2.circle(pixels, ((left + right) // 2, (top + bottom) // 2), (right - left) // 2, PAINT[label], cv2.FILLED)
    return pixels


def bounds(pixels, colour):
    rows, columns = np.nonzero(np.abs(pixels.astype(int) - colour).max(axis=2) < 40)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) if len(rows) else np.full(4, np.nan)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=require("chromium"), args=quiet)


def start_labelling(browser, url, person, project):
    """Log in, and press "Label All Tasks"."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(150_000)

    def is_outside(address):
        return urlsplit(address).netloc != urlsplit(url).netloc or "/heidi-tips" in address

    page.route(is_outside, lambda route: route.abort())
    page.goto(f"{url}/user/login/?next=/projects/{project}/data")
    page.fill("[name=email]", person["login"])
    page.fill("[name=password]", person["password"])
    page.press("[name=password]", "Enter")
    page.get_by_text("Label All Tasks").click()
    return page


def see_boxes_on_heads(page, screenshot):
    """Wait until the screen shows the whole frame with each outline around its head, and return where the frame is."""
    deadline = time.monotonic() + 150
    while True:
        frame = page.locator(".konvajs-content").first.bounding_box()
        screen = decode_image(page.screenshot(path=screenshot))
        left, top, width, height = (round(frame[key]) for key in ("x", "y", "width", "height"))
        shown = screen[top : top + height, left : left + width]
        seen = np.array([[bounds(shown, colours[label]) for label in PEOPLE.labels] for colours in (PAINT, OUTLINE)])
        misses = np.abs(seen - PEOPLE.boxes * width / WIDTH).max()
        if misses <= 5:  # a head is 95 px across on the screen
            return frame
        assert time.monotonic() < deadline, f"heads or outlines are {misses} px off; see {screenshot}"
        page.wait_for_timeout(300)


@pytest.fixture
def site(tmp_path, servers):
    """A whole workspace with its own Label Studio, opened to another address as it would be to a plant's network."""
    if sys.platform != "linux":
        pytest.skip("only Linux has 127.0.0.2 without setting it up")
    workspace = borrow_servers(create_workspace(tmp_path / "site"), servers, ("prefect", "mlflow"))
    with (workspace.root / "site.yaml").open("a") as settings:
        settings.write("labeling: {listen_on: 127.0.0.2}\n")
    yield Workspace(workspace.root)
    down(workspace)


def test_a_box_moved_in_the_browser_is_in_the_next_dataset_version(site, browser, tmp_path, monkeypatch):
    [url] = (service.url for service in up(site, scheduler=False) if service.name == "label-studio")
    assert url.startswith("http://127.0.0.2:")
    desk = Desk(Store(site), endpoint(site, "label-studio"))
    add_frame(desk.store, picture(1), hardness=0.2, predictions=[])
    queue_frames(desk.store, desk.server)
    hardest = add_frame(desk.store, picture(2), hardness=0.9, predictions=PEOPLE.to_rows())
    queue_frames(desk.store, desk.server)
    person = hire(desk.server)

    page = start_labelling(browser, url, person, desk.project)
    frame = see_boxes_on_heads(page, tmp_path / "pre-drawn.png")
    assert page.get_by_text("north · gate · 2026-03-01 04:30 UTC · unsure of a head").first.is_visible()
    scale = frame["width"] / WIDTH
    x, y = round(frame["x"] + 450 * scale), round(frame["y"] + 150 * scale)
    page.mouse.click(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 30, steps=3)
    page.mouse.up()
    page.screenshot(path=tmp_path / "moved.png")
    with page.expect_response(lambda reply: reply.request.method == "POST" and "/annotations" in reply.url):
        page.keyboard.press("Control+Enter")
    page.close()

    assert desk.sync() == {"labelled": 1}
    assert desk.labels()[hardest].author == person["login"]
    create_version(desk.store)
    _, [sample] = load_samples(site.root / "data")
    moved = PEOPLE.named("head").boxes + np.array([60, 30, 60, 30]) / scale
    assert sample.truth.named("head").boxes == pytest.approx(moved, abs=0.05)
    assert sample.truth.named("helmet").boxes.tolist() == PEOPLE.named("helmet").boxes.tolist()

    # Without the setting, `up` closes the server before anything else. Its slow restart is left out here.
    settings = site.root / "site.yaml"
    settings.write_text(settings.read_text().replace("127.0.0.2", "null"))
    monkeypatch.setattr(lifecycle, "launch", lambda workspace, name: None)
    with pytest.raises(UserError, match="label-studio failed to start"):
        up(Workspace(site.root), scheduler=False)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", urlsplit(url).port))


def test_frames_uploaded_to_a_teams_own_server_load_for_another_login(desk, colleague, browser, tmp_path):
    add_frame(desk.store, picture(3), predictions=PEOPLE.to_rows())
    queue_frames(desk.store, desk.server)
    page = start_labelling(browser, desk.server.url, colleague, desk.project)
    see_boxes_on_heads(page, tmp_path / "uploaded.png")
    page.close()
