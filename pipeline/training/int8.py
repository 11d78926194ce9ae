"""Whether an INT8 bundle pays: it must be faster in the fleet's runtime, and lose next to nothing on val."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.runtime import RuntimeName
from pipeline.evaluation.evidence import run_bundles
from pipeline.evaluation.gains import is_faster
from pipeline.evaluation.plots import METRICS_FILE
from pipeline.evaluation.stages import sweep_bundle
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.training.quantise import quantise_bundle

CALIBRATION_FRAMES = 64
TIMED_FRAMES = 32
SPEED_MARGIN = 0.05
SPEED_RISK = 0.05


@dataclass(frozen=True)
class Trial:
    """How an INT8 bundle did in one runtime."""

    kept: bool
    reason: str


def calibration_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Train frames, from each camera by day and by night in turn. Imported photos only fill up."""
    taken: Counter[tuple[str | None, bool | None]] = Counter()
    ranked = []
    for sample in sorted((one for one in samples if one.split == "train"), key=lambda one: one.frame):
        taken[sample.camera, sample.night] += 1
        ranked.append(((sample.plant is None, taken[sample.camera, sample.night]), sample))
    ranked.sort(key=lambda pair: pair[0])
    return [sample for _, sample in ranked[:CALIBRATION_FRAMES]]


def try_int8(
    original: Bundle,
    original_reports: Path,
    samples: Sequence[Sample],
    params: Params,
    runtime: RuntimeName,
    out_bundle: Path,
    out_reports: Path,
    progress: Progress | None = None,
) -> Trial:
    """Quantise a swept bundle and time it on this machine. Only if it pays, write it with thresholds of its own."""
    calibration, val = calibration_samples(samples), [sample for sample in samples if sample.split == "val"]
    if original.manifest.thresholds.provisional or not calibration:
        return Trial(False, "There are too few labelled frames to show what it would lose.")
    with tempfile.TemporaryDirectory() as scratch:
        int8 = quantise_bundle(original, (sample.pixels() for sample in calibration), Path(scratch))
        Detector(int8, runtime=runtime).self_test()
        runs = run_bundles([(original, runtime), (int8, runtime)], calibration[:TIMED_FRAMES])
        before, after = runs[original.id, runtime], runs[int8.id, runtime]
        times = f"{median(after.seconds) * 1000:.1f} ms a frame against {median(before.seconds) * 1000:.1f}"
        if not is_faster(before, after, SPEED_MARGIN, SPEED_RISK):
            return Trial(False, f"It is not provably faster: {times}.")

        swept = sweep_bundle(int8, val, params, Path(scratch), out_reports, progress, runtime)
        old, new = (json.loads((one / METRICS_FILE).read_bytes())["ap50"] for one in (original_reports, out_reports))
        scores = f"AP50 on val is {new:.3f} against {old:.3f}"
        if old - new > params.budgets.int8_ap50_loss:
            return Trial(False, f"It loses more than budgets.int8_ap50_loss: {scores}.")
        Bundle.save(out_bundle, swept.read_files())
    return Trial(True, f"It takes {times}, and {scores}.")
