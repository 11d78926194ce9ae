"""`annotators`."""

from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, print_json, print_table

app = typer.Typer(help="Annotators' logins to Label Studio, and how well they agree.")

Name = Annotated[str, typer.Argument(help="An e-mail address, or a short name, which becomes NAME@localhost.")]


@app.command()
def add(name: Name, as_json: JsonFlag = False) -> None:
    """Give an annotator a login of their own. Its password is shown this once.

    \b
    Example:
      helmetloop annotators add li.wei
    """
    from pipeline.core.workspace import Workspace
    from pipeline.labeling.annotators import add_annotator
    from pipeline.services.addresses import annotators_url, endpoint

    workspace = Workspace.find()
    login = add_annotator(endpoint(workspace, "label-studio"), name) | {"url": annotators_url(workspace)}
    if as_json:
        print_json(login)
    else:
        print_table(("Address", "Login", "Password"), [[login[key] for key in ("url", "login", "password")]])


@app.command("list")
def list_all(as_json: JsonFlag = False) -> None:
    """Show each annotator's frames, their agreement with others, and how often a review overruled them.

    \b
    Example:
      helmetloop annotators list
    """
    from pipeline.core.workspace import Workspace
    from pipeline.labeling.annotators import list_annotators
    from pipeline.services.addresses import endpoint
    from pipeline.store.store import Store

    workspace = Workspace.find()
    people = list_annotators(Store(workspace), endpoint(workspace, "label-studio"))
    if as_json:
        print_json(people)
        return
    rows = (
        (
            person["login"] + ("" if person["active"] else " (removed)"),
            person["frames"],
            person["doubled"],
            None if person["agreement"] is None else f"{person['agreement']:.0%}",
            person["rushed"],
            f"{person['overruled']} of {person['reviewed']}",
        )
        for person in people
    )
    print_table(("Login", "Frames", "Doubled", "Agreement", "Rushed", "Overruled in review"), rows)


@app.command()
def remove(name: Name, as_json: JsonFlag = False) -> None:
    """Delete an annotator's login. Their labels stay, under their name.

    \b
    Example:
      helmetloop annotators remove li.wei
    """
    from pipeline.core.workspace import Workspace
    from pipeline.labeling.annotators import remove_annotator
    from pipeline.services.addresses import endpoint
    from pipeline.store.store import Store

    workspace = Workspace.find()
    login = remove_annotator(Store(workspace), endpoint(workspace, "label-studio"), name)
    if as_json:
        print_json({"removed": login})
    else:
        print(f"Removed {login}. Earlier invitation links no longer work.")
