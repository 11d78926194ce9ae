"""`notices`: the webhook that tells people what needs them."""

import sys
from typing import Annotated

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, print_json, print_table
from pipeline.core.errors import UserError

app = typer.Typer(help="Tell people of a waiting approval, a rollback, a dead camera or device, or a failing flow.")


@app.command()
def webhook(
    remove: Annotated[bool, typer.Option("--remove", help="Send no more notices.")] = False, as_json: JsonFlag = False
) -> None:
    """Set the address that notices are posted to, and send it a test.

    The address is a secret, so it is asked for, or read from standard input.

    \b
    Example:
      helmetloop notices webhook
    """
    from pipeline.app.notices import WEBHOOK_SECRET, set_webhook, webhook_url
    from pipeline.core.workspace import Workspace

    workspace = Workspace.find()
    if remove:
        workspace.secrets.update({WEBHOOK_SECRET: ""})
        if webhook_url(workspace):
            raise UserError(f"{WEBHOOK_SECRET} still names a webhook. Unset it, and restart the hub.")
    else:
        url = typer.prompt("Address", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline(10_000)
        set_webhook(workspace, url.strip().lstrip("\ufeff"))
    if as_json:
        print_json({"webhook": not remove})
    else:
        print("No more notices are sent." if remove else "It took a test. The hub sends notices while it is up.")


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """Show the notices whose cause lasts, and whether each was delivered.

    \b
    Example:
      helmetloop notices list
    """
    from pipeline.app.notices import list_notices, webhook_url

    store = open_store()
    notices = list_notices(store)
    if as_json:
        print_json(notices)
    elif not webhook_url(store.workspace):
        print("No webhook is set. Set one with `helmetloop notices webhook`.")
    elif not notices:
        print("There are no notices.")
    else:
        rows = (
            (row["text"], f"{row['sent_at']:%F %R}" if row["sent_at"] else f"after {row['due_at']:%F %R}", row["error"])
            for row in notices
        )
        print_table(("Notice", "Sent, UTC", "Last error"), rows)
