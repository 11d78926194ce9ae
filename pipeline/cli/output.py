"""What every command shares: `--json`, tables and progress. Users' text is never read as markup."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated

import typer

from pipeline.core.progress import Progress

LOG_SECONDS = 20

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def print_json(value: object) -> None:
    """One line of JSON on standard output."""
    print(json.dumps(value, default=str), flush=True)


def note(text: str) -> None:
    """A line on standard error, which `--json` leaves free for people."""
    typer.echo(text, err=True)


def counted(counts: Mapping[str, int], none: str = "none") -> str:
    """`3 helmet, 1 head`, leaving out what there is none of."""
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or none


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table on standard output. Cells wrap on a terminal and stay whole in a pipe."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, show_header=any(columns))
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 400
    console.print(table)


@contextmanager
def progress(title: str, log_prefix: str = "") -> Iterator[Progress]:
    """Show the share done and the time left on standard error. Call what it yields with (done, total).

    A terminal gets a bar. A log gets a line now and then, which starts with `log_prefix`.
    """
    if not sys.stderr.isatty():
        yield _log_lines(log_prefix + title)
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(title, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def _log_lines(title: str) -> Progress:
    started = logged = time.monotonic()

    def report(done: float, total: float) -> None:
        nonlocal logged
        now = time.monotonic()
        # The longer the work, the rarer the lines.
        if 0 < done < total and now - logged > max(LOG_SECONDS, (now - started) / 10):
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            note(f"{title}: {done / total:.0%}, {left} left")

    return report
