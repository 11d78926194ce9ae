"""Trying each camera now, to tell which ones work and why the others do not."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from typing import Any

from pipeline.cameras.inventory import unknown_camera
from pipeline.cameras.readers import open_frames
from pipeline.cameras.sources import CameraError, Source
from pipeline.cameras.video import stream_frames
from pipeline.core.settings.cameras import Camera
from pipeline.core.workspace import Workspace

MAX_AT_ONCE = 128


def check_cameras(
    workspace: Workspace,
    names: Sequence[str] = (),
    timeout: float | None = None,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
) -> list[dict[str, Any]]:
    """Ask the named cameras, or all enabled ones, for one frame, all at once.

    Each gives `name`, `plant`, `state` (`ok` or a `Fault`), `cause`, `width` and `height`.
    """
    known = {camera.name: camera for camera in workspace.site.cameras}
    if unknown := [name for name in names if name not in known]:
        raise unknown_camera(unknown[0])
    cameras = [known[name] for name in names] or [camera for camera in known.values() if camera.enabled]
    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        checks = [pool.submit(_check, workspace, camera, timeout) for camera in cameras]
        for done, _ in enumerate(as_completed(checks), start=1):
            on_progress(done, len(checks))
    return [check.result() for check in checks]


def _check(workspace: Workspace, camera: Camera, timeout: float | None) -> dict[str, Any]:
    source = Source.of(workspace, camera)
    source = replace(source, timeout=timeout or source.timeout)
    result = {"name": camera.name, "plant": camera.plant, "state": "ok", "cause": "", "width": None, "height": None}
    try:
        with closing(stream_frames(source, keyframes_only=True) if source.live else open_frames(source)) as frames:
            height, width = next(frames).pixels.shape[:2]
    except CameraError as error:
        return result | {"state": error.state, "cause": str(error)}
    return result | {"width": width, "height": height}
