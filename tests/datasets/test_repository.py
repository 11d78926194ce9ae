import os

import pytest

from pipeline.core.errors import UserError
from pipeline.datasets.programs import git
from pipeline.datasets.repository import checkout, init_repository, track_and_commit


@pytest.fixture(autouse=True)
def no_git_identity(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def test_init_works_inside_another_repository_and_twice(workspace):
    root, outer = workspace.root, workspace.root.parent
    git(outer, "init")
    with pytest.raises(UserError, match="not a git repository"):
        git(root, "status")
    (root / "holiday.jpg").touch()
    workspace.secrets.ensure("password")
    init_repository(workspace)
    (root / "site.yaml").write_text("fleets: [north]\n")
    init_repository(workspace)

    assert git(root, "rev-list", "--count", "HEAD") == "1"
    assert git(root, "status", "--porcelain").split() == ["M", "site.yaml", "??", "holiday.jpg"]
    assert git(outer, "ls-files") == ""
    settings = git(root, "show", "HEAD:.dvc/config").lower()
    for line in ("analytics = false", "check_update = false", "verify = true", "url = ../.helmetloop/dvc/remote"):
        assert line in settings


def test_a_commit_takes_only_its_own_files_and_a_checkout_cannot_spoil_the_cache(workspace, tmp_path):
    root = workspace.root
    init_repository(workspace)
    (root / "inputs").mkdir()
    files = {"inputs/weights": "first", "params.yaml": "aliases: {}", "site.yaml": "# edited", "staged.txt": "mine"}
    for name, text in files.items():
        (root / name).write_text(text)
    git(root, "add", "staged.txt")

    commit = track_and_commit(workspace, ["inputs"], "Pin the inputs")

    assert git(root, "show", "--name-only", "--format=", commit).split() == [".gitignore", "inputs.dvc", "params.yaml"]
    assert git(root, "status", "--porcelain").split() == ["M", "site.yaml", "A", "staged.txt"]
    clone = workspace.state / "runs" / "one"
    checkout(workspace, commit, clone)
    (clone / "inputs/weights").write_text("overwritten in place")
    (clone / "checkpoint").touch()
    checkout(workspace, commit, clone)
    assert (clone / "inputs/weights").read_text() == "first"
    assert (clone / "checkpoint").exists()
    assert (clone / "site.yaml").read_text() == ""
    with pytest.raises(UserError, match="not empty"):
        checkout(workspace, commit, root)


def test_a_git_lock_is_cleared_only_if_our_own_killed_commit_left_it(workspace):
    root = workspace.root
    (root / ".dvc").mkdir()  # as a killed `dvc init` leaves it
    init_repository(workspace)
    (root / "params.yaml").write_text("aliases: {}")
    (root / ".git/index.lock").touch()
    with pytest.raises(UserError, match=r"index\.lock"):
        track_and_commit(workspace, [], "Change the recipe")
    (root / ".git/helmetloop-writing").touch()
    track_and_commit(workspace, [], "Change the recipe")
    assert git(root, "status", "--porcelain") == ""
