"""One change at a time to `cross-d1`, at an equal budget of CPU time, scored on photos split off train.

python -m benchmarks.ablation --data hard-hat-workers --results ablation.jsonl
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.common import count_cpu_seconds, read_photos, score_bundle, train_and_export
from pipeline.core.errors import UserError
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import overlay

VARIANTS = {
    "cross-d1": {},
    "focal loss": {"train": {"class_loss": "focal"}},
    "focal loss, weighted 3 times": {"train": {"class_loss": "focal", "class_weight": 3}},
    "GHM-C as published": {"train": {"ghm": {"exponent": 1, "normalise": "bins"}}},
    "no cross links": {"model": {"cross_links": False}},
    "with squeeze-excite": {"model": {"squeeze_excite": True}},
    "no Mosaic": {"train": {"mosaic": False}},
    "with the changed MBConv": {"model": {"wide_mbconv": True}},
    "with Mish": {"model": {"activation": "mish"}},
    "with Cross-Iteration Batch Norm": {"train": {"cross_iteration": {"history": 3, "burn_in": 10}}},
    "with P6, P7 and the last stage": {"model": {"top_level": 7, "stages": 7}},
    "cross-d1-paper, in batches of 8": {"preset": "cross-d1-paper", "train": {"batch": 8}},
}


def measure(train, tuning, changes, seed, seconds):
    params = Params.model_validate(overlay({"train": {"seed": seed, "minutes": seconds / 60}}, changes))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            bundle, metrics = train_and_export(train, params, Path(scratch))
        except UserError as error:  # it diverged
            return {"steps": 0, "ap50": 0, "ap": 0, "error": str(error)}
        return {"steps": metrics["steps"], **score_bundle(bundle, tuning, threads=1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True, help="runs that this file holds are not repeated")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    options = parser.parse_args()
    count_cpu_seconds()
    train, tuning, _ = read_photos(options.data)
    options.results.touch()

    def runs(name):
        return [row for row in map(json.loads, options.results.read_text().splitlines()) if row["name"] == name]

    for seed in options.seeds:
        for name, changes in VARIANTS.items():
            if all(run["seed"] != seed for run in runs(name)):
                row = {"name": name, "seed": seed} | measure(train, tuning, changes, seed, options.seconds)
                with options.results.open("a") as file:
                    print(json.dumps(row), file=file)

    print("| Variant | Steps | AP50 | Each seed | AP50:95 |\n|---|---|---|---|---|")
    for name in VARIANTS:
        steps, ap50, ap = (mean(run[key] for run in runs(name)) for key in ("steps", "ap50", "ap"))
        each = ", ".join(f"{run['ap50']:.3f}" for run in runs(name))
        print(f"| {name} | {steps:.0f} | {ap50:.3f} | {each} | {ap:.3f} |")


if __name__ == "__main__":
    main()
