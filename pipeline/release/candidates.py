"""Models and what the gate said of them."""

from pathlib import Path
from typing import Any

from sqlalchemy import distinct, func, select
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.evaluation.verdict import REPORT_FILE, Verdict
from pipeline.inference.bundle import Manifest
from pipeline.release.audit import audit_log, barred_models, rejections
from pipeline.release.stages import open_rollouts
from pipeline.store.catalog import insert, starts_with
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.models import Fleet, Model
from pipeline.store.tables.release import Judgement

MIN_PREFIX = 6


def find_model(store: Store, name: str) -> str:
    """The id of the model with this MLflow version (`3` or `v3`), or whose id starts so."""
    name = name.strip().lower()
    with store.read() as session:
        found = session.scalars(select(Model.id).where(Model.mlflow_version == name.removeprefix("v"))).all()
        if not found and len(name) >= MIN_PREFIX:
            found = session.scalars(select(Model.id).where(starts_with(Model.id, name))).all()
    if len(found) > 1:
        raise UserError(f"{name!r} fits {len(found)} models. Give more of the id.")
    if not found:
        raise UserError(
            f"No model is {name!r}. Give a version or at least {MIN_PREFIX} characters of an id "
            "from `helmetloop release list`."
        )
    return found[0]


def record_verdicts(store: Store, commit: str, verdicts: list[Verdict], reports: Path) -> None:
    """Keep verdicts on stored models, all or none, with their reports from `reports/gate/<fleet>/`."""
    rows = [
        verdict.model_dump(include={"id", "fleet", "candidate", "incumbent", "test_set", "verdict"})
        | {
            "evidence": verdict.model_dump(mode="json"),
            "report": store.artifacts.put((reports / "gate" / verdict.fleet / REPORT_FILE).read_bytes()),
            "commit": commit,
            "created_at": now(),
        }
        for verdict in verdicts
    ]
    with store.write() as session:
        for row in rows:
            session.execute(
                insert(session, Judgement).values(row).on_conflict_do_update(index_elements=["id"], set_=row)
            )


def attempts(store: Store, test_set: str) -> int:
    """How many candidates were judged on a test set. The more tries, the likelier a pass by luck."""
    with store.read() as session:
        query = select(func.count(distinct(Judgement.candidate))).where(Judgement.test_set == test_set)
        return session.scalar(query) or 0


def deciding_verdicts(session: Session) -> dict[tuple[str, str], Judgement]:
    """For each (model, fleet): the newest verdict against today's champion, or else the newest."""
    query = select(Judgement).join(Fleet).order_by(Judgement.incumbent == Fleet.champion, Judgement.created_at)
    return {(row.candidate, row.fleet): row for row in session.scalars(query)}


def list_releases(store: Store) -> list[dict[str, Any]]:
    """A row for each model in each fleet that judged or runs it, newest first.

    `status` is champion, rolling out, barred, rejected, outdated (judged against an earlier champion), failed or
    pending.
    """
    with store.read() as session:
        champions = {row.name: row.champion for row in session.scalars(select(Fleet))}
        models = {row.id: row for row in session.scalars(select(Model))}
        verdicts, barred, rejected = deciding_verdicts(session), barred_models(session), rejections(session)
        rolling = {(row.model, fleet) for fleet, row in open_rollouts(session).items() if row.approved}

    def status(model: str, fleet: str) -> str:
        if champions[fleet] == model:
            return "champion"
        if (model, fleet) in rolling:
            return "rolling out"
        if model in barred:
            return "barred"
        if (model, fleet) in rejected:
            return "rejected"
        if verdicts[model, fleet].incumbent != champions[fleet]:
            return "outdated"
        return "failed" if verdicts[model, fleet].verdict == "fail" else "pending"

    pairs = sorted({*verdicts, *((model, fleet) for fleet, model in champions.items())})
    return [
        {
            "model": model,
            "mlflow_version": models[model].mlflow_version,
            "fleet": fleet,
            "status": status(model, fleet),
            "verdict": verdicts[model, fleet].verdict if (model, fleet) in verdicts else None,
            "dataset": models[model].dataset,
            "created_at": models[model].created_at.isoformat(timespec="seconds"),
        }
        for model, fleet in sorted(pairs, key=lambda pair: models[pair[0]].created_at, reverse=True)
    ]


def pending(store: Store) -> list[dict[str, Any]]:
    """The rows of `list_releases` that await a decision, newest first. Their `verdict` is pass or inconclusive."""
    return [row for row in list_releases(store) if row["status"] == "pending"]


def describe_model(store: Store, name: str) -> dict[str, Any]:
    """A model's lineage, thresholds, verdicts and decisions. Each verdict's `report` is the path of an HTML file."""
    model = find_model(store, name)
    manifest = Manifest.model_validate_json(store.artifacts.get(model))
    with store.read() as session:
        row = session.get_one(Model, model)
        verdicts = [verdict for verdict in deciding_verdicts(session).values() if verdict.candidate == model]
    return {
        "model": model,
        "mlflow_version": row.mlflow_version,
        "dataset": row.dataset,
        "commit": row.commit,
        "thresholds": manifest.thresholds.model_dump(),
        "status": {entry["fleet"]: entry["status"] for entry in list_releases(store) if entry["model"] == model},
        "verdicts": [
            verdict.evidence | {"attempts": attempts(store, verdict.test_set), "report": _report(store, verdict)}
            for verdict in verdicts
        ],
        "decisions": [entry for entry in audit_log(store) if entry["model"] == model],
    }


def _report(store: Store, verdict: Judgement) -> str:
    # A blob has no suffix, so a browser would not show it as a page.
    path = store.workspace.state / "reports" / f"{verdict.fleet}-{verdict.id[:12]}.html"
    write_atomically(path, store.artifacts.get(verdict.report))
    return str(path)
