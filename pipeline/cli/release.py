"""The release manager's commands."""

import getpass
from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli import release_keys, release_stages
from pipeline.cli.output import JsonFlag, print_json, print_table
from pipeline.cli.release_options import ByOption, FleetOption, ModelArgument, ReasonOption, choose_fleet

app = typer.Typer(help="Review candidates, approve them for a fleet, steer the rollout, and roll back.")
app.add_typer(release_stages.app)
app.add_typer(release_keys.app)

FIGURES = {
    "ap50": "AP50",
    "head_recall": "Bare-head recall",
    "false_alarms_per_frame": "False alarms per frame",
    "latency_ms": "Latency, ms",
}


@app.command("list")
def list_models(as_json: JsonFlag = False) -> None:
    """List each fleet's champion and candidates, newest first.

    \b
    Example:
      helmetloop release list
    """
    from pipeline.release.candidates import list_releases

    rows = list_releases(open_store())
    if as_json:
        return print_json(rows)
    return print_table(
        ["Version", "Model", "Fleet", "Status", "Gate", "Dataset", "Registered"],
        (
            [
                row["mlflow_version"],
                row["model"][:12],
                row["fleet"],
                row["status"],
                row["verdict"] or "unproven",
                (row["dataset"] or "")[:12],
                row["created_at"],
            ]
            for row in rows
        ),
    )


@app.command()
def show(model: ModelArgument, as_json: JsonFlag = False) -> None:
    """Show the evidence on a model, and where its full report is.

    \b
    Example:
      helmetloop release show 3
    """
    from pipeline.release.candidates import describe_model

    found = describe_model(open_store(), model)
    if as_json:
        print_json(found)
        return
    confidence = ", ".join(f"{label} {score:g}" for label, score in found["thresholds"]["confidence"].items())
    facts = {
        "Model": found["model"],
        "MLflow version": found["mlflow_version"],
        "Dataset": found["dataset"],
        "Commit": found["commit"],
        "Confidence": confidence + (" (provisional)" if found["thresholds"]["provisional"] else ""),
        "Status": ", ".join(f"{status} in {fleet}" for fleet, status in found["status"].items()),
    }
    print_table(["", ""], (fact for fact in facts.items() if fact[1]))
    for verdict in found["verdicts"]:
        _print_verdict(verdict)
    if found["decisions"]:
        _print_decisions(found["decisions"])


@app.command()
def approve(
    model: ModelArgument,
    fleet: FleetOption = None,
    reason: ReasonOption = "",
    override: Annotated[bool, typer.Option("--override", help="Ship it without a pass. Needs --reason.")] = False,
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a model's rollout to a fleet: in shadow, on a canary, then in waves.

    \b
    Example:
      helmetloop release approve 3 --reason "Better at night"
    """
    from pipeline.release import decisions

    store = open_store()
    done = decisions.approve(store, model, choose_fleet(store, fleet), by or getpass.getuser(), reason, override)
    if as_json:
        print_json(done)
    else:
        typer.echo(f"Approved {done['model'][:12]}. Follow it with `helmetloop release status`.")
        release_stages.print_rollout(done["rollout"])


@app.command()
def reject(
    model: ModelArgument,
    fleet: FleetOption = None,
    reason: ReasonOption = "",
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn a candidate down for a fleet, and end its rollout there.

    \b
    Example:
      helmetloop release reject 3 --reason "Misses heads behind the railing"
    """
    from pipeline.release import decisions

    store = open_store()
    done = decisions.reject(store, model, choose_fleet(store, fleet), by or getpass.getuser(), reason)
    if as_json:
        print_json(done)
    else:
        typer.echo(f"Rejected {done['model'][:12]} for fleet {done['fleet']}.")


@app.command()
def rollback(
    model: Annotated[str | None, typer.Argument(help="The model to remove; by default the last approved.")] = None,
    fleet: Annotated[str | None, typer.Option(help="By default, every fleet that runs the model.")] = None,
    reason: ReasonOption = "",
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Restore the previous champion and bar the bad one for good. Works with Prefect and MLflow down.

    \b
    Example:
      helmetloop release rollback
    """
    from pipeline.release.rollback import rollback as roll_back

    done = roll_back(open_store(), by or getpass.getuser(), reason, fleet, model)
    if as_json:
        print_json(done)
        return
    for name, restored in done["restored"].items():
        typer.echo(f"Fleet {name} is back on {restored[:12]}, and {done['barred'][:12]} is barred.")
    if done["not_yet_reverted"]:
        typer.echo(f"Not yet reverted: {', '.join(done['not_yet_reverted'])}. See `helmetloop fleet status`.")
    if done["still_champion_of"]:
        typer.echo(f"It is still the champion of: {', '.join(done['still_champion_of'])}.")


@app.command()
def log(as_json: JsonFlag = False) -> None:
    """Print the audit log, oldest first.

    \b
    Example:
      helmetloop release log
    """
    from pipeline.release.audit import audit_log

    (print_json if as_json else _print_decisions)(audit_log(open_store()))


def _print_verdict(verdict: dict[str, Any]) -> None:
    def figure(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    typer.echo(f"Fleet {verdict['fleet']}: {verdict['verdict']}, against {verdict['incumbent'][:12]}")
    for reason in verdict["reasons"]:
        typer.echo(f"  - {reason}")
    rows = [
        [title, figure(verdict["before"][key]), figure(verdict["after"][key]), ""] for key, title in FIGURES.items()
    ]
    rows += [
        [
            f"Recall at {part['name']} ({part['heads']} heads)",
            figure(part["before"]),
            figure(part["after"]),
            part["state"],
        ]
        for part in verdict["slices"]
        if part["kind"] == "plant"
    ]
    print_table(["Figure", "Champion", "Candidate", ""], rows)
    typer.echo(f"Candidates tried on this test set: {verdict['attempts']}\nReport: {verdict['report']}\n")


def _print_decisions(entries: list[dict[str, Any]]) -> None:
    print_table(
        ["When", "Who", "Action", "Subject", "Fleet", "Reason"],
        (
            [
                entry["at"],
                entry["by"],
                entry["action"] + (" (override)" if entry["override"] else ""),
                entry["device"] or (entry["model"] or "")[:12],
                entry["fleet"],
                entry["reason"],
            ]
            for entry in entries
        ),
    )
