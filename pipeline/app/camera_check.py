"""Trying each camera now, to tell which ones work and why the others do not."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
from sqlalchemy import select, update

from pipeline.app.head_sizes import HeadSizes
from pipeline.cameras.contact_sheet import arrange, draw_tile
from pipeline.cameras.health import Monitor
from pipeline.cameras.sampling import latest_frame
from pipeline.cameras.sources import CameraError, Source
from pipeline.core.errors import UserError
from pipeline.core.files import printable, write_atomically
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Camera
from pipeline.core.workspace import Workspace
from pipeline.mining.rows import camera_named
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState

MAX_AT_ONCE = 128


def default_sheet(workspace: Workspace) -> Path:
    """Where the contact sheet goes: out of git, since it shows people."""
    return workspace.state / "contact-sheet.jpg"


def check_cameras(
    store: Store,
    names: Sequence[str] = (),
    *,
    sheet: Path | None = None,
    timeout: float | None = None,
    heads: bool = True,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
) -> list[dict[str, Any]]:
    """Ask the named cameras, or all enabled ones, for one frame, all at once. Draw them on `sheet`, if given.

    Each gives `name`, `plant`, `state` (`ok`, a `Fault` or a `Sickness`), `cause`, `width` and `height`, and with
    `heads` their `head_pixels`, `heads_too_small` and `advice`.
    """
    site = store.workspace.site
    if sheet and (sheet.suffix.lower() not in (".jpg", ".jpeg", ".png") or sheet.is_dir()):
        raise UserError(f"A contact sheet is a .jpg or .png file, which {sheet} is not.")
    cameras = [camera_named(site, name) for name in names] or [camera for camera in site.cameras if camera.enabled]
    with store.read() as session:
        histories = {row.name: row.health for row in session.execute(select(CameraState.name, CameraState.health))}
    sizes = HeadSizes(store) if heads else None
    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        checks = [
            pool.submit(_check, store.workspace, number, camera, histories.get(camera.name), sizes, timeout)
            for number, camera in enumerate(cameras, start=1)
        ]
        for done, _ in enumerate(as_completed(checks), start=1):
            on_progress(done, len(checks))
    outcomes = [check.result() for check in checks]
    if sheet and outcomes:
        picture = cv2.cvtColor(arrange([tile for _, tile in outcomes]), cv2.COLOR_RGB2BGR)
        write_atomically(sheet, cv2.imencode(sheet.suffix, picture)[1].tobytes())
    return [result for result, _ in outcomes]


def accept_view(store: Store, name: str) -> None:
    """Take what a moved camera shows from now on as its own view."""
    camera_named(store.workspace.site, name)
    state = update(CameraState).where(CameraState.name == name)
    with store.write() as session:
        session.execute(state.values(health=None, reader=""))  # a read that is under way must not save the old view
        session.execute(state.where(CameraState.state == "moved").values(state="ok", cause=""))


def _check(
    workspace: Workspace,
    number: int,
    camera: Camera,
    history: bytes | None,
    sizes: HeadSizes | None,
    timeout: float | None,
) -> tuple[dict[str, Any], Pixels]:
    source = Source.of(workspace, camera)
    title = f"{number}. {camera.name}"  # the sheet's font lacks many scripts
    result: dict[str, Any] = {"name": camera.name, "plant": camera.plant, "state": "ok", "cause": ""}
    result |= {"width": None, "height": None, "head_pixels": None, "heads_too_small": False, "advice": None}
    try:
        frame = latest_frame(replace(source, timeout=timeout or source.timeout))
    except CameraError as error:
        result |= {"state": error.state, "cause": printable(str(error))}
        return result, draw_tile(None, None, title, [error.state])
    result |= {"width": frame.width, "height": frame.height}
    findings = []
    if ailment := Monitor(camera, history).examine(frame):
        result |= asdict(ailment)
        findings.append(str(ailment.state))
    elif sizes and (size := sizes.measure(camera, frame)):
        result |= {"head_pixels": size.pixels, "heads_too_small": bool(size.advice), "advice": size.advice}
        if size.advice:
            findings.append(f"heads too small ({size.pixels} px)")
    return result, draw_tile(frame.pixels, camera.zone, title, findings)
