"""Simulated edge devices: the agent's own code for updating, comparing and reporting, one step at a time."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pipeline.core.detections import Detections
from pipeline.core.images import Pixels
from pipeline.core.messages import MAX_POLL_SECONDS, Token
from pipeline.edge.comparison import Observation
from pipeline.edge.link import Link
from pipeline.edge.runtime import Runtime
from pipeline.edge.state import DeviceFolder
from pipeline.inference.detector import Detector
from pipeline.inference.tracking import PATIENCE_SECONDS


class SimulatedDevice:
    """It has no threads and no camera. Its clock jumps between frames, so that each shows new people."""

    def __init__(self, root: Path, token: str | None = None) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.folder, self.runtime = DeviceFolder(root), Runtime()
        # The longest poll, so that the hub takes no device for silent while the others have their turn.
        self.link = Link(self.folder, self.runtime, Token.decode(token) if token else None, MAX_POLL_SECONDS, threads=1)
        self._seconds = 0.0
        self.link.start()

    def poll(self, frames: Iterable[Pixels] = ()) -> list[Observation | None]:
        """Update, examine some frames, and report. Returns what the serving model made of each frame."""
        self.link.update()
        self.link.follow()
        seen = self.watch(frames)
        self.link.report()
        return seen

    def watch(self, frames: Iterable[Pixels]) -> list[Observation | None]:
        """Examine frames, with no word to the hub."""
        seen = []
        for pixels in frames:
            self._seconds += 2 * PATIENCE_SECONDS
            seen.append(self.runtime.observe("camera", partial(_look, pixels), self._seconds))
            self.runtime.compare()
        self.link.follow()
        return seen


def _look(pixels: Pixels, detector: Detector, floor: float) -> tuple[Detections, bool]:
    return detector.candidates(pixels, floor), True
