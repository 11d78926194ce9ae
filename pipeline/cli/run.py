"""`run`, and the `stage` command that `dvc.yaml` calls."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any

import typer

from pipeline.cli.output import JsonFlag, counted, print_json, print_table, progress

app = typer.Typer()

Flow = StrEnum("Flow", "harvest label retrain tournament rollout retention")
Stage = StrEnum("Stage", "train export sweep quantise gate")


@app.command()
def run(flow: Annotated[Flow, typer.Argument(help="The flow.")], as_json: JsonFlag = False) -> None:
    """Run one Prefect flow now, and print its summary.

    \b
    Example:
      helmetloop run harvest
    """
    from pipeline.cli.connect import connect_terminal, run_flow
    from pipeline.core.workspace import Workspace

    connect_terminal(Workspace.find())
    summary = run_flow(flow)
    if as_json:
        print_json(summary)
    elif flow == "retrain" and "fleets" in summary:
        _print_candidate(summary)
    else:
        print_table(("", ""), _rows(summary))


@app.command(hidden=True)
def stage(name: Stage) -> None:
    """Run one stage of dvc.yaml. `dvc repro` calls this.

    \b
    Example:
      dvc repro
    """
    import os

    from pipeline.app import stages
    from pipeline.app.layout import STAGE_PREFIX
    from pipeline.core.workspace import Workspace

    workspace = Workspace.find()
    os.chdir(workspace.root)
    with progress(name, log_prefix=STAGE_PREFIX) as report:
        getattr(stages, name)(workspace, report)


def _print_candidate(summary: dict[str, Any]) -> None:
    facts = [
        ("Dataset", f"{summary['dataset'][:12]} ({counted(summary['frames'])} frames)"),
        ("Model", f"{summary['model'][:12]}, version {summary['mlflow_version']} in MLflow"),
    ]
    print_table(("", ""), [*facts, *_rows(summary["int8"], "INT8")])
    for name, fleet in summary["fleets"].items():
        print(f"Fleet {name}: {fleet['verdict']}", *fleet["reasons"], sep="\n  - ")
        print(f"Next: helmetloop release show {fleet['model'][:12]}")


def _rows(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _rows(inner, f"{name} {key}".strip().replace("_", " "))
    elif isinstance(value, list):
        for inner in value:
            yield name, ": ".join(map(str, inner.values())) if isinstance(inner, dict) else inner
    else:
        yield name, round(value, 3) if isinstance(value, float) else value
