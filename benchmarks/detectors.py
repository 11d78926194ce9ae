"""Every preset and two peers, trained for the same CPU time: one table, and accuracy against speed.

It needs `pip install effdet ultralytics`. Rows that the folder already holds are not trained again.

python -m benchmarks.detectors train --data hard-hat-workers --unlabelled second-site --folder detectors
python -m benchmarks.detectors report --video clip.mp4 --folder detectors --plot docs/detectors.png
"""

import json
import tempfile
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
import typer

from benchmarks import peers
from benchmarks.common import coco_scores, count_cpu_seconds, read_photos
from benchmarks.detector_speed import count_parameters, draw, export_peers, frame_rates
from pipeline.app.unlabelled import read_unlabelled
from pipeline.core.detections import HEAD
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import PRESETS, overlay
from pipeline.evaluation.matching import MATCH_IOU, tally
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.training.export import export_bundle
from pipeline.training.hardware import join_team
from pipeline.training.job import train_weights

app = typer.Typer(help=__doc__)

STARTER, DISTILLED = "starter", "edge-nano-distilled"
PEERS = {"yolo26n": peers.yolo26n, "effdet-d1": peers.effdet}
IMAGENET = {"backbone": PRESETS["edge-nano"]["model"]["backbone"]}
RECIPES = {name: {"preset": name, "train": {"distil": {"enabled": False}}} for name in PRESETS} | {
    "cbam-yolov5-imagenet": {"preset": "cbam-yolov5", "model": IMAGENET},
    "attention-yolov3-imagenet": {"preset": "attention-yolov3", "model": IMAGENET},
    DISTILLED: {"preset": "edge-nano"},
}
"""A teacher brings the time that it was trained for, so only the last row has one."""
ROWS = [*RECIPES, *PEERS, STARTER]


def score(samples, found):
    """`coco_scores`, and the `head` recall that can be had within the default budget of false alarms."""
    heads = tally(samples, found, HEAD, np.array([MATCH_IOU]))
    affordable = heads.false_alarms[0].cumsum() <= Params().budgets.false_alarms_per_frame * len(samples)
    return coco_scores(samples, found) | {"head_recall": heads.hits[0][affordable].sum() / heads.targets.sum()}


def score_bundle(bundle, samples, nms="plain"):
    detector = Detector(bundle, threads=1)
    return score(samples, [suppress(detector.candidates(sample.pixels()), 0.5, nms) for sample in samples])


def measure(name, photos, unlabelled, minutes, folder):
    train, tuning, val = photos
    if name == STARTER:
        bundle = Bundle.save(folder / name, Bundle.open(STARTER_BUNDLE).read_files())
        return {"steps": bundle.manifest.lineage.steps, **score_bundle(bundle, val)}
    if name in PEERS:
        with tempfile.TemporaryDirectory() as scratch, join_team(), mock.patch.object(peers, "coco_scores", score):
            return {"minutes": minutes, **PEERS[name](train, val, 60 * minutes, Path(scratch))}
    # The last weights are the ones scored, so no time goes into picking a checkpoint.
    params, own = Params(**overlay(RECIPES[name], {"train": {"minutes": minutes}})), folder / name
    spare = read_unlabelled(unlabelled, [*tuning, *val], params)[0] if params.train.distil.enabled else []
    weights = own / "weights.safetensors"
    trained = train_weights(train, params, weights=weights, reports=own / "reports", checkpoints=own, unlabelled=spare)
    bundle = export_bundle(weights, params.preprocessing, trained.lineage, own)
    return {"minutes": minutes, **trained.metrics, **score_bundle(bundle, val, params.sweep.nms[0])}


@app.command()
def train(
    data: Annotated[Path, typer.Option(help="A set with train and val photos.")],
    unlabelled: Annotated[Path, typer.Option(help="Other photos, for the teacher to label.")],
    folder: Annotated[Path, typer.Option(help="For the bundles and their scores.")],
    rows: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ROWS)}.")] = None,
    minutes: Annotated[float, typer.Option(help="Of CPU time on one thread.")] = 2,
    distil_minutes: float = 8,
):
    """Train and score."""
    count_cpu_seconds()
    photos = read_photos(data)
    folder.mkdir(parents=True, exist_ok=True)
    for name in rows or ROWS:
        if not (result := folder / f"{name}.json").exists():
            budget = distil_minutes if name == DISTILLED else minutes
            result.write_text(json.dumps(measure(name, photos, unlabelled, budget, folder)))
        print(name, result.read_text(), flush=True)


@app.command()
def report(
    video: Annotated[Path, typer.Option(help="1080p footage to time the models on.")],
    folder: Annotated[Path, typer.Option(help="The one that `train` filled.")],
    plot: Annotated[Path, typer.Option(help="The picture to write.")],
    frames: Annotated[int, typer.Option(help="Timed for each figure; 0 only exports the peers.")] = 40,
):
    """Time the bundles, print the table and draw the plot."""
    export_peers(folder)
    if not frames:
        return
    rows = {name: json.loads(file.read_bytes()) for name in ROWS if (file := folder / f"{name}.json").exists()}
    bundles = {name: Bundle.open(folder / name) for name in rows}
    one, every = (frame_rates(bundles, video, frames, threads) for threads in (1, 0))
    print(
        "| Model | CPU minutes | Steps | AP50 | AP50:95 | `head` recall | Parameters | Frames/s, 1 core | All cores |"
    )
    print("|---" * 9 + "|")
    for name, row in rows.items():
        scores = (f"{row[key]:.3f}" for key in ("ap50", "ap", "head_recall"))
        costs = f"{count_parameters(bundles[name]) / 1e6:.1f} M", f"{one[name]:.1f}", f"{every[name]:.1f}"
        print("|", " | ".join([name, str(row.get("minutes", "")), str(row["steps"]), *scores, *costs]), "|")
    groups = dict.fromkeys((STARTER, DISTILLED), "trained for longer") | dict.fromkeys(PEERS, "peer")
    draw({name: (one[name], row["ap50"], groups.get(name, "preset")) for name, row in rows.items()}).savefig(plot)


if __name__ == "__main__":
    app()
