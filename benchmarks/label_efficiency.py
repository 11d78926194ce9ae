"""AP50 against the number of labels, for the harvest's selection and for random sampling.

python -m benchmarks.label_efficiency --data hard-hat-workers
"""

import argparse
import json
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks import probe
from benchmarks.common import CLASSES, coco_scores, read_photos
from pipeline.core.detections import HEAD, box_iou
from pipeline.core.images import decode_image
from pipeline.core.settings.evaluation import SweepSettings
from pipeline.inference import hardness
from pipeline.inference.bundle import Thresholds
from pipeline.inference.nms import apply_thresholds, suppress
from pipeline.mining.duplicates import Sketch
from pipeline.mining.selection import Offer, fair_order
from pipeline.simulation.night import night_jpeg
from pipeline.training.conditions import add_noise

THRESHOLDS = Thresholds(confidence=dict.fromkeys(CLASSES, SweepSettings().default_confidence))
BUDGETS = (40, 80, 160)
FIRST_PHOTOS = 30
"""Both arms start from a model of these, which stands for the starter. They are outside the pools."""
PLANTS, CAMERAS = 4, 12
RARE, NIGHT_EVERY = 0.05, 3
"""The share of the cameras' photos that hold a bare head, and how many photos there are to each one at night."""


def replay(samples, eye, random):
    """Each photo stays before a camera for a few frames. Returns those that are no duplicates, and the number shown."""
    pool, sketches, shown = {}, defaultdict(list), 0
    for number, sample in enumerate(samples):
        camera, night, original = number % CAMERAS, number // CAMERAS % NIGHT_EVERY == 0, sample.pixels()
        for repeat in range(random.geometric(0.4)):
            pixels = decode_image(night_jpeg(original, random)) if night else add_noise(original, 2, random)
            sketch, shown = Sketch.of(pixels, np.empty((0, 4))), shown + 1
            if not any(sketch.repeats(other) for other in sketches[camera]):
                sketches[camera].append(sketch)
                offer = Offer(0, str(shown), str(camera % PLANTS), str(camera), night, 300 * number + 10 * repeat)
                pool[offer.id] = offer, eye.look(pixels, sample.truth)
    return pool, shown


def choose(pool, found, chosen, count):
    """The harvest's next `count` frames, given each frame's candidates."""
    offers = []
    for id, candidates in found.items():
        verdict = hardness.judge(candidates, THRESHOLDS)
        x, y = (None, None) if verdict.box is None else verdict.box.reshape(2, 2).mean(0) / (probe.WIDTH, probe.HEIGHT)
        offers.append(pool[id][0]._replace(hardness=verdict.score, x=x, y=y))
    return chosen + [offer.id for offer in islice(fair_order(offers, {}), count)]


def mistakes(photo, candidates):
    """Missed and false boxes."""
    found, truth = apply_thresholds(candidates, THRESHOLDS), photo.truth
    right = (box_iou(found.boxes, truth.boxes) >= 0.5) & (found.labels[:, None] == truth.labels)
    return int((~right.any(0)).sum() + (~right.any(1)).sum())


def rate_signals(pool, found, earlier):
    """What the frames that each signal alone would choose hold."""
    strengths = defaultdict(dict)
    for id, candidates in found.items():
        boxes, reported = hardness.noticed(candidates, THRESHOLDS), apply_thresholds(candidates, THRESHOLDS)
        for name, signals in {
            "near the threshold": hardness.near_threshold(boxes, THRESHOLDS),
            "confusion": hardness.confusion(boxes, THRESHOLDS),
            "bare head": hardness.bare_heads(reported),
            "disagreement": hardness.disagreement(reported, earlier[id], THRESHOLDS),
        }.items():
            if strength := max((signal.score for signal in signals), default=0):
                strengths[name][id] = strength
    tops = {name: sorted(own, key=own.get, reverse=True)[: BUDGETS[0]] for name, own in strengths.items()}
    return {
        name: {
            "mistakes": mean(mistakes(pool[id][1], found[id]) for id in ids),
            "boxes": mean(len(pool[id][1].truth) for id in ids),
            "heads": mean(len(pool[id][1].truth.named(HEAD)) for id in ids),
        }
        for name, ids in {"every frame": list(found), **tops}.items()
    }


