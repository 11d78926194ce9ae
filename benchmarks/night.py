"""Adapting to night footage: a warm start from a daytime model, against a full retrain from ImageNet weights.

The night is simulated: a fifth of the train photos, and half of the val photos, as a cheap sensor shows them.

python -m benchmarks.night --data hard-hat-workers --day-model FOLDER
"""

import argparse
import tempfile
from dataclasses import fields
from pathlib import Path

import numpy as np

from benchmarks.common import count_cpu_seconds, read_photos, score_bundle, train_and_export
from pipeline.app.layout import WEIGHTS_FILE
from pipeline.core.images import decode_image
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.inference.bundle import Bundle
from pipeline.simulation.night import night_jpeg


class NightSample(Sample):
    def pixels(self):
        return decode_image(night_jpeg(super().pixels(), np.random.default_rng(int(self.frame[:8], 16))))


def at_night(samples):
    names = [field.name for field in fields(Sample) if field.name != "night"]
    return [NightSample(**{name: getattr(sample, name) for name in names}, night=True) for sample in samples]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--day-model", type=Path, required=True, help="the --out of `helmetloop train` on those photos")
    parser.add_argument("--warm", type=float, nargs="*", default=[20, 40], help="budgets, in CPU seconds")
    parser.add_argument("--full", type=float, nargs="*", default=[80, 160])
    options = parser.parse_args()
    count_cpu_seconds()
    train, _, val = read_photos(options.data)
    mixed = [*train, *at_night(train[::5])]

    def report(name, bundle):
        night, day = (score_bundle(bundle, photos, threads=1)["ap50"] for photos in (at_night(val[::2]), val[1::2]))
        print(f"{name}: night AP50 {night}, day AP50 {day}", flush=True)

    report("the day model", Bundle.open(options.day_model))
    arms = [("warm start", options.warm, options.day_model / WEIGHTS_FILE), ("full retrain", options.full, None)]
    for name, budgets, weights in arms:
        for seconds in budgets:
            with tempfile.TemporaryDirectory() as scratch:
                params = Params(train={"minutes": seconds / 60})
                report(f"{name}, {seconds:.0f} s", train_and_export(mixed, params, Path(scratch), weights)[0])


if __name__ == "__main__":
    main()
