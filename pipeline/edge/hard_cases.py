"""Choosing, on the device, the few frames of a camera that are worth sending for labelling."""

import base64
from collections import deque
from collections.abc import Callable, Sequence

from pipeline.cameras.scenes import find_change
from pipeline.cameras.sources import CameraFrame
from pipeline.cameras.zones import in_zone
from pipeline.core.images import Pixels, encode_jpeg
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import hour_group, split_of
from pipeline.core.watching import HardCaseMessage, Orders, Prediction
from pipeline.edge.comparison import Observation
from pipeline.inference.hardness import judge, unsteady_tracks
from pipeline.inference.tracking import Track

JUDGE_SECONDS = 2.0
RECENT_FRAMES = 10


class HardCases:
    """Sends the hardest frame of each period when that period ends, so no restart can overspend the budget."""

    def __init__(self, camera: Camera, send: Callable[[HardCaseMessage], None]) -> None:
        self._camera, self._send = camera, send
        self._period: float | None = None
        self._best: HardCaseMessage | None = None
        self._before: Pixels | None = None
        self._judged_at: float | None = None
        self._times: deque[float] = deque(maxlen=RECENT_FRAMES)

    def consider(
        self, frame: CameraFrame, seconds: float, seen: Observation, tracks: Sequence[Track], orders: Orders
    ) -> None:
        """Take the camera's next frame, with everyone whom its tracker follows."""
        camera, per_hour = self._camera, orders.settings.hard_cases_per_hour
        if not per_hour:
            self._best = None
            return
        if (period := frame.captured_at.timestamp() * per_hour // 3600) != self._period:
            self.end_period()
            self._period = period
        self._times.append(seconds)
        if self._judged_at is not None and 0 <= seconds - self._judged_at < JUDGE_SECONDS:
            return
        self._judged_at = seconds
        if split_of(hour_group(camera.plant, camera.area or camera.name, frame.captured_at)) != "train":
            return
        change = find_change(self._before, frame.thumbnail, frame.height, camera.zone)
        if change is None:
            return
        self._before = frame.thumbnail
        candidates = seen.candidates[in_zone(seen.candidates.boxes, camera.zone, frame.width, frame.height)]
        inside = [one for one in tracks if in_zone(one.last.box[None], camera.zone, frame.width, frame.height)[0]]
        hardness = judge(candidates, seen.thresholds, change, unsteady_tracks(inside, self._times))
        if hardness.score >= orders.min_hardness and (self._best is None or hardness.score > self._best.hardness):
            self._best = HardCaseMessage(
                camera=camera.name,
                captured_at=frame.captured_at,
                model=seen.model,
                hardness=hardness.score,
                reason=hardness.reason,
                predictions=[Prediction(**row) for row in seen.detections.to_rows()],
                jpeg=base64.b64encode(frame.jpeg or encode_jpeg(frame.pixels)),
            )

    def end_period(self) -> None:
        """Send the hardest frame so far. A recording's last period ends with it."""
        if self._best:
            self._send(self._best)
            self._best = None
