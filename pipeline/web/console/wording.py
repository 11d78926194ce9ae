"""The templates' filters: times, figures and states as people read them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from pipeline.store.tables.base import now

NOTHING = "\N{EN DASH}"
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_TONES = {
    "good": ("ok", "updated", "pass", "proven", "champion", "done"),
    "busy": ("running", "rolling out", "pending", "waiting"),
    "warn": ("paused", "lagging", "pinned", "inconclusive", "unproven", "drifting", "overdue", "not read yet"),
    "plain": ("disabled", "enrolling", "revoked", "watched", "outdated", "rejected", "ended"),
}


def tone(state: str) -> str:
    """A state's colour. One that is not listed is a fault."""
    return next((name for name, states in _TONES.items() if state in states), "bad")


def by_urgency(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows that have a `tone`, with the faults first."""
    return sorted(rows, key=lambda row: {"bad": 0, "warn": 1, "plain": 3}.get(row["tone"], 2))


def plural(count: int, one: str, many: str | None = None) -> str:
    """`1 camera`, `1,200 cameras`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def figure(value: float | None, form: str = ",") -> str:
    """A number that may be unknown."""
    return NOTHING if value is None else format(value, form)


def points(share: float) -> str:
    """A change of a share, in percentage points."""
    return f"{100 * share:+.1f}".replace("-", "\N{MINUS SIGN}")


def clock(moment: datetime | str, zone: str = "UTC") -> str:
    """To the second, with its time zone."""
    return f"{_read(moment).astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S %Z}"


def ago(moment: datetime | str | None) -> Markup:
    """`5 minutes ago`, with the time itself under the pointer."""
    if moment is None:
        return Markup("never")
    seconds = int((now() - _read(moment)).total_seconds())
    text = next((f"{plural(seconds // size, unit)} ago" for unit, size in _UNITS if seconds >= size), "just now")
    return Markup('<time title="{}">{}</time>').format(clock(moment), text)


def commands(text: str) -> Markup:
    """A message that was written for a terminal, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def _read(moment: datetime | str) -> datetime:
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(UTC)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (tone, plural, figure, points, clock, ago, commands)
}
