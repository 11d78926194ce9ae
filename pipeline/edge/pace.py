"""Picking so many frames a second from a camera, and sparing the decoder those that nothing needs."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.cameras.decoding import Packet

MAX_REORDERED = 16
MAX_REPEATS = 60
"""Frames in one slot, beyond which the camera's clock must be stuck."""


class Pace:
    """Time is cut into equal slots, and each gives its first frame."""

    def __init__(self, per_second: Callable[[], float]) -> None:
        self._per_second = per_second
        self._decoded: deque[int] = deque(maxlen=MAX_REORDERED)
        self._taken: int | None = None
        self._repeats = 0

    def before_decoding(self, packet: "Packet") -> None:
        """Once a slot has a frame, its others are decoded only if later frames are built on them."""
        spare = False
        if packet.pts is not None and packet.time_base:
            slot = self._slot(float(packet.pts * packet.time_base))
            spare = slot in self._decoded
            if not spare:
                self._decoded.append(slot)
        packet.stream.codec_context.skip_frame = "NONREF" if spare else "DEFAULT"

    def takes(self, seconds: float) -> bool:
        """Whether to examine the next frame, which has that time in its stream."""
        slot = self._slot(seconds)
        self._repeats += 1
        if slot == self._taken and self._repeats <= MAX_REPEATS:
            return False
        self._taken, self._repeats = slot, 0
        return True

    def _slot(self, seconds: float) -> int:
        return math.floor(seconds * self._per_second() + 1e-6)  # 0.6 s must not round down into the slot before
