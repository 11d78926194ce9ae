import json

import pytest
from typer.testing import CliRunner

from pipeline.app import users
from pipeline.cli.users import app
from pipeline.core.errors import UserError


def test_the_first_login_works_until_it_is_replaced_and_never_comes_back(store):
    name, password = users.first_login(store)
    assert users.first_login(store) == ("admin", password)
    with pytest.raises(UserError, match="only login"):
        users.remove_user(store, name)
    users.add_user(store, "li.wei", "viewer")
    users.remove_user(store, name)
    assert users.first_login(store) is None
    assert [user["name"] for user in users.list_users(store)] == ["li.wei"]


def test_the_command_manages_logins_and_the_catalog_holds_no_secret(store, monkeypatch):
    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)

    monkeypatch.chdir(store.workspace.root)
    first = run("add", " Li.Wei", "--role", "Release Manager")
    token = users.open_session(store, "LI.WEI")
    assert users.session_user(store, token).role == "release-manager"
    stored = b"".join(path.read_bytes() for path in store.workspace.state.glob("catalog.db*"))
    assert [text.encode() in stored for text in ("li.wei", first["password"], token)] == [True, False, False]

    run("role", "li.wei", "viewer")
    assert [(user["name"], user["role"]) for user in run("list")] == [("li.wei", "viewer")]
    second = run("reset", "li.wei")
    assert [users.check_password(store, "li.wei", one["password"]) for one in (first, second)] == [False, True]
    assert users.session_user(store, token) is None

    mistakes = {
        ("add", "li.wei"): "has a login already",
        ("add", "li wei"): "cannot be a login",
        ("add", "helmetloop"): "automatic steps",
        ("add", "ann", "--role", "boss"): "viewer, engineer, release-manager",
        ("remove", "ann"): "Nobody has",
    }
    for arguments, message in mistakes.items():
        with pytest.raises(UserError, match=message):
            run(*arguments)
