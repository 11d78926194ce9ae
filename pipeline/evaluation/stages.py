"""The sweep and the gate on bundles, as `dvc repro` runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.core.detections import Detections
from pipeline.core.files import write_atomically
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.runtime import DEFAULT_RUNTIME, FleetRuntime, RuntimeName
from pipeline.evaluation.doubt import sure_scores
from pipeline.evaluation.evidence import run_bundles
from pipeline.evaluation.gate import judge
from pipeline.evaluation.plants import sweep_and_choose
from pipeline.evaluation.plots import write_sweep_reports
from pipeline.evaluation.report import pick_examples, render_report
from pipeline.evaluation.verdict import REPORT_FILE, VERDICT_FILE, Verdict
from pipeline.inference.bundle import Bundle, Thresholds
from pipeline.inference.parallel import map_frames


def collect_candidates(
    bundle: Bundle,
    samples: Sequence[Sample],
    progress: Progress | None = None,
    runtime: RuntimeName = DEFAULT_RUNTIME,
) -> list[Detections]:
    """Each frame's boxes before thresholds and NMS."""
    candidates = []
    for found in map_frames(bundle, runtime, lambda detector, sample: detector.candidates(sample.pixels()), samples):
        candidates.append(found)
        if progress:
            progress(len(candidates), len(samples))
    return candidates


def choose_thresholds(
    val_samples: Sequence[Sample], candidates: Sequence[Detections], params: Params, out_reports: Path
) -> Thresholds:
    """Sweep, choose a threshold for each of `params.classes`, and write the files that `plots` names."""
    choice = sweep_and_choose(val_samples, candidates, params)
    write_sweep_reports(choice, out_reports)
    return choice.thresholds.model_copy(update={"sure": sure_scores(val_samples, candidates, choice.thresholds)})


def sweep_bundle(
    bundle: Bundle,
    val_samples: Sequence[Sample],
    params: Params,
    out_bundle: Path,
    out_reports: Path,
    progress: Progress | None = None,
    runtime: RuntimeName = DEFAULT_RUNTIME,
) -> Bundle:
    """Choose thresholds from one pass over val, and write the bundle that ships and the sweep's reports."""
    candidates = collect_candidates(bundle, val_samples, progress, runtime)
    return bundle.with_thresholds(choose_thresholds(val_samples, candidates, params, out_reports), out_bundle)


@dataclass(frozen=True)
class Contest:
    """What the gate compares for one fleet."""

    fleet: str
    candidate: Bundle
    incumbent: Bundle
    earlier: Bundle | None = None
    """The fleet's best earlier champion."""
    plants: Sequence[str] = ()
    """The fleet's. One without test frames prevents a pass."""
    devices: FleetRuntime = field(default_factory=FleetRuntime)


def gate_bundles(
    contests: Sequence[Contest],
    test_samples: Sequence[Sample],
    params: Params,
    out: Path,
    progress: Progress | None = None,
) -> list[Verdict]:
    """Judge each contest, and write `VERDICT_FILE` and `REPORT_FILE` into its fleet's folder under `out`."""
    entries = [
        (bundle, contest.devices.runtime)
        for contest in contests
        for bundle in (contest.candidate, contest.incumbent, contest.earlier)
        if bundle
    ]
    runs, verdicts = run_bundles(entries, test_samples, progress), []
    for contest in contests:
        runtime, earlier = contest.devices.runtime, None
        new, old = runs[contest.candidate.id, runtime], runs[contest.incumbent.id, runtime]
        if contest.earlier and contest.earlier.id != contest.incumbent.id:
            earlier = runs[contest.earlier.id, runtime]
        own_params = _with_frame_rate(params, contest.devices)
        verdict = judge(test_samples, new, old, own_params, contest.fleet, earlier, contest.plants)
        report = render_report(verdict, own_params, pick_examples(test_samples, old, new))
        write_atomically(out / contest.fleet / REPORT_FILE, report.encode())
        write_atomically(out / contest.fleet / VERDICT_FILE, verdict.model_dump_json(indent=1).encode())
        verdicts.append(verdict)
    return verdicts


def _with_frame_rate(params: Params, devices: FleetRuntime) -> Params:
    if devices.latency_ms is None:
        return params
    return params.model_copy(update={"budgets": params.budgets.model_copy(update={"latency_ms": devices.latency_ms})})
