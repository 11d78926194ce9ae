"""The agent's memory while cameras drop, the hub goes away, and models run in shadow and take over.

`--data` is the folder of Intel's two sample clips. At 2 frames a second, all of it takes about a quarter of a core.
Time counts in steps of a second, so a pause of the whole machine shortens nothing.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import psutil

from benchmarks.edge_rig import EMPTY_PACKETS, PEOPLE, WORKER, Footage, rig
from pipeline.app.alarms import list_alarms
from pipeline.inference.bundle import Bundle
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.release import stages
from pipeline.release.decisions import approve
from pipeline.release.signing import publishing
from tests.support.releases import wait_for

CYCLE = 120
CAMERAS = {"people": {}, "masked": {"masks": [[(0, 0), (0.3, 0), (0.3, 1), (0, 1)]]}, "hall": {}}
OUTAGES = {"people": (75, 105), "masked": (35, 100), "hall": (10, 45)}
"""The seconds of each cycle at which a camera drops and comes back."""
SHADOW, PROMOTION, HUB_STOPS, HUB_STARTS = 40, 55, 100, 115


def offer_model(device, bundle, number):
    """The same network under another id, so it is downloaded, tested and loaded like any new one."""
    thresholds = bundle.manifest.thresholds.model_copy(update={"iou": bundle.manifest.thresholds.iou + number / 10**5})
    model = device.releases.candidate(bundle=bundle.with_thresholds(thresholds, device.folder / "candidate"))
    approve(device.releases.store, model, "default", "soak", "")


def soak(device, bundle, footage, seconds):
    """Yields the agent's memory in megabytes, once a second."""
    cameras = {name: device.replay(name, footage[name]) for name in CAMERAS}
    device.watch()
    for second in range(seconds):
        cycle, moment = divmod(second, CYCLE)
        for name, (drops, returns) in OUTAGES.items():
            if moment == drops:
                cameras[name].stop()
            elif moment == returns:
                cameras[name] = device.replay(name, footage[name], cycle * 0.37 % 1)
        if moment == SHADOW:
            offer_model(device, bundle, cycle + 1)
        elif moment == PROMOTION:
            with publishing(device.releases.store) as session:
                stages.promote(session, stages.open_rollouts(session)["default"], "The soak skips the stages.")
        elif moment == HUB_STOPS:
            device.hub.stop()
        elif moment == HUB_STARTS:
            device.hub.start()
        time.sleep(1)
        yield device.agent.memory_info().rss / 10**6
    for camera in cameras.values():
        camera.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", type=Path, default=STARTER_BUNDLE)
    parser.add_argument("--minutes", type=int, default=30, help="An even number: a cycle takes two.")
    options = parser.parse_args()
    bundle, people = Bundle.open(options.model), Footage(options.data / PEOPLE)
    footage = {"people": people, "masked": people, "hall": Footage(options.data / WORKER, EMPTY_PACKETS)}
    with rig(bundle, CAMERAS, {"watch_fps": 2, "hard_cases_per_hour": 60}) as device:
        processes, memory = [psutil.Process(), *psutil.Process().children()], []
        cpu, started = sum(sum(one.cpu_times()[:2]) for one in processes), time.monotonic()
        for megabytes in soak(device, bundle, footage, options.minutes // 2 * CYCLE):
            memory.append(megabytes)
            if len(memory) % CYCLE == 0:
                handles = f"{device.agent.num_threads()} threads, {device.agent.num_fds()} files"
                print(f"{len(memory) // 60} min: {megabytes:.0f} MB, {handles}", file=sys.stderr, flush=True)
        cores = (sum(sum(one.cpu_times()[:2]) for one in processes) - cpu) / (time.monotonic() - started)
        wait_for(lambda: time.sleep(1) or len(list_alarms(device.hub.store, limit=10**6)) >= raised(device))
        status = Path(f"/proc/{device.agent.pid}/status").read_text()
        figures = {
            "peak_megabytes": round(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 10**6),
            "megabytes_by_cycle": [
                round(statistics.median(memory[at : at + CYCLE])) for at in range(0, len(memory), CYCLE)
            ],
            "frames": dict.fromkeys(("no_model", "failed"), 0) | device.counts("frames"),
            "models": len({line["model"] for line in device.lines()}),
            "alarms": raised(device),
            "alarms_at_the_hub": len(list_alarms(device.hub.store, limit=10**6)),
            "cores": round(cores, 2),
        }
    print(json.dumps(figures))


def raised(device):
    return device.counts("alarms")["raised"]


if __name__ == "__main__":
    main()
