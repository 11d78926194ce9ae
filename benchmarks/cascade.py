"""Alarms that the cascade saves and violations that it wrongly clears, in simulation, and a try on real views.

python -m benchmarks.cascade [--data FOLDER_OF_SIMULTANEOUS_VIDEOS]
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn import functional

from pipeline.cameras.readers import Source, open_frames
from pipeline.core.detections import HEAD, HELMET
from pipeline.core.settings.cameras import Camera
from pipeline.edge.cascade import Cascade
from pipeline.inference.bundle import MATCHER_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.matcher import CLIP_LENGTH, LIMITS_KEY, Limits, Matcher, crop_body
from pipeline.inference.starter import STARTER_BUNDLE, STARTER_WEIGHTS
from pipeline.inference.tracking import Tracker
from pipeline.models.matcher import MatcherNetwork, Stripes
from pipeline.models.weights import open_model
from pipeline.simulation.crew import VIEWS, film, hire_crew
from pipeline.training.groups import FRAMES_PER_SECOND, WINDOW_FRAMES, find_groups
from pipeline.training.matcher import export_matcher, split_groups, train_matcher

SURE = {HEAD: 0.75, HELMET: 0.75}
"""The paper's. The made-up detector has no val."""
CREW = (2, 7)


class Pooled(torch.nn.Module):
    """The baseline: the same frozen CNN's features, standardised and averaged over the clip, with no training."""

    def __init__(self, typical):
        super().__init__()
        self.centre, self.spread = typical.mean(0), typical.std(0) + 1e-3

    def forward(self, features):
        pictures = (features - self.centre) / self.spread
        return functional.normalize(pictures[:, -1]), functional.normalize(pictures.mean(1))


def train_matchers(uniforms, count, random):
    """ONNX files by name, from the tracks of `count` crews. Both matchers get their limits by the same rule."""
    groups = []
    for number in range(count):
        shots = film(hire_crew(random.integers(*CREW), uniforms, random), number % VIEWS, WINDOW_FRAMES, random)
        groups += find_groups((shot.pixels, shot.detections, shot.seconds) for shot in shots)
    started, trained = time.process_time(), train_matcher(groups)
    print(f"{sum(map(len, groups))} tracks in {time.process_time() - started:.0f} CPU s: {trained.limits}", end=", ")
    print(f"{trained.pairs} pairs, {trained.found_again:.0%} found again, {len(trained.network) // 1000} kB")

    (fitting, held_out), stripes = split_groups(groups), Stripes(open_model(STARTER_WEIGHTS).backbone)
    typical = stripes(torch.from_numpy(np.stack([crops[0] for group in fitting for crops in group])))
    pooled = export_matcher(MatcherNetwork(stripes, Pooled(typical)), held_out)
    return {"CNN-LSTM": trained.network, "pooled": pooled.network, "no limits": without_limits(trained.network)}


def without_limits(network):
    """The nearest helmeted worker always counts as a match."""
    model = onnx.load_model_from_string(network)
    onnx.helper.set_model_props(model, {LIMITS_KEY: Limits(match=-2, lookalike=2).model_dump_json()})
    return model.SerializeToString()


def bundle_with(network, folder):
    starter = Bundle.open(STARTER_BUNDLE)
    thresholds = starter.manifest.thresholds.model_copy(update={"sure": SURE})
    return starter.with_thresholds(thresholds, folder / "bare").with_extra(MATCHER_FILE, network, folder / "bundle")


def area(names):
    return [Camera(name=name, plant="plant", url=name, area="hall", cascade=True) for name in names]


