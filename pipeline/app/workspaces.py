"""Making a workspace."""

import shutil
from pathlib import Path

from pipeline.app.layout import BUILD, INCUMBENTS, MATCHER, REPORTS, RUNTIMES, WARM_START
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.datasets.repository import init_repository
from pipeline.store.store import Store

TEMPLATES = Path(__file__).parents[1] / "templates"
# site.yaml marks a folder as a workspace, so it is written last.
TEMPLATE_NAMES = ("params.yaml", "dvc.yaml", "site.yaml")


def create_workspace(folder: Path) -> Workspace:
    """Set up `folder`, or finish setting it up. No file that is already there is changed."""
    folder = folder.resolve()
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in TEMPLATE_NAMES:
        if not (folder / name).exists():
            shutil.copyfile(TEMPLATES / name, folder / name)
    workspace = Workspace(folder)
    outputs = WARM_START, INCUMBENTS, RUNTIMES, MATCHER, BUILD, REPORTS, "dvc_plots"
    init_repository(workspace, [f"/{path}" for path in outputs])
    Store(workspace)
    return workspace
