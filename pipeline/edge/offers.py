"""Choosing, on the device, the few frames of a camera that are worth sending for labelling."""

import base64
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.cameras.scenes import find_change
from pipeline.cameras.sources import CameraFrame
from pipeline.cameras.zones import in_zone
from pipeline.core.files import hash_bytes
from pipeline.core.images import Pixels, encode_jpeg
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import hour_group, slot_is_drawn, slot_of, split_of
from pipeline.core.watching import FrameMessage, HardCaseMessage, Orders, Prediction
from pipeline.edge.comparison import Observation
from pipeline.edge.spool import Kind
from pipeline.inference.hardness import judge, unsteady_tracks
from pipeline.inference.tracking import Track

JUDGE_SECONDS = 2.0
RECENT_FRAMES = 10


class Offers:
    """Train hours give the hardest frame of each period, and the other hours what the audit draws.

    A period's frame is sent when it ends, so no restart can overspend the budget.
    """

    def __init__(self, camera: Camera, keep: Callable[[Kind, str, bytes], None]) -> None:
        self._camera, self._keep = camera, keep
        self._slot: int | None = None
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
        if split_of(hour_group(camera.plant, camera.area or camera.name, frame.captured_at)) == "train":
            self._judge(frame, seconds, seen, tracks, orders.min_hardness)
        elif (slot := slot_of(frame.captured_at)) != self._slot:
            self._slot = slot
            if slot_is_drawn(camera.name, frame.captured_at, orders.audit_chances.get(camera.name, 0)):
                self._send("audit_frame", FrameMessage(**self._describe(frame)))

    def end_period(self) -> None:
        """Send the hardest frame so far. A recording's last period ends with it."""
        if self._best:
            self._send("hard_case", self._best)
            self._best = None

    def _judge(
        self, frame: CameraFrame, seconds: float, seen: Observation, tracks: Sequence[Track], min_hardness: float
    ) -> None:
        camera = self._camera
        self._times.append(seconds)
        if self._judged_at is not None and 0 <= seconds - self._judged_at < JUDGE_SECONDS:
            return
        self._judged_at = seconds
        change = find_change(self._before, frame.thumbnail, frame.height, camera.zone)
        if change is None:
            return
        self._before = frame.thumbnail
        candidates = seen.candidates[in_zone(seen.candidates.boxes, camera.zone, frame.width, frame.height)]
        inside = [one for one in tracks if in_zone(one.last.box[None], camera.zone, frame.width, frame.height)[0]]
        hardness = judge(candidates, seen.thresholds, change, unsteady_tracks(inside, self._times))
        if hardness.score >= min_hardness and (self._best is None or hardness.score > self._best.hardness):
            self._best = HardCaseMessage(
                **self._describe(frame),
                model=seen.model,
                hardness=hardness.score,
                reason=hardness.reason,
                predictions=[Prediction(**row) for row in seen.detections.to_rows()],
            )

    def _describe(self, frame: CameraFrame) -> dict[str, Any]:
        jpeg = base64.b64encode(frame.jpeg or encode_jpeg(frame.pixels))
        return {"camera": self._camera.name, "captured_at": frame.captured_at, "jpeg": jpeg}

    def _send(self, kind: Kind, message: FrameMessage) -> None:
        self._keep(kind, hash_bytes(message.jpeg)[:32], message.model_dump_json().encode())