def simulate(bundles, uniforms, scenes, random):
    """Each scene is a new crew for one second. Then every track that looks bare asks each matcher once."""
    names = [str(view) for view in range(VIEWS)]
    cascades, counts, waits = {name: Cascade(area(names)) for name in bundles}, Counter(), defaultdict(list)
    for scene in range(scenes):
        crew, alarms = hire_crew(random.integers(*CREW), uniforms, random), []
        for view, camera in enumerate(names):
            tracker = Tracker()
            for shot in film(crew, view, CLIP_LENGTH, random):
                seconds = 60 * scene + shot.seconds
                tracks = tracker.update(shot.detections, seconds)
                for cascade in cascades.values():
                    cascade.see(camera, shot.pixels, tracks, seconds)
            for track in tracks:
                if track.last.label == HEAD:
                    worker = shot.workers[np.abs(shot.detections.boxes - track.last.box).sum(1).argmin()]
                    alarms.append((camera, track, "violations" if worker.bare else "false alarms"))
        for camera, track, kind in alarms:
            counts[kind] += 1
            counts["doubtful", kind] += track.last.score < SURE[HEAD]
            for name, cascade in cascades.items():
                started = time.process_time()
                counts[name, kind] += cascade.clears(camera, track.id, bundles[name]) is not None
                waits[name].append(1000 * (time.process_time() - started))
    for name in ("doubtful", *bundles):
        shares = [f"{counts[name, kind]} of {counts[kind]} {kind}" for kind in ("false alarms", "violations")]
        wait = f"; 95% answered in {np.percentile(waits[name], 95):.0f} CPU ms" if name in waits else ""
        print(f"  {name}: {', '.join(shares)}{wait}", flush=True)


def try_views(folder, bundles):
    """Replay simultaneous videos through the starter model. Prints each alarm's fate and each track's best matches."""
    detector, views = Detector(Bundle.open(STARTER_BUNDLE), 1), sorted(folder.glob("*.mp4"))
    shots = sorted((shot for view in views for shot in examine(view, detector)), key=lambda shot: shot[0])
    for name, bundle in bundles.items():
        cascade, trackers = Cascade(area(view.stem for view in views)), defaultdict(Tracker)
        asked, clips, boxes = Counter(), defaultdict(list), {}
        for seconds, camera, pixels, detections in shots:
            tracks = trackers[camera].update(detections, seconds)
            cascade.see(camera, pixels, tracks, seconds)
            for track in tracks:
                key = f"{camera}#{track.id}"
                clips[key].append(crop_body(pixels, track.last.box))
                boxes[key] = f"{track.last.label} at {track.last.box[:2].round()}"
                if track.last.label == HEAD:
                    asked["stands" if cascade.clears(camera, track.id, bundle) is None else "cleared"] += 1
        matcher = Matcher((bundle.folder / MATCHER_FILE).read_bytes())
        print(f"{name} on {folder.name}, {matcher.limits}. Bare-head sightings: {dict(asked)}")
        seen = {key: matcher.embed(np.stack(crops[-CLIP_LENGTH:])) for key, crops in clips.items()}
        for key, picture in seen.items():
            elsewhere = [other for other in seen if other.split("#")[0] != key.split("#")[0]]
            ranked = sorted(((picture.found_in(seen[other]), other) for other in elsewhere), reverse=True)
            print(f"  {key}, {boxes[key]}:", ", ".join(f"{other} {score:.2f}" for score, other in ranked))


def examine(video, detector):
    start, due = None, 0
    for frame in open_frames(Source(str(video))):
        start = start or frame.captured_at
        seconds = (frame.captured_at - start).total_seconds()
        if seconds >= due:
            due += 1 / FRAMES_PER_SECOND
            yield seconds, video.stem, frame.pixels, detector.detect(frame.pixels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="A folder with one .mp4 per view, all starting together.")
    parser.add_argument("--crews", type=int, default=350, help="Crews to train on.")
    parser.add_argument("--scenes", type=int, default=300, help="Crews to test on.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    random, clothes = np.random.default_rng(options.seed), {False: "own clothes", True: "uniforms"}
    with tempfile.TemporaryDirectory() as scratch:
        bundles = {}
        for uniforms in clothes:
            networks = train_matchers(uniforms, options.crews, random)
            folder = Path(scratch, clothes[uniforms])
            bundles[uniforms] = {name: bundle_with(network, folder / name) for name, network in networks.items()}
        for trained, tested in ((False, False), (True, True), (False, True)):
            print(f"Trained on {clothes[trained]}, cleared in {clothes[tested]}:")
            simulate(bundles[trained], tested, options.scenes, random)
        if options.data:
            try_views(options.data, {name: bundles[False][name] for name in ("CNN-LSTM", "pooled")})


if __name__ == "__main__":
    main()
