import json
import subprocess
import sys

import pytest
import typer

from pipeline.cli.main import app
from pipeline.datasets.programs import git


def test_init_makes_a_workspace_and_a_second_init_changes_nothing(helmetloop, tmp_path):
    root = tmp_path / "my company"
    helmetloop("init", root)
    assert git(root, "status", "--porcelain") == ""
    (root / "params.yaml").write_text("train: {steps: 7}\n")
    helmetloop("init", root)
    assert (root / "params.yaml").read_text() == "train: {steps: 7}\n"

    (root / "inner").mkdir()
    state = json.loads(helmetloop("status", "--json", cwd=root / "inner").stdout)
    assert ({service["state"] for service in state["services"]}, state["frames"]) == ({"stopped"}, 0)
    assert "unproven" in helmetloop("status", cwd=root).stdout
    assert "helmetloop up" in helmetloop("run", "harvest", cwd=root, fails=True).stderr


def test_outside_a_workspace_the_fix_is_named(helmetloop, tmp_path):
    assert "helmetloop init" in helmetloop("status", cwd=tmp_path, fails=True).stderr


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        elif not command.hidden:
            yield pytest.param(command, id=" ".join((*path, name)))


@pytest.mark.parametrize("command", list(commands(typer.main.get_command(app))))
def test_every_command_has_an_example_and_json(command):
    assert "Example" in command.help
    assert any("--json" in parameter.opts for parameter in command.params)


def test_help_imports_nothing_heavy():
    code = "import sys, pipeline.cli.main; print({'numpy', 'pydantic', 'sqlalchemy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
