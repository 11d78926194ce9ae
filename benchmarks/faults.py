"""The production loop under random kills and one full disk.

    python -m benchmarks.faults --kills 100 --seed 0

It needs PostgreSQL, SeaweedFS's `weed`, and root, to mount the hub's small disk.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.faults import FLEET, Kill, Loop, label_faults, version_faults
from tests.support.production import PLANTS, production
from tests.support.servers import local_servers

STORES = ("catalog", "s3")
# For each part of a flow: what it starts with, about how many seconds it lasts, and what it depends on.
PARTS = {
    "harvest": [
        *((plant, 1.5, (plant, plant, "flow", *STORES)) for plant in PLANTS),
        ("harvest-budget", 0.3, ("flow", *STORES)),
    ],
    "label": [("start", 1.2, ("flow", "flow", "label-studio", "label-studio", *STORES))],
    "rollout": [("start", 0.3, ("flow", *STORES)), ("registry", 0.1, ("flow", "mlflow", "mlflow"))],
    "retention": [("start", 0.2, ("flow", *STORES))],
    "retrain": [
        ("start", 3, ("flow", *STORES)),
        ("training", 20, ("training", "training", "flow", *STORES)),
        ("registry", 0.5, ("flow", "mlflow", "catalog")),
    ],
}
ROUNDS = 5
"""The footage for the retrain comes in this many parts, so that each flow has new work as it is killed."""


def measure(loop, total, draw):
    """Go round the loop, retrain and promote, and go on round it until `total` kills have struck."""

    def run(flow, parts):
        kills = [Kill(draw.choice(victims), after, draw.uniform(0, seconds)) for after, seconds, victims in parts]
        return loop.run(flow, kills[: max(0, total - reserved - len(loop.kills))])

    def go_round(**frames):
        loop.site.film(**frames)
        run("harvest", draw.choices(PARTS["harvest"], k=3))
        run("label", PARTS["label"] * 5)
        loop.annotate()
        run("label", PARTS["label"] * 4)
        run("retention", PARTS["retention"])
        run("rollout", draw.choices(PARTS["rollout"], k=3))

    # There is one retrain, so each of its parts meets each of its victims.
    turns = [(after, seconds, draw.sample(victims, len(victims))) for after, seconds, victims in PARTS["retrain"]]
    in_retrain = [(after, seconds, [victim]) for after, seconds, victims in turns for victim in victims]
    after_promotion = PARTS["rollout"][1:] * 3
    reserved = len(in_retrain) + len(after_promotion)
    for _ in range(ROUNDS):
        go_round(train=22, val=16, test=12)
    full_disk = loop.retrain_on_a_full_disk(int(draw.uniform(1e6, 4e6)))
    reserved = 0
    retrain = run("retrain", in_retrain)
    device = loop.promote(retrain)
    run("rollout", after_promotion)
    while len(loop.kills) < total:
        go_round(train=12, val=4, test=4)
    return {
        "kills": len(loop.kills),
        "by flow": {flow: Counter(kill.victim for hit, kill in loop.kills if hit == flow) for flow in PARTS},
        "flow runs": loop.runs,
        "runs that ended in an error": len(loop.failures),
        "with a traceback": sum("Traceback" in errors for errors in loop.failures),
        "full disk": full_disk.splitlines()[-1],
        "labels": len(loop.submitted),
        **label_faults(loop),
        **version_faults(loop),
        "gate": {key: retrain["fleets"][FLEET][key] for key in ("verdict", "before", "after")},
        "promoted": loop.store.champion(FLEET) == device.runtime.model == retrain["model"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        (team := Path(scratch, "servers")).mkdir()
        with local_servers(team) as servers, production(Path(scratch), servers, small_disk=True) as site:
            result = measure(Loop(site), options.kills, random.Random(options.seed))
    print(json.dumps(result | {"seconds": round(time.monotonic() - started)}, indent=2))


if __name__ == "__main__":
    main()
