"""`matcher train`: from recordings to the file that the next retrain puts into its bundle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from pipeline.app.layout import MATCHER
from pipeline.cameras.files import OnProblem, list_files
from pipeline.cameras.readers import CameraError, Source, open_frames
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.images import Pixels
from pipeline.datasets.repository import repository_lock
from pipeline.inference.bundle import MATCHER_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.store.store import Store
from pipeline.training.groups import FRAMES_PER_SECOND, Group, find_groups
from pipeline.training.matcher import Progress, train_matcher

MAX_TRACKS = 1500


def train_from_recordings(
    store: Store,
    recordings: Sequence[Path],
    model: Path | None,
    on_problem: OnProblem,
    progress: Callable[[str], AbstractContextManager[Progress]],
) -> dict[str, Any]:
    """Track with `model`, by default the first fleet's champion, and replace the workspace's matcher."""
    workspace, videos = store.workspace, _list_videos(recordings, on_problem)
    bundle = Bundle.open(model) if model else store.bundle(store.champion(workspace.site.fleets[0]))
    with progress("Tracking") as report:
        groups = _collect_groups(videos, Detector(bundle), on_problem, report)
    with progress("Training") as report:
        trained = train_matcher(groups, progress=report)
    path = workspace.root / MATCHER / MATCHER_FILE
    with repository_lock(workspace):  # a retrain may be recording its inputs
        write_atomically(path, trained.network)
    return {
        "matcher": str(path),
        "recordings": len(videos),
        "tracks": sum(map(len, groups)),
        "held_out_pairs": trained.pairs,
        "limits": trained.limits.model_dump(),
        "found_again": round(trained.found_again, 3),
    }


def _list_videos(recordings: Sequence[Path], on_problem: OnProblem) -> list[Path]:
    videos = set()
    for path in recordings:
        found = {Path(file.path).resolve() for file in list_files(Source(str(path)), on_problem) if not file.is_still}
        if not found:
            raise UserError(f"{path} holds no video. The matcher learns from tracks, so give recordings, not photos.")
        videos |= found
    return sorted(videos)


def _collect_groups(
    videos: Sequence[Path], detector: Detector, on_problem: OnProblem, progress: Progress
) -> list[Group]:
    """Each video gives an equal share of `MAX_TRACKS`, and passes on what it leaves unused."""
    groups, room = [], MAX_TRACKS
    for done, video in enumerate(videos):
        if room <= 0:
            break
        share, taken = room / (len(videos) - done), 0
        try:
            for group in find_groups(_examine(video, detector)):
                groups.append(group)
                taken += len(group)
                if taken >= share:
                    break
                progress(done + taken / share, len(videos))
        except CameraError as error:
            on_problem(str(error))
        room -= taken
        progress(done + 1, len(videos))
    return groups


def _examine(video: Path, detector: Detector) -> Iterator[tuple[Pixels, Detections, float]]:
    """A video's frames at about the rate that a device sees them."""
    last = None
    with closing(open_frames(Source(str(video)))) as frames:
        for frame in frames:
            seconds = frame.captured_at.timestamp()
            if last is None or abs(seconds - last) >= 0.95 / FRAMES_PER_SECOND:
                last = seconds
                yield frame.pixels, detector.detect(frame.pixels), seconds
