"""The matcher's lessons, cut from tracks: one track is one person, and two tracks in one frame are two."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from pipeline.core.detections import Detections
from pipeline.core.images import Pixels
from pipeline.inference.matcher import crop_body, in_plain_view
from pipeline.inference.tracking import Tracker

FRAMES_PER_SECOND = 5
WINDOW_FRAMES = 20
MIN_CROPS = WINDOW_FRAMES // 2 + 1
"""Two tracks that are each in most of a window's frames must share one."""
MAX_PEOPLE = 12
PATIENCE_SECONDS = 0.7
"""Short, since a track that is picked up again may be somebody else's."""

Group = list[Pixels]
"""Two or more different people, each as (T, height, width, 3) crops, oldest first."""


def find_groups(frames: Iterable[tuple[Pixels, Detections, float]]) -> Iterator[Group]:
    """Track one camera's (pixels, detections, seconds), and yield a group for each window with several people."""
    tracker, crops = Tracker(PATIENCE_SECONDS), defaultdict[int, list[Pixels]](list)
    for count, (pixels, detections, seconds) in enumerate(frames, 1):
        tracks = tracker.update(detections, seconds)
        for track in compress(tracks, in_plain_view(pixels, [track.last.box for track in tracks])):
            crops[track.id].append(crop_body(pixels, track.last.box))
        if count % WINDOW_FRAMES == 0:
            group = [np.stack(seen) for seen in crops.values() if len(seen) >= MIN_CROPS]
            crops.clear()
            if len(group) > 1:
                yield group[:MAX_PEOPLE]
