import getpass
import json
from functools import partial
from pathlib import Path

from tests.support.releases import releases

__all__ = ["releases"]


def test_review_approve_and_roll_back_with_no_server(releases, helmetloop):
    release = partial(helmetloop, "release", cwd=releases.store.workspace.root)
    model, other = releases.candidate(), releases.candidate("inconclusive")
    assert "pending" in release("list").stdout
    shown = release("show", model[:8]).stdout
    assert "0.400" in shown and "0.800" in shown
    assert Path(shown.split("Report: ")[1].strip()).read_text() == "<h1>pass</h1>"

    assert "--fleet: default, north" in release("approve", model, fails=True).stderr
    release("reject", other, "--fleet", "default", "--by", "bo")
    release("approve", model, "--fleet", "default", "--reason", "[bold]night[/]")
    assert json.loads(release("rollback", "--json").stdout)["restored"] == {"default": releases.starter.id}
    assert "version 2" in release("rotate-keys").stdout
    log = release("log").stdout
    assert all(text in log for text in ("[bold]night[/]", getpass.getuser(), "bo", "rollback", "rotate-keys"))
