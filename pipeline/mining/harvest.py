"""One harvest: read each camera, in any order or all at once, then spend the budget."""

from collections.abc import Collection
from typing import Any

from pipeline.core.errors import UserError
from pipeline.mining.backlog import trim_queue
from pipeline.mining.budget import count_waiting, spend_budget
from pipeline.mining.champions import Champions
from pipeline.mining.examiner import COUNTS
from pipeline.mining.status import drift_alerts
from pipeline.mining.visit import Visit
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState

MAX_STAGGER_SECONDS = 10


class Harvest:
    """Call `read` for each of `cameras`, from as many threads as there are cameras, and then `select`."""

    def __init__(self, store: Store, plants: Collection[str] | None = None) -> None:
        """With `plants`, only their cameras are read here."""
        self._store = store
        self._enabled = [camera for camera in store.workspace.site.cameras if camera.enabled]
        self._cameras = {camera.name: camera for camera in self._enabled if plants is None or camera.plant in plants}
        self._still_reading: list[str] = []
        self._reports: list[dict[str, Any]] = []
        self._champions = Champions(store)

    def cameras(self) -> list[str]:
        """The names of the enabled cameras."""
        return list(self._cameras)

    def read(self, name: str) -> dict[str, Any]:
        """Examine a camera's new footage. A camera that fails is reported, never raised.

        Returns `camera`, `state`, `cause`, `problems` (files that were skipped) and the `COUNTS`.
        """
        if name not in self._cameras:
            raise UserError(f"No enabled camera is named {name!r}. See `helmetloop cameras list`.")
        # Asked in the same instant, a hundred cameras would swamp the network and then queue for the cores.
        turn = self.cameras().index(name) / max(len(self._cameras), 100)
        delay = turn * min(self._store.workspace.site.harvest.sample_seconds, MAX_STAGGER_SECONDS)
        report = Visit(self._store, self._cameras[name], self._champions).run(delay)
        self._reports.append(report)
        return report

    def take_over(self, plant: str, reports: list[dict[str, Any]] | None) -> None:
        """Count what a plant's worker has `read`, or None if it has not finished."""
        if reports is None:
            self._still_reading.append(plant)
        self._reports.extend(reports or ())

    def give_up(self, plant: str, cause: str) -> None:
        """Record that a plant's worker read nothing. Its cameras then hold back no budget from the others."""
        health = {"state": "unreachable", "cause": cause}
        state = health | {"checked_at": now(), "unread_from": None}
        with self._store.write() as session:
            for name in (camera.name for camera in self._enabled if camera.plant == plant):
                row = insert(session, CameraState).values(name=name, reader="", **state)
                session.execute(row.on_conflict_do_update(index_elements=["name"], set_=state))
                self._reports.append({"camera": name, **health, **dict.fromkeys(COUNTS, 0), "problems": []})

    def select(self) -> dict[str, Any]:
        """Keep the hard cases that the budget allows by now, and sum up this harvest."""
        hard = spend_budget(self._store)
        reports = sorted(self._reports, key=lambda report: report["camera"])
        totals = {count: sum(report[count] for report in reports) for count in COUNTS}
        failed = [report for report in reports if report["state"] != "ok"]
        return {
            "cameras": len(reports),
            **totals,
            "hard": hard,
            "harvested": hard + totals["audit"],
            "waiting": count_waiting(self._store),
            "evicted": trim_queue(self._store),
            "drifting": [{key: alert[key] for key in ("camera", "cause")} for alert in drift_alerts(self._store)],
            "failed": [{key: report[key] for key in ("camera", "state", "cause")} for report in failed],
            "problems": [problem for report in reports for problem in report["problems"]],
            "still_reading": sorted(self._still_reading),
        }
