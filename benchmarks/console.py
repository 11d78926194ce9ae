"""How long the console's pages take with 1,000 cameras and a million frames.

python -m benchmarks.console --work DIR prepare
python -m benchmarks.console --work DIR measure
"""

import argparse
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
from playwright.sync_api import sync_playwright

from benchmarks.console_site import build, report_in
from pipeline.app.users import first_login
from pipeline.core.workspace import Workspace
from pipeline.release.candidates import list_releases
from pipeline.store.store import Store
from tests.support.releases import wait_for

ROUNDS = 7
PICTURES_IN_VIEW = (
    """[...document.images].every(one => one.complete || one.getBoundingClientRect().top > innerHeight)"""
)


def pages(store):
    return {
        "Overview": "/",
        "Releases": "/releases",
        "A candidate": f"/models/{list_releases(store)[0]['model']}/default",
        "A fleet": "/fleets/default",
        "Cameras": "/cameras",
        "A camera": "/camera?name=gate-1",
        "Alarms": "/alarms",
        "Labelling": "/labelling",
        "Datasets": "/datasets",
        "Log": "/log",
    }


@contextmanager
def logged_in(store):
    """Chromium's page on a hub that runs as `up` starts it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    hub = subprocess.Popen([sys.executable, "-m", "pipeline.web", "--port", str(port)], cwd=store.workspace.root)
    try:
        with sync_playwright() as playwright:
            quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
            page = browser.new_page(base_url=f"http://127.0.0.1:{port}", viewport={"width": 1280, "height": 900})
            wait_for(lambda: answers(port))
            page.goto("/login?next=/account")
            for field, value in zip(("name", "password"), first_login(store), strict=True):
                page.fill(f"[name={field}]", value)
            page.get_by_role("button").click()
            page.wait_for_url("/account")
            yield page
    finally:
        hub.terminate()
        hub.wait()


def answers(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.ConnectError:
        time.sleep(0.2)
        return False


def load(page, path):
    """Milliseconds by the browser's clock: to the page's last byte, to its load event, and to its last picture."""
    page.goto("about:blank")
    assert page.goto(path).ok
    page.wait_for_function(f"() => {PICTURES_IN_VIEW}")
    return page.evaluate("""() => {
        const [page] = performance.getEntriesByType("navigation");
        const parts = performance.getEntriesByType("resource").map(part => part.responseEnd);
        return [page.responseEnd, page.loadEventStart, Math.max(page.loadEventStart, ...parts)];
    }""")


def measure(store):
    report_in(store)
    print("| Page | Hub's answer | Loaded | With pictures | First visit |\n|---|---|---|---|---|")
    with logged_in(store) as page:
        for title, path in pages(store).items():
            first, *later = (load(page, path) for _ in range(1 + ROUNDS))
            times = [*map(median, zip(*later, strict=True)), first[1]]
            print(f"| {title} | {' | '.join(f'{ms:.0f}' for ms in times)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "measure"])
    parser.add_argument("--work", type=Path, required=True, help="a new folder, for about 2 GB")
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--models", type=int, default=72)
    parser.add_argument("--catalog", help="the URL of an empty PostgreSQL database; by default SQLite")
    options = parser.parse_args()
    if options.step == "prepare":
        build(options.work.resolve(), options.cameras, options.frames, options.models, options.catalog).engine.dispose()
    else:
        measure(Store(Workspace(options.work.resolve())))


if __name__ == "__main__":
    main()
