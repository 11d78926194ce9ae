"""`backup` and `restore`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, note, print_json, progress
from pipeline.core.errors import UserError

app = typer.Typer()

FolderArgument = Annotated[Path, typer.Argument(metavar="BACKUPS", help="The folder that holds the backups.")]


@app.command()
def backup(
    folder: FolderArgument,
    keep: Annotated[int | None, typer.Option(min=1, help="Then delete all but this many of the newest.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a backup of this workspace to a folder. The services may run, and only what is new is copied.

    It holds frames and secrets, and is not encrypted.

    \b
    Example:
      helmetloop backup /mnt/backups/helmetloop --keep 14
    """
    from pipeline.app.backup.saving import back_up

    with progress("Backing up") as report:
        done = back_up(open_store(), folder, keep, report)
    if as_json:
        print_json(done)
    else:
        size = f"{done['added_bytes'] / 1e6:,.1f} MB"
        print(f"Backup {done['backup']} is in {done['folder']}: {done['frames']} frames, {size} added.")
        if done["deleted"]:
            print(f"Deleted {len(done['deleted'])} older backups.")
    for line in done["not_included"]:
        note(f"Not included: {line}.")
    if missing := done["missing"]:
        raise UserError(
            f"The backup lacks what the workspace has lost, {len(missing)} in all. {' '.join(missing[:3])} "
            "No older backup was deleted: take the files from one, or drop a frame with `helmetloop data forget`."
        )


@app.command()
def restore(
    folder: FolderArgument,
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    backup: Annotated[str | None, typer.Option(help="Its name, or a day; by default the newest.")] = None,
    site: Annotated[Path | None, typer.Option(help="A site.yaml to use instead, for new servers.")] = None,
    local: Annotated[bool, typer.Option("--local", help="Use none of its servers, as for a rehearsal.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a workspace from a backup, and repeat the erasures, rollbacks and revocations that came after it.

    \b
    Example:
      helmetloop restore /mnt/backups/helmetloop my-company
    """
    from pipeline.app.backup import restoring

    with progress("Restoring") as report:
        done = restoring.restore(folder, target, backup, site=site, local=local, progress=report)
    if as_json:
        print_json(done)
        return
    print(f"Restored backup {done['backup']}. Labels, approvals and logins are as they were then.")
    print(f"Repeated {done['erasures']} later erasures, and barred {len(done['barred'])} models again.")
    print("Repeat any erasure, rollback or revocation that was made while this folder was out of the hub's reach.")
    for fleet, model in done["champions"].items():
        paused = " Its rollout is paused." * (fleet in done["paused"])
        print(f"Fleet {fleet} gets model {model[:12]}.{paused}")
    steps = [f"cd {shlex.quote(str(target))}", "helmetloop up"]
    steps += ["helmetloop run retention  # finishes the erasures on the servers"] * bool(done["pending"])
    print("Next:", *steps, sep="\n  ")
