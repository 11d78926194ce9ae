"""Peak memory of a short training run, loader included, at a set's size and at ten times that.

The larger set repeats the photos under new names, which the frame cache cannot tell from new ones.

python -m benchmarks.training_memory --data hard-hat-workers --copies 10
"""

import argparse
import copy
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.common import read_photos, train_and_export
from pipeline.core.settings.params import Params


def keep_measuring(readings):
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            readings.append(sum(process.memory_full_info().pss for process in family))
        time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--steps", type=int, default=80)
    options = parser.parse_args()
    train, tuning, _ = read_photos(options.data)
    samples = [
        replace(copy.deepcopy(sample), frame=f"{sample.frame}-{number}", split="train")
        for number in range(options.copies)
        for sample in (*train, *tuning)
    ]
    readings = []
    threading.Thread(target=keep_measuring, args=[readings], daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        train_and_export(samples, Params(train={"steps": options.steps}), Path(scratch))
    print(f"{len(samples)} frames: {max(readings) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
