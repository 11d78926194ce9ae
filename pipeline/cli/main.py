"""The `helmetloop` command."""

import atexit
import gc
import sys

import typer

from pipeline.cli import (
    alarms,
    backup,
    cameras,
    data,
    demo,
    detect,
    drill,
    edge,
    evaluate,
    fleet,
    labeling,
    matcher,
    notices,
    release,
    run,
    services,
    trace,
    train,
    users,
    worker,
    workspace,
)
from pipeline.cli.output import note
from pipeline.core.errors import UserError

app = typer.Typer(
    help="Keep a safety-helmet detector accurate on power-plant cameras. Start with `helmetloop demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (demo, workspace, services, worker, run, train, detect, evaluate, drill, trace, backup):
    app.add_typer(module.app)
for name, module in {
    "cameras": cameras,
    "annotators": labeling,
    "data": data,
    "release": release,
    "fleet": fleet,
    "edge": edge,
    "alarms": alarms,
    "matcher": matcher,
    "notices": notices,
    "users": users,
}.items():
    app.add_typer(module.app, name=name, no_args_is_help=True)

BRIEF = {"status", "release", "fleet", "alarms", "users", "notices", "trace"}
"""Commands that hold no pictures, whose garbage can therefore wait."""


def main() -> None:
    """Run a command. A mistake of the user's ends in one line, not a traceback."""
    # Libraries make objects by the hundred thousand that all stay. Searching them for garbage, as they load and
    # again at the exit, would be a quarter of a short command's time.
    if not BRIEF.isdisjoint(sys.argv[1:2]):
        gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="helmetloop")
    except UserError as error:
        note(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(1)
