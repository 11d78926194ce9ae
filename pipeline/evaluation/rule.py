"""From judged slices and figures to pass, fail or inconclusive, with the reasons in plain words."""

from collections.abc import Sequence

from pipeline.core.settings.evaluation import Budgets
from pipeline.evaluation.verdict import Figures, Outcome, Slice


def decide(
    slices: Sequence[Slice],
    before: Figures,
    after: Figures,
    gains: Sequence[str],
    budgets: Budgets,
    unknowns: Sequence[str] = (),
) -> tuple[Outcome, list[str]]:
    """`slices` starts with the overall one.

    `gains` says what besides recall is provably better, and `unknowns` what besides recall lacks evidence.
    """
    overall = slices[0]
    if overall.better:
        gains = [f"Head recall rose {_movement(overall)}.", *gains]
    failures = [f"{_subject(one)} fell {_movement(one)}." for one in slices if one.state == "worse"]
    doubts = [_doubt(one) for one in slices if one.state == "unproven"] + list(unknowns)
    within = []
    for name, old, new, limit in (
        (
            "False alarms a frame",
            before.false_alarms_per_frame,
            after.false_alarms_per_frame,
            budgets.false_alarms_per_frame,
        ),
        ("Milliseconds a frame", before.latency_ms, after.latency_ms, budgets.latency_ms),
    ):
        if old is None or new is None:
            continue
        if new <= limit:
            within.append(f"{name}: {new:.4g}, within the budget of {limit:g}.")
        elif new > old:
            failures.append(f"{name}: {new:.4g}, over the budget of {limit:g}; the champion has {old:.4g}.")
        else:
            doubts.append(f"{name}: {new:.4g}, over the budget of {limit:g}, as is the champion with {old:.4g}.")
    if failures:
        return "fail", failures

    if overall.after == 0:
        doubts.append("The candidate found no bare head.")
    if not gains:
        doubts.append("Nothing is provably better: not head recall, false alarms, AP50 or speed.")
    plants = [one for one in slices if one.kind == "plant" and one.state == "proven"]
    proven = [_ruled_out(one) for one in slices if one.kind != "plant" and one.state == "proven"]
    if plants:
        names = ", ".join(one.name for one in plants)
        proven.append(f"A loss of {_points(plants[0].margin)} of head recall is ruled out at: {names}.")
    return ("inconclusive", [*doubts, *gains, *proven]) if doubts else ("pass", [*gains, *proven, *within])


def _subject(one: Slice) -> str:
    return {
        "overall": "Head recall",
        "plant": f"Head recall at {one.name}",
        "class": f"Recall of {one.name}",
        "earlier": "Head recall against the best earlier champion",
    }.get(one.kind, f"Head recall ({one.name})")


def _movement(one: Slice) -> str:
    return f"from {one.before:.1%} to {one.after:.1%} ({_evidence(one)})"


def _evidence(one: Slice) -> str:
    unit = "boxes" if one.kind == "class" else "head" if one.heads == 1 else "heads"
    return f"{one.heads} {unit} in {one.groups} {'group' if one.groups == 1 else 'groups'}"


def _points(margin: float | None) -> str:
    return f"{(margin or 0) * 100:g} points"


def _ruled_out(one: Slice) -> str:
    return f"{_subject(one)}: a loss of {_points(one.margin)} is ruled out."


def _doubt(one: Slice) -> str:
    if not one.heads:
        return (
            f"{_subject(one)} is unknown: the test frames hold no bare head. "
            "Record a drill, or label more audit frames."
        )
    start = f"{_subject(one)} went {_movement(one)}"
    if one.heads_needed is None:
        return f"{start}: a loss of {_points(one.margin)} or more, though it may be chance."
    return (
        f"{start}: too little evidence to rule out a loss of {_points(one.margin)}. "
        f"That takes about {one.heads_needed} more, in new groups."
    )