def run_seed(pool, test, first, starter, steps, seed):
    """Rows for both arms at each budget. The harvest's arm scores the pool anew with each model that it trains."""
    shuffled = list(np.random.default_rng(seed).permutation(list(pool)))
    miner, chosen, earlier = starter, [], None
    for budget in BUDGETS:
        left = [id for id in pool if id not in chosen]
        found = dict(zip(left, probe.candidates(miner, [pool[id][1] for id in left]), strict=True))
        if budget == BUDGETS[1]:
            yield {"signals": rate_signals(pool, found, earlier)}
        chosen, earlier = choose(pool, found, chosen, budget - len(chosen)), found
        for arm, ids in {"random": shuffled[:budget], "harvest": chosen}.items():
            photos = [pool[id][1] for id in ids]
            miner = probe.train(first + photos, steps, seed)
            boxes = {"boxes": sum(len(one.truth) for one in photos)}
            boxes["heads"] = sum(len(one.truth.named(HEAD)) for one in photos)
            yield {"arm": arm, "labels": budget, **boxes, **score(miner, test)}
    yield {"arm": "start", "labels": 0, "boxes": 0, "heads": 0, **score(starter, test)}


def score(model, test):
    return coco_scores(test, [suppress(found, THRESHOLDS.iou) for found in probe.candidates(model, test)])


def print_tables(rows):
    print("| Pool | Labels | Arm | AP50 | Each seed | AP50 of `head` | Boxes | Bare heads |\n" + "|---" * 8 + "|")
    curves, signals = defaultdict(list), defaultdict(list)
    for row in rows:
        if "arm" in row:
            curves[row["pool"], row["labels"], row["arm"]].append(row)
        for name, figures in row.get("signals", {}).items():
            signals[row["pool"], name].append(figures)
    for (pool, labels, arm), runs in sorted(curves.items()):
        ap50, head, boxes, heads = (mean(run[key] for run in runs) for key in ("ap50", HEAD, "boxes", "heads"))
        each = ", ".join(f"{run['ap50']:.3f}" for run in runs)
        print(f"| {pool} | {labels} | {arm} | {ap50:.3f} | {each} | {head:.3f} | {boxes:.0f} | {heads:.0f} |")
    print("\n| Pool | Chosen by | Mistakes a frame | Boxes a frame | Bare heads a frame |\n" + "|---" * 5 + "|")
    for (pool, name), runs in sorted(signals.items()):
        figures = " | ".join(f"{mean(run[key] for run in runs):.2f}" for key in ("mistakes", "boxes", "heads"))
        print(f"| {pool} | {name} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--pool", type=int, default=800, help="photos in each pool")
    parser.add_argument("--test", type=int, default=300, help="val photos to score on")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    torch.set_num_threads(1)
    random, eye = np.random.default_rng(0), probe.Probe()
    train, tuning, val = (list(random.permutation(part)) for part in read_photos(options.data))

    def look(samples):
        return [eye.look(sample.pixels(), sample.truth) for sample in samples]

    with_heads = [sample for sample in train if len(sample.truth.named(HEAD))][: round(RARE * options.pool)]
    without = [sample for sample in train if not len(sample.truth.named(HEAD))][: options.pool - len(with_heads)]
    cameras, shown = replay(list(random.permutation(with_heads + without)), eye, random)
    print(f"{shown} frames of {options.pool} photos, {len(cameras)} without duplicates", flush=True)
    photos = enumerate(look(train[: options.pool]))
    plain = {str(number): (Offer(0, str(number), "", str(number), False, 0), photo) for number, photo in photos}
    by_day = look(val[: options.test])
    mixed = [
        photo if number % NIGHT_EVERY else eye.look(decode_image(night_jpeg(sample.pixels(), random)), sample.truth)
        for number, (sample, photo) in enumerate(zip(val, by_day, strict=False))
    ]
    rows = []
    for seed in options.seeds:
        first = look(np.random.default_rng(seed).permutation(tuning)[:FIRST_PHOTOS])
        starter = probe.train(first, options.steps, seed)
        for name, pool, test in (("cameras", cameras, mixed), ("photos", plain, by_day)):
            for row in run_seed(pool, test, first, starter, options.steps, seed):
                rows.append({"pool": name, "seed": seed} | row)
                print(json.dumps(rows[-1]), flush=True)
    print_tables(rows)


if __name__ == "__main__":
    main()
