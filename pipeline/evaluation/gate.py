"""The gate: a candidate against the champion, paired on the same test frames."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.core.detections import HEAD, Detections, Floats
from pipeline.core.files import canonical_json, hash_bytes
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.evaluation.evidence import Run, Targets, examine
from pipeline.evaluation.gains import ap50_change, is_faster
from pipeline.evaluation.intervals import paired_change
from pipeline.evaluation.matching import group_numbers, rate_weights
from pipeline.evaluation.rule import decide
from pipeline.evaluation.slices import WAYS_TO_GAIN, Part, head_parts, judge_parts
from pipeline.evaluation.verdict import Figures, Verdict


def judge(
    samples: Sequence[Sample],
    candidate: Run,
    incumbent: Run,
    params: Params,
    fleet: str,
    earlier: Run | None = None,
    plants: Iterable[str] = (),
) -> Verdict:
    """Each of `plants` must be proven, as must any other that a frame comes from."""
    plants = sorted({*plants, *(sample.plant for sample in samples if sample.plant)})
    heads, old, new = Targets.of(samples, HEAD), examine(samples, incumbent, HEAD), examine(samples, candidate, HEAD)
    parts = head_parts(heads, old.found, new.found, plants, params.gate.small_head)
    if earlier:
        parts.append(
            Part.of("earlier", "best earlier champion", heads, examine(samples, earlier, HEAD).found, new.found)
        )
    for label in params.classes:
        if label != HEAD and len((targets := Targets.of(samples, label)).weights):
            found_before, found_after = (examine(samples, run, label).found for run in (incumbent, candidate))
            parts.append(Part.of("class", label, targets, found_before, found_after))
    slices = judge_parts(parts, params.gate)

    weights = rate_weights(samples, HEAD)
    seen, alarms = weights > 0, None
    if seen.any():
        groups = group_numbers(samples)[seen]
        alarms = paired_change(old.false_alarms[seen], new.false_alarms[seen], weights[seen], groups)
    ap50 = ap50_change(samples, incumbent, candidate, params.classes)
    before, after = (
        Figures(
            ap50=getattr(ap50, side, None),
            head_recall=getattr(slices[0], side),
            false_alarms_per_frame=getattr(alarms, side, None),
            latency_ms=round(float(np.median(run.seconds)) * 1000, 2) if run.seconds else None,
            detections_per_frame=_boxes_per_frame(run.reported, weights),
            alarms_per_frame=_boxes_per_frame([found.named(HEAD) for found in run.reported], weights),
        )
        for side, run in (("before", incumbent), ("after", candidate))
    )

    gains, risk, same = [], (1 - params.gate.certainty) / WAYS_TO_GAIN, candidate.id == incumbent.id
    if alarms and alarms.bounds(risk)[1] < 0:
        gains.append(f"False alarms a frame fell from {alarms.before:.3g} to {alarms.after:.3g}.")
    if ap50 and ap50.bounds(risk)[0] > 0:
        gains.append(f"AP50 rose from {ap50.before:.3f} to {ap50.after:.3f}.")
    if not same and is_faster(incumbent, candidate, params.gate.speed_margin, risk):
        gains.append(f"A frame takes {after.latency_ms:.4g} ms instead of {before.latency_ms:.4g}.")
    doubts, needed = [], math.ceil(1 / params.budgets.false_alarms_per_frame)
    if seen.sum() < needed:  # even one false alarm would break the budget, so seeing none shows nothing
        doubts.append(f"Measuring false alarms takes {needed} frames that are no drill, and there are {seen.sum()}.")
    outcome, reasons = decide(slices, before, after, gains, params.budgets, doubts)

    settings = params.model_dump(mode="json", include={"classes", "budgets", "gate"})
    settings |= {"plants": plants, "runtime": candidate.runtime}
    return Verdict(
        verdict="inconclusive" if same else outcome,
        reasons=["The candidate is the champion itself."] if same else reasons,
        fleet=fleet,
        candidate=candidate.id,
        incumbent=incumbent.id,
        earlier=earlier.id if earlier else None,
        test_set=hash_test_set(samples),
        settings=hash_bytes(canonical_json(settings)),
        runtime=candidate.runtime,
        before=before,
        after=after,
        frames=len(samples),
        slices=slices,
    )


def _boxes_per_frame(reported: Sequence[Detections], weights: Floats) -> float | None:
    return float(np.average([len(found) for found in reported], weights=weights)) if weights.any() else None


def hash_test_set(samples: Sequence[Sample]) -> str:
    """The hash of all that the gate reads from these frames, in any order."""
    rows = [
        [one.frame, one.truth.to_rows(), sorted(one.covers), one.group, one.plant, one.night, one.probability]
        + ["drill"] * one.drill
        for one in samples
    ]
    return hash_bytes(b"\n".join(sorted(map(canonical_json, rows))))
