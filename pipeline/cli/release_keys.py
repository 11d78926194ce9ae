"""The `release` commands that replace signing keys."""

import getpass
from pathlib import Path
from typing import Annotated

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, print_json
from pipeline.cli.release_options import ByOption

app = typer.Typer()

RootKeyOption = Annotated[Path | None, typer.Option(help="The root key, if it was moved out of the workspace.")]


@app.command()
def rotate_keys(root_key: RootKeyOption = None, by: ByOption = None, as_json: JsonFlag = False) -> None:
    """Replace the online signing keys and renew the root. Devices need no change.

    \b
    Example:
      helmetloop release rotate-keys --root-key /media/safe/root-key.pem
    """
    from pipeline.release import signing

    done = signing.rotate_keys(open_store(), by or getpass.getuser(), root_key)
    if as_json:
        print_json(done)
    else:
        typer.echo(f"Signed root version {done['root_version']}, valid until {done['root_expires'][:10]}.")


@app.command()
def replace_root_key(
    new_key: Annotated[Path, typer.Argument(help="Where to write the new key. A key that is there already is used.")],
    root_key: RootKeyOption = None,
    lost: Annotated[bool, typer.Option("--lost", help="The old key is gone. Every device must enrol again.")] = False,
    by: ByOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Replace the root key, and the online keys with it. Devices follow by themselves.

    \b
    Example:
      helmetloop release replace-root-key /media/safe/root-key-2.pem --root-key /media/safe/root-key.pem
    """
    from pipeline.release import signing

    done = signing.replace_root_key(open_store(), by or getpass.getuser(), new_key, root_key, lost)
    if as_json:
        print_json(done)
        return
    typer.echo(f"Signed root version {done['root_version']}. From now on, give --root-key {new_key}.")
    if lost:
        typer.echo("Devices go on detecting, and take no update until you revoke each and enrol it again.")
