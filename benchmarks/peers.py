"""CPU seconds to AP50 0.80 on val, beside `effdet`'s D1 and Ultralytics YOLO26n, each stopped at five times ours.

The peers are no dependencies of helmetloop: `pip install effdet ultralytics` in an environment of their own.

python -m benchmarks.peers --data hard-hat-workers
python -m benchmarks.peers --data hard-hat-workers --only effdet --seconds 200
"""

import argparse
import math
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import matplotlib
import numpy as np
import torch

from benchmarks.common import CLASSES, coco_scores, count_cpu_seconds, read_photos, score_bundle, train_and_export
from pipeline.core.detections import Detections
from pipeline.core.settings.params import Params
from pipeline.training import loop
from pipeline.training.hardware import Team, join_team

GOAL = 0.80
BUDGETS = (24, 30, 45, 60, 90, 120, 180)
PEER_SIDE, PEER_BATCH = 384, 8
"""Smaller than the peers' 640, which would buy them a third of the steps."""


def helmetloop(train, val, seconds, scratch):
    bundle, metrics = train_and_export(train, Params(train={"minutes": seconds / 60}), scratch)
    return {"steps": metrics["steps"], **score_bundle(bundle, val, threads=1)}


def effdet(train, val, seconds, scratch):
    """From the same ImageNet weights as ours, which stay frozen: that is its quickest start on a CPU."""
    import timm
    from effdet import DetBenchPredict, DetBenchTrain, EfficientDet, get_efficientdet_config
    from effdet.config import set_config_writeable

    config = get_efficientdet_config("tf_efficientdet_d1")
    set_config_writeable(config)
    config.update({"num_classes": len(CLASSES), "image_size": (PEER_SIDE, PEER_SIDE), "anchor_scale": 2.0})
    model = EfficientDet(config, pretrained_backbone=False)
    imagenet = timm.create_model(Params().model.backbone, pretrained=True).state_dict()
    assert not model.backbone.load_state_dict(imagenet, strict=False).missing_keys
    bench = DetBenchTrain(model).to(memory_format=torch.channels_last).train()
    model.backbone.requires_grad_(False).eval()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)

    def pictures(samples):
        canvas = np.full((len(samples), PEER_SIDE, PEER_SIDE, 3), 114, dtype=np.uint8)
        zooms = [PEER_SIDE / max(sample.width, sample.height) for sample in samples]
        for picture, sample, zoom in zip(canvas, samples, zooms, strict=True):
            small = cv2.resize(sample.pixels(), (int(sample.width * zoom), int(sample.height * zoom)))
            picture[: len(small), : small.shape[1]] = small
        mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
        return ((torch.from_numpy(canvas) / 255 - mean) / deviation).permute(0, 3, 1, 2), zooms

    random, steps, started = np.random.default_rng(0), 0, loop.clock()
    while (spent := (loop.clock() - started) / seconds) < 1:
        steps += 1
        optimizer.param_groups[0]["lr"] = 3e-3 * min(1, steps / 10) * (1 + math.cos(math.pi * spent)) / 2
        batch = [train[index] for index in random.choice(len(train), PEER_BATCH)]
        images, zooms = pictures(batch)
        boxes = [torch.tensor(s.truth.boxes[:, [1, 0, 3, 2]] * z).float() for s, z in zip(batch, zooms, strict=True)]
        labels = [torch.tensor([CLASSES.index(label) + 1.0 for label in s.truth.labels]) for s in batch]
        optimizer.zero_grad()
        with Team(images.device).mixed_precision():
            loss = bench(images, {"bbox": boxes, "cls": labels})["loss"]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()

    predict, found = DetBenchPredict(model).eval(), []
    for start in range(0, len(val), PEER_BATCH):
        images, zooms = pictures(val[start : start + PEER_BATCH])
        with torch.no_grad():
            for rows, zoom in zip(predict(images).numpy(), zooms, strict=True):
                rows = rows[rows[:, 4] > 0]
                found.append(Detections.of(rows[:, :4] / zoom, [CLASSES[int(c) - 1] for c in rows[:, 5]], rows[:, 4]))
    return {"steps": steps, **coco_scores(val, found)}


def yolo26n(train, val, seconds, scratch):
    """From random weights, by its own trainer: it publishes no ImageNet start for a detector."""
    settings = scratch / "settings" / "Ultralytics"
    settings.mkdir(parents=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(settings.parent), YOLO_AUTOINSTALL="false")
    # Without this font it would fetch one.
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings / "Arial.ttf")
    threads = torch.get_num_threads()
    import ultralytics.engine.trainer

    ultralytics.engine.trainer.time = SimpleNamespace(time=loop.clock)  # its budget runs on the same clock as ours
    ultralytics.settings.update(sync=False, mlflow=False, dvc=False)
    for split, samples in {"train": train, "val": train[:PEER_BATCH]}.items():
        for kind in ("images", "labels"):
            (scratch / kind / split).mkdir(parents=True)
        for sample in samples:
            cv2.imwrite(str(scratch / "images" / split / f"{sample.frame}.jpg"), sample.pixels()[..., ::-1])
            corners = sample.truth.boxes / ([sample.width, sample.height] * 2)
            classes = [CLASSES.index(label) for label in sample.truth.labels]
            rows = np.column_stack([classes, (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
            np.savetxt(scratch / "labels" / split / f"{sample.frame}.txt", rows, "%g")
    (scratch / "data.yaml").write_text(f"path: {scratch}\ntrain: images/train\nval: images/val\nnames: {list(CLASSES)}")

    model, steps = ultralytics.YOLO("yolo26n.yaml"), []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it leaves a core idle
    model.add_callback("on_train_batch_start", steps.append)
    model.train(
        data=scratch / "data.yaml",
        project=scratch,
        time=seconds / 3600,
        imgsz=PEER_SIDE,
        batch=PEER_BATCH,
        nbs=PEER_BATCH,
        warmup_epochs=0,
        optimizer="AdamW",
        lr0=2e-3,
        device="cpu",
        amp=False,
        plots=False,
    )
    found = []
    for sample in val:
        boxes = model.predict(sample.pixels()[..., ::-1], imgsz=PEER_SIDE, conf=0.001, verbose=False)[0].boxes.numpy()
        found.append(Detections.of(boxes.xyxy, [CLASSES[int(c)] for c in boxes.cls], boxes.conf))
    return {"steps": len(steps), **coco_scores(val, found)}


def main():
    trainers = {trainer.__name__: trainer for trainer in (helmetloop, effdet, yolo26n)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=trainers)
    parser.add_argument("--seconds", type=float, default=60, help="the budget, with --only")
    options = parser.parse_args()
    count_cpu_seconds()
    train, _, val = read_photos(options.data)

    def run(trainer, seconds):
        with tempfile.TemporaryDirectory() as scratch, join_team():  # the peers get our allocator's settings too
            scores = trainer(train, val, seconds, Path(scratch))
        print(f"{trainer.__name__}, {seconds:.0f} s: {scores}", flush=True)
        return scores["ap50"]

    if options.only:
        run(trainers[options.only], options.seconds)
        return
    ours = next(seconds for seconds in BUDGETS if run(helmetloop, seconds) >= GOAL)
    for peer in (effdet, yolo26n):
        run(peer, 5 * ours)


if __name__ == "__main__":
    main()
