"""Planted changes and false alarms, on photos that are simulated as outdoor cameras.

python -m benchmarks.drift --data hard-hat-workers/val
"""

import argparse
import copy
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np

from pipeline.core.images import decode_image
from pipeline.core.splits import SLOT
from pipeline.mining.drift import MIN_DAYS, DriftWatch
from pipeline.mining.notes import Notes
from pipeline.simulation.outdoors import CHANGES, Outdoors

START = datetime(2025, 3, 1, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def plant(watch, camera, start, change, severity):
    """Minutes until a copy of the watch reports the change, and as what; None if an hour is not enough."""
    watch = copy.deepcopy(watch)
    for slot in range(1, HOUR // SLOT + 1):
        moment = start + slot * SLOT
        watch.glance(camera.shoot(moment, change, severity), moment)
        if watch.drift:
            return slot * SLOT.seconds // 60, watch.drift.kind
    return None


def watch_camera(camera, days, random, trials, alarms):
    """Each day after the learning days gets each change once, at a random time, on a copy of the history."""
    watch, slots = DriftWatch(Notes(), lambda half_hour: b""), DAY // SLOT
    for day in range(MIN_DAYS + days):
        moments = [START + day * DAY + slot * SLOT for slot in range(slots)]
        # Infrared that comes on when it is due anyway is no change.
        by_day = [one for one in moments if min(camera.daylight(one), camera.daylight(one + HOUR)) >= 0.4]
        times = {change: random.choice(by_day if change == "infrared" else moments) for change in CHANGES}
        for moment in moments:
            watch.glance(camera.shoot(moment), moment)
            if watch.drift:
                alarms[id(camera), watch.drift.since] = watch.drift.kind
            for change in CHANGES:
                if day >= MIN_DAYS and times[change] == moment:
                    severity = random.random()
                    trials[change].append((plant(watch, camera, moment, change, severity), severity, moment, camera))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG photos at any depth")
    parser.add_argument("--cameras", type=int, default=30)
    parser.add_argument("--days", type=int, default=14, help="after those of learning")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, trials, alarms = np.random.default_rng(options.seed), defaultdict(list), {}
    for path in random.choice(sorted(options.data.rglob("*.jpg")), options.cameras, replace=False):
        camera = Outdoors(decode_image(path.read_bytes()), int(random.integers(2**31)))
        watch_camera(camera, options.days, random, trials, alarms)

    print("| Change | Planted | Found within an hour | Median minutes | Reported as |\n" + "|---" * 5 + "|")
    for change in CHANGES:
        found = [outcome for outcome, *_ in trials[change] if outcome]
        kinds = ", ".join(f"`{kind}` {count}" for kind, count in Counter(kind for _, kind in found).most_common())
        print(f"| {change} | {len(trials[change])} | {len(found)} | {median(m for m, _ in found):.0f} | {kinds} |")
    days = options.cameras * options.days
    print(f"\nFalse alarms in {days} camera-days: {len(alarms)} {dict(Counter(alarms.values()))}")
    for change in CHANGES:
        for outcome, severity, moment, camera in trials[change]:
            if not outcome:
                light = f"{camera.daylight(moment):.1f} to {camera.daylight(moment + 2 * HOUR):.1f}"
                print(f"Missed: {change} of severity {severity:.2f}, with daylight going from {light} in two hours")


if __name__ == "__main__":
    main()
