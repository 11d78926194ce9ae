"""`users`."""

from typing import Annotated

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, note, print_json, print_table

app = typer.Typer(help="Logins to the console, and their roles.")

ROLE_HELP = "viewer, engineer or release-manager."
Name = Annotated[str, typer.Argument(help="A short name or an e-mail address. The audit log shows it.")]


@app.command()
def add(name: Name, role: Annotated[str, typer.Option(help=ROLE_HELP)] = "viewer", as_json: JsonFlag = False) -> None:
    """Give a person a login of their own. Its password is shown this once.

    \b
    Example:
      helmetloop users add li.wei --role release-manager
    """
    from pipeline.app.users import add_user

    (print_json if as_json else _print_login)(add_user(open_store(), name, role))


@app.command("list")
def list_all(as_json: JsonFlag = False) -> None:
    """Show every login and its role.

    \b
    Example:
      helmetloop users list
    """
    from pipeline.app.users import list_users

    people = list_users(open_store())
    if as_json:
        print_json(people)
    elif people:
        print_table(("Login", "Role", "Added"), (list(person.values()) for person in people))
    else:
        print("No logins yet. Add one with `helmetloop users add NAME`.")


@app.command()
def role(name: Name, role: Annotated[str, typer.Argument(help=ROLE_HELP)], as_json: JsonFlag = False) -> None:
    """Change what a person may do, from their next click.

    \b
    Example:
      helmetloop users role li.wei engineer
    """
    from pipeline.app.users import set_role

    changed = set_role(open_store(), name, role)
    if as_json:
        print_json(changed)
    else:
        print(f"{changed['name']} has the role {changed['role']}.")


@app.command()
def reset(name: Name, as_json: JsonFlag = False) -> None:
    """Draw a new password for a person, and log them out everywhere.

    \b
    Example:
      helmetloop users reset li.wei
    """
    from pipeline.app.users import set_password

    (print_json if as_json else _print_login)(set_password(open_store(), name))


@app.command()
def remove(name: Name, as_json: JsonFlag = False) -> None:
    """Delete a login and end its sessions. The audit log keeps its name.

    \b
    Example:
      helmetloop users remove admin
    """
    from pipeline.app.users import remove_user

    removed = remove_user(open_store(), name)
    if as_json:
        print_json({"removed": removed})
    else:
        print(f"Removed {removed}.")


def _print_login(login: dict[str, str]) -> None:
    print_table(("Login", "Role", "Password"), [[login[key] for key in ("name", "role", "password")]])
    note("The password is shown only now. Its owner can change it in the console.")
