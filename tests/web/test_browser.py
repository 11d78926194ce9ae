"""The console in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline.release import stages
from pipeline.release.audit import audit_log
from pipeline.release.decisions import approve
from pipeline.release.rollback import rollback
from pipeline.release.signing import publishing
from tests.support.console import MARKUP, PEOPLE
from tests.support.programs import require


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=require("chromium"), args=quiet)


@pytest.fixture
def visit(browser, console):
    """Follow a link and log in. A script error, or anything that the content policy blocks, fails the test."""
    page, faults = browser.new_page(base_url=console.hub.url), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.clock.install()

    def visit(path, role="release-manager", width=1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path)
        page.get_by_label("Name").fill(PEOPLE[role])
        page.get_by_label("Password").fill(console.passwords[PEOPLE[role]])
        page.get_by_role("button", name="Log in").click()
        return page

    yield visit
    page.close()
    assert faults == []


def click(page, text):
    page.get_by_text(text, exact=True).locator("visible=true").click()


def test_a_manager_approves_steers_and_rolls_back_on_a_phone(console, releases, visit):
    starter, model, report = releases.starter.id, releases.candidate(), console.device()
    report(starter)
    page = visit("/", width=390)
    click(page, "Review")
    expect(page.get_by_text("It passed the gate")).to_be_visible()
    click(page, "Approve")
    page.get_by_label("Reason").first.fill("Better at night")
    click(page, f"Approve {model[:12]} for default")
    expect(page.locator("[aria-current=step]")).to_have_text("Shadow")
    click(page, "Pause")
    expect(page.get_by_text("rita paused it.")).to_be_visible()
    click(page, "Resume")
    expect(page.get_by_text("Pause", exact=True)).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") == 390

    click(page, "Overview")
    click(page, "Roll back")
    page.get_by_label("Reason").fill("Alarm storm")
    with page.expect_response(f"{console.hub.url}/"):  # a refresh must not take the form away
        page.clock.fast_forward(6000)
    click(page, f"Roll back to {starter[:12]}")
    expect(page.get_by_text("1 device has not confirmed")).to_be_visible()
    page.wait_for_load_state()
    report(starter)
    page.clock.fast_forward(6000)
    expect(page.get_by_text("updated", exact=True)).to_be_visible()
    assert [(row["by"], row["action"], row["reason"]) for row in audit_log(console.store)[1:]] == [
        ("rita", "approve", "Better at night"),
        ("rita", "pause", ""),
        ("rita", "resume", ""),
        ("rita", "rollback", "Alarm storm"),
    ]


def test_a_page_follows_a_rollout_then_undoes_it_and_says_when_the_hub_is_gone(console, releases, visit):
    starter, model = releases.starter.id, releases.candidate()
    console.device()(starter)
    approve(console.store, model, "default", "ann", "")
    page = visit("/fleets/default")
    page.wait_for_url("/fleets/default")
    with publishing(console.store) as session:
        stages.promote(session, stages.open_rollouts(session)["default"], "A test skipped the stages.")
    page.clock.fast_forward(6000)
    click(page, "Roll back the champion")
    click(page, f"Bar {model[:12]} and go back to {starter[:12]}")
    page.wait_for_url("/fleets/default")
    expect(page.get_by_text("Rolled back. Each device")).to_be_visible()
    assert console.store.champion("default") == starter
    page.route("**/fleets/default", lambda route: route.abort())
    page.clock.fast_forward(6000)
    expect(page.get_by_text("this page is out of date")).to_be_visible()


def test_a_candidates_page_stops_showing_a_rollout_that_has_ended(console, releases, visit):
    console.device()(releases.starter.id)
    approve(console.store, model := releases.candidate(), "default", "ann", "")
    page = visit(f"/models/{model}/default")
    page.wait_for_url(f"/models/{model}/default")
    expect(page.get_by_text("is rolling out to")).to_be_visible()
    rollback(console.store, "ann")
    page.clock.fast_forward(6000)
    expect(page.get_by_text("It was rolled back")).to_be_visible()
    expect(page.get_by_text("is rolling out to")).to_be_hidden()


def test_an_engineer_marks_an_alarm_and_draws_a_zone_and_a_mask_on_a_snapshot(console, visit):
    def draw(button, *corners):
        click(page, button)
        for corner in (*corners, corners[0]):
            page.mouse.click(*on_screen(*corner))

    def on_screen(x, y):
        box = page.locator(".canvas svg").bounding_box()
        return box["x"] + 1 + x * (box["width"] - 2), box["y"] + 1 + y * (box["height"] - 2)

    console.alarm()
    page = visit("/alarms", "engineer")
    page.wait_for_url("/alarms")
    click(page, "False alarm")
    expect(page.get_by_text("Its frame was sent for labelling.")).to_be_visible()
    expect(page.get_by_text("0 / 1")).to_be_visible()
    click(page, "Cameras")
    click(page, MARKUP)
    expect(page.get_by_text("Take a snapshot to draw on.")).to_be_visible()
    click(page, "Take a snapshot")
    draw("Add a mask", (0.1, 0.1), (0.2, 0.1), (0.2, 0.2))
    click(page, "Remove")
    draw("Add a mask", (0.8, 0), (1, 0), (1, 0.3))
    draw("Draw the zone", (0, 0.5), (0.6, 0.5), (0.5, 1))
    page.mouse.move(*on_screen(0.6, 0.5))
    page.mouse.down()
    page.mouse.move(*on_screen(0.9, 0.6))
    page.mouse.up()
    click(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    camera = console.camera(MARKUP)
    assert camera.zone == [pytest.approx(corner, abs=0.01) for corner in ((0, 0.5), (0.9, 0.6), (0.5, 1))]
    assert camera.masks == [[(pytest.approx(0.8, abs=0.01), 0), (1, 0), (1, pytest.approx(0.3, abs=0.01))]]
