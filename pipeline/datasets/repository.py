"""A workspace as a git and DVC repository."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.workspace import STATE_FOLDER, Workspace
from pipeline.datasets.programs import dvc, dvc_in_turn, git

DATA_FOLDER = "data"

_RECIPE = ("params.yaml", "dvc.yaml")
_FIRST_FILES = (*_RECIPE, "site.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
_IDENTITY = {"user.name": "helmetloop", "user.email": "helmetloop@localhost"}


def repository_lock(workspace: Workspace) -> BaseFileLock:
    """For `with`: one writer of the workspace's git and DVC files at a time. A holder may take it again."""
    return FileLock(workspace.state / "repository.lock", is_singleton=True)


def default_remote(workspace: Workspace) -> Path:
    """The folder that DVC pushes to until it is given another remote."""
    return workspace.state.resolve() / "dvc" / "remote"


def init_repository(workspace: Workspace, ignored: Sequence[str] = ()) -> None:
    """Make the workspace a repository and commit its settings. What is already there is left as it is."""
    root = workspace.root
    with repository_lock(workspace):
        _ignore(root, f"/{STATE_FOLDER}/", f"/{DATA_FOLDER}", *ignored)
        git(root, "init", "--quiet")
        if not (root / ".dvc").exists():
            dvc(root, "init", "--quiet")
        _ignore(root / ".dvc", "/config.local", "/tmp", "/cache")  # in case `dvc init` was killed
        _configure_dvc(workspace)
        committed = git(root, "ls-tree", "-r", "--name-only", "HEAD").splitlines() if _has_commit(root) else []
        commit_files(root, [name for name in _FIRST_FILES if name not in committed], "Start the workspace")


def track_and_commit(workspace: Workspace, paths: Sequence[str | Path], message: str) -> str:
    """Put `paths` into DVC, push them, and commit them with `params.yaml` and `dvc.yaml`, and nothing else.

    Paths lie in the workspace. Returns the commit, which is HEAD if nothing changed.
    """
    root = workspace.root
    targets = [(root / path).relative_to(root) for path in paths]
    with repository_lock(workspace):
        if not ((root / ".dvc" / "config").exists() and _has_commit(root)):
            init_repository(workspace)
        ignore_files = sorted({str(target.parent / ".gitignore") for target in targets})
        edited = git(root, "diff", "--name-only", "HEAD", "--", *ignore_files).splitlines()
        pointers = [f"{target}.dvc" for target in targets]
        if targets:  # pushed first, so that no commit names data that the remote lacks
            dvc_in_turn(root, ["add", "--no-relink", "--", *targets], ["push", "--", *pointers])
        commit_files(root, [*pointers, *(name for name in ignore_files if name not in edited), *_RECIPE], message)
        return git(root, "rev-parse", "HEAD")


def checkout(workspace: Workspace, commit: str, folder: Path) -> None:
    """Make `folder` a separate clone at `commit`, with its DVC data, on the workspace's cache and remotes.

    `folder` is new, empty or an earlier checkout, whose untracked files stay.
    """
    mark = folder / ".git" / "helmetloop-checkout"
    if not mark.exists() and folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Give a new folder for the checkout.")
    mark.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet")
    with _writing_git(folder):
        git(folder, "fetch", "--quiet", "--", workspace.root.resolve(), commit)
        git(folder, "checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")
    pointers = [name for name in git(folder, "ls-files", "-z", "*.dvc").split("\0") if name]
    if pointers:
        _share_storage(workspace.root, folder, links="reflink,hardlink,copy")
        try:
            dvc(folder, "checkout", "--force", "--", *pointers)
        except UserError:
            dvc(folder, "pull", "--force", "--", *pointers)
        for pointer in pointers:
            _detach_from_cache(folder / pointer.removesuffix(".dvc"))
    _share_storage(workspace.root, folder, links="reflink,copy")


def _has_commit(root: Path) -> bool:
    try:
        git(root, "rev-parse", "--verify", "HEAD")
    except UserError:
        return False
    return True


@contextmanager
def _writing_git(root: Path) -> Iterator[None]:
    """A killed git leaves lock files. They are cleared only where a mark shows that the git was ours."""
    folder = Path(git(root, "rev-parse", "--absolute-git-dir"))
    mark = folder / "helmetloop-writing"
    if mark.exists():
        for lock in (*folder.glob("*.lock"), *folder.glob("refs/heads/**/*.lock")):
            lock.unlink()
    mark.touch()
    try:
        yield
    finally:
        mark.unlink()


def commit_files(root: Path, names: Sequence[str], message: str) -> None:
    """Commit those of these files that changed, and nothing else that is staged."""
    files = [name for name in names if (root / name).exists()]
    if not files:
        return
    with _writing_git(root):
        git(root, "add", "--force", "--", *files)
        if git(root, "diff", "--cached", "--name-only", "--", *files):
            # A scheduled job has nobody to type a signing passphrase, and a server often has no identity.
            options = ["-c", "commit.gpgsign=false"]
            for key, default in _IDENTITY.items():
                options += ["-c", f"{key}={git(root, 'config', '--default', default, '--get', key) or default}"]
            git(root, *options, "commit", "--quiet", "--only", "--message", message, "--", *files)


def _ignore(root: Path, *patterns: str) -> None:
    file = root / ".gitignore"
    lines = file.read_bytes().splitlines() if file.exists() else []
    if missing := [pattern.encode() for pattern in patterns if pattern.encode() not in lines]:
        write_atomically(file, b"\n".join([*lines, *missing, b""]))


def _configure_dvc(workspace: Workspace) -> None:
    from dvc.config import Config
    from dvc.config_schema import RelPath

    remote = default_remote(workspace)
    with Config(str(workspace.root.resolve() / ".dvc")).edit("repo") as settings:
        settings["core"].update(analytics=False, check_update=False)
        if "remote" not in settings["core"]:
            settings["core"]["remote"] = "storage"
            settings["cache"].setdefault("dir", RelPath(remote.with_name("cache")))
            # Without `verify`, a corrupted object is pulled with no complaint.
            settings["remote"].setdefault("storage", {"url": RelPath(remote), "verify": True})


def _share_storage(root: Path, clone: Path, links: str) -> None:
    from dvc.config import Config

    shared = Config(str(root.resolve() / ".dvc"))
    with Config(str(clone.resolve() / ".dvc")).edit("local") as settings:
        settings["core"].update(shared["core"])
        settings["remote"] = shared["remote"]
        settings["cache"] = {"dir": shared["cache"].get("dir") or str(root.resolve() / ".dvc/cache"), "type": links}


def _detach_from_cache(path: Path) -> None:
    """Only shards stay linked, since nothing rewrites them. Writing to any other link would corrupt the cache."""
    for file in [path, *path.rglob("*")]:
        if file.is_file() and file.suffix != ".tar" and file.stat().st_nlink > 1:
            write_atomically(file, file.read_bytes())
