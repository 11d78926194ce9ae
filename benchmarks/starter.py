"""Score a bundle on photos that it never saw, by pycocotools. With --train, make the starter model first.

python -m benchmarks.starter --data hard-hat-workers --other second-site [--train FOLDER]
"""

import argparse
from pathlib import Path

from benchmarks.common import read_photos, score_bundle
from pipeline.app.standalone import train_bundle
from pipeline.cli.output import progress
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.read import read_samples
from pipeline.inference.bundle import Bundle
from pipeline.inference.starter import STARTER_BUNDLE

RECIPE = Params(
    train={"steps": 8000, "frozen_steps": 100, "frozen_stages": 2, "frozen_depthwise": False, "learning_rate": 2e-3},
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a set with train and val photos")
    parser.add_argument("--other", type=Path, help="photos of another site; all are scored")
    parser.add_argument("--train", type=Path, help="train the starter's recipe into this folder")
    parser.add_argument("--model", type=Path, default=STARTER_BUNDLE)
    options = parser.parse_args()
    train, tuning, val = read_photos(options.data)
    if options.train:
        train_bundle([*train, *tuning], RECIPE, options.train, None, progress)
    bundle = Bundle.open(options.train or options.model)
    print(f"val, {len(val)} photos:", score_bundle(bundle, val), flush=True)
    if options.other:
        other, _ = read_samples(options.other, RECIPE)
        print(f"{options.other.name}, {len(other)} photos:", score_bundle(bundle, other))


if __name__ == "__main__":
    main()
