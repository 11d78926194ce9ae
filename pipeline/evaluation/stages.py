"""The sweep and the gate on bundles, as `dvc repro` runs them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.core.detections import Detections
from pipeline.core.files import write_atomically
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.evaluation.choice import choose
from pipeline.evaluation.evidence import Progress, run_bundles
from pipeline.evaluation.gate import judge
from pipeline.evaluation.plots import write_sweep_reports
from pipeline.evaluation.report import pick_examples, render_report
from pipeline.evaluation.sweep import sweep
from pipeline.evaluation.verdict import REPORT_FILE, VERDICT_FILE, Verdict
from pipeline.inference.bundle import Bundle, Thresholds
from pipeline.inference.detector import Detector


def collect_candidates(bundle: Bundle, samples: Sequence[Sample], progress: Progress | None = None) -> list[Detections]:
    """Each frame's boxes before thresholds and NMS."""
    detector, candidates = Detector(bundle), []
    for done, sample in enumerate(samples, 1):
        candidates.append(detector.candidates(sample.pixels()))
        if progress:
            progress(done, len(samples))
    return candidates


def choose_thresholds(
    val_samples: Sequence[Sample], candidates: Sequence[Detections], params: Params, out_reports: Path
) -> Thresholds:
    """Sweep, choose a threshold for each of `params.classes`, and write the files that `plots` names."""
    choice = choose(sweep(val_samples, candidates, params.classes, params.sweep.nms, params.sweep.certainty), params)
    write_sweep_reports(choice, out_reports)
    return choice.thresholds


def sweep_bundle(
    bundle: Bundle,
    val_samples: Sequence[Sample],
    params: Params,
    out_bundle: Path,
    out_reports: Path,
    progress: Progress | None = None,
) -> Bundle:
    """Choose thresholds from one pass over val, and write the bundle that ships and the sweep's reports."""
    candidates = collect_candidates(bundle, val_samples, progress)
    return bundle.with_thresholds(choose_thresholds(val_samples, candidates, params, out_reports), out_bundle)


def gate_bundles(
    candidate: Bundle,
    incumbent: Bundle,
    test_samples: Sequence[Sample],
    params: Params,
    fleet: str,
    out: Path,
    earlier: Bundle | None = None,
    plants: Iterable[str] = (),
    progress: Progress | None = None,
) -> Verdict:
    """Judge a candidate, and write `VERDICT_FILE` and `REPORT_FILE` into `out`.

    `earlier` is the fleet's best earlier champion. `plants` are the fleet's: one without test frames prevents a pass.
    """
    bundles = [candidate, incumbent]
    if earlier and earlier.id != incumbent.id:
        bundles.append(earlier)
    new, old, *oldest = run_bundles(bundles, test_samples, progress)
    verdict = judge(test_samples, new, old, params, fleet, oldest[0] if oldest else None, plants)
    report = render_report(verdict, params, pick_examples(test_samples, old, new))
    write_atomically(out / REPORT_FILE, report.encode())
    write_atomically(out / VERDICT_FILE, verdict.model_dump_json(indent=1).encode())
    return verdict
