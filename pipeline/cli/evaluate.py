"""`sweep` and `gate`, on the COCO files of any detector."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table, progress

if TYPE_CHECKING:
    from pipeline.core.settings.params import Params
    from pipeline.evaluation.coco import Comparison

app = typer.Typer()


class Rule(StrEnum):
    """The values of `sweep.rule`."""

    BUDGET = "budget"
    PAPER = "paper"


class Nms(StrEnum):
    """The values of `sweep.nms`."""

    PLAIN = "plain"
    DIOU = "diou"


Truth = Annotated[Path, typer.Option(metavar="COCO", help="The labels, as a COCO file.")]
ParamsFile = Annotated[
    Path | None, typer.Option("--params", metavar="YAML", help="A params.yaml with classes, aliases and settings.")
]
Budget = Annotated[float | None, typer.Option(help="False alarms allowed a frame.  [default: 0.05]")]


@app.command()
def sweep(
    truth: Truth,
    predictions: Annotated[Path, typer.Option(metavar="RESULTS", help="COCO results from before NMS.")],
    rule: Annotated[Rule | None, typer.Option(help="How to choose.  [default: budget]")] = None,
    nms: Annotated[Nms, typer.Option(help="The kind of per-class NMS.")] = Nms.PLAIN,
    budget: Budget = None,
    params_file: ParamsFile = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Write heat maps and curves here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Choose confidence and NMS thresholds for any detector.

    \b
    Example:
      helmetloop sweep --truth val.json --predictions raw.json --plots sweep/
    """
    from pipeline.evaluation.plants import sweep_and_choose

    with progress("Sweeping"):
        params, files = _read(truth, [predictions], params_file, budget, rule=rule, nms=[nms])
        start = time.perf_counter()
        choice = sweep_and_choose(files.samples, files.results[0], params)
        seconds = round(time.perf_counter() - start, 4)
    if plots:
        from pipeline.evaluation.plots import write_sweep_reports

        write_sweep_reports(choice, plots)
    thresholds, figures = choice.thresholds, choice.figures
    if as_json:
        chosen = thresholds.model_dump(exclude={"sure"}) | {"reason": choice.reason} | figures
        print_json({"chosen": chosen, "seconds": seconds, "grid": choice.grid.cells(), "ignored": files.ignored})
        return
    typer.echo(choice.reason)
    print_table(
        ["Class", "Confidence", "Recall", "Precision", "AP50"],
        (
            [label, f"{value:.2f}", *(f"{figures[f'{label}_{name}']:.3f}" for name in ("recall", "precision", "ap50"))]
            for label, value in thresholds.confidence.items()
        ),
    )
    typer.echo(f"NMS: {nms} at {thresholds.iou:.2f}. False alarms a frame: {figures['false_alarms_per_frame']:.3g}.")
    for plant, own in thresholds.plants.items():
        typer.echo(f"At {plant}: {', '.join(f'{label} {value:.2f}' for label, value in own.items())}.")


@app.command()
def gate(
    truth: Truth,
    champion: Annotated[Path, typer.Option(metavar="RESULTS", help="The current model's COCO results, thresholded.")],
    candidate: Annotated[Path, typer.Option(metavar="RESULTS", help="The new model's, on the same images.")],
    earlier: Annotated[Path | None, typer.Option(metavar="RESULTS", help="The best earlier champion's.")] = None,
    budget: Budget = None,
    params_file: ParamsFile = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Write the report here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a candidate against the champion: pass, fail or inconclusive.

    The truth's images may carry `plant`, `camera`, `group`, `night`, `drill` and `probability`.
    Every verdict exits with 0.

    \b
    Example:
      helmetloop gate --truth test.json --champion old.json --candidate new.json --report gate.html
    """
    from pipeline.core.files import hash_file, write_atomically
    from pipeline.evaluation.evidence import Run
    from pipeline.evaluation.gate import judge
    from pipeline.evaluation.report import render_report

    paths = [candidate, champion, *([earlier] if earlier else [])]
    with progress("Comparing"):
        params, files = _read(truth, paths, params_file, budget)
        runs = [Run(hash_file(path), found, found) for path, found in zip(paths, files.results, strict=True)]
        verdict = judge(files.samples, runs[0], runs[1], params, "default", runs[2] if earlier else None)
    if report:
        write_atomically(report, render_report(verdict, params, {}).encode())
    if as_json:
        print_json(verdict.model_dump(mode="json") | {"ignored": files.ignored})
        return
    typer.echo("\n- ".join([f"Verdict: {verdict.verdict}", *verdict.reasons]))
    print_table(
        ["Slice", "Boxes", "Groups", "Champion", "Candidate", "Change at least", "At most", "State"],
        (
            [one.name, one.heads, one.groups, *map(_percent, (one.before, one.after, one.low, one.high)), one.state]
            for one in verdict.slices
        ),
    )


def _read(
    truth: Path, results: list[Path], params_file: Path | None, budget: float | None, **sweep_options: object
) -> "tuple[Params, Comparison]":
    from pipeline.core.settings.base import check_settings, read_settings
    from pipeline.core.settings.params import Params
    from pipeline.evaluation.coco import read_comparison

    fields = (read_settings(params_file, Params) if params_file else Params()).model_dump()
    fields["sweep"] |= {name: value for name, value in sweep_options.items() if value is not None}
    if budget is not None:
        fields["budgets"]["false_alarms_per_frame"] = budget
    params = check_settings(fields, Params, "--budget")
    files = read_comparison(truth, results, params)
    for name, count in files.ignored.items():
        note(f"Ignored {count} true boxes of {name!r}. To score them, map the name under `aliases` in --params.")
    return params.model_copy(update={"classes": files.classes}), files


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
