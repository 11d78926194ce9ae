"""One set of real servers for the whole test session, since a cold start is slow."""

from contextlib import contextmanager

import pytest

from pipeline.core.workspace import Workspace
from pipeline.services.addresses import client_environment, endpoint
from pipeline.services.lifecycle import down, up


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """A workspace whose Prefect, MLflow, Label Studio and hub are up. It has no scheduler, git or DVC.

    Tests share it, so each uses names of its own. `addresses.endpoint(servers, name)` gives a server's login.
    """
    with local_servers(tmp_path_factory.mktemp("servers")) as workspace:
        yield workspace


@contextmanager
def local_servers(root):
    """The same, in a folder of the caller's."""
    for name in ("site.yaml", "params.yaml"):
        (root / name).touch()
    workspace = Workspace(root)
    try:
        up(workspace, scheduler=False)
        yield workspace
    finally:
        down(workspace)


def borrow_servers(workspace, servers, names=("prefect", "mlflow", "label-studio")):
    """Point an empty workspace at `servers`, as a team would at existing ones. Returns it with the new settings."""
    addresses = (f"  {n.replace('-', '_')}: {endpoint(servers, n).url}\n" for n in names)
    with (workspace.root / "site.yaml").open("a") as site:
        site.write("services:\n" + "".join(addresses))
    logins = ("PREFECT_API_AUTH_STRING", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
    variables = client_environment(servers)
    workspace.secrets.update({name: variables[name] for name in logins})
    workspace.secrets.update({"LABEL_STUDIO_API_KEY": endpoint(servers, "label-studio").token})
    return Workspace(workspace.root)
